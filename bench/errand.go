package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

// errandMain is an echo server whose text is an order: "count" for the number
// of calls that this process has had, or "up|down ADDRESS DURATION" for the
// bytes a second that it moves to or from a sink.
func errandMain() error {
	calls := 0.0
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		message := lines.Bytes()
		if order := valueOf(message, `"text":`); order != nil && bytes.Contains(message, []byte(`"tools/call"`)) {
			calls++
			figure := calls
			if words := strings.Fields(strings.Trim(string(order), `"`)); len(words) == 3 {
				duration, err := time.ParseDuration(words[2])
				if err == nil {
					figure, err = transfer(words[0] == "up", words[1], duration)
				}
				if err != nil {
					return err
				}
			}
			message = bytes.Replace(message, order, strconv.AppendQuote(nil, fmt.Sprint(figure)), 1)
		}
		if reply := echo(nil, message, modern); len(reply) > 0 {
			fmt.Printf("%s\n", reply)
		}
	}
	return lines.Err()
}

const chunk = 256 << 10

// transfer counts only what has arrived: an upload ends when the sink hangs up.
func transfer(up bool, address string, duration time.Duration) (perSecond float64, err error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	move, buffer := conn.Write, make([]byte, chunk)
	if !up {
		move = conn.Read
		_, err = conn.Write([]byte{1})
	}
	start, total := time.Now(), 0
	for err == nil && time.Since(start) < duration {
		var n int
		n, err = move(buffer)
		total += n
	}
	if up && err == nil {
		if err = conn.(*net.TCPConn).CloseWrite(); err == nil {
			_, err = io.Copy(io.Discard, conn)
		}
	}
	return float64(total) / time.Since(start).Seconds(), err
}

// sink sends without end to a client whose first byte is 1, and reads from any other.
func sink(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			move, buffer := conn.Read, make([]byte, chunk)
			_, err := conn.Read(buffer[:1])
			if buffer[0] == 1 {
				move = conn.Write
			}
			for err == nil {
				_, err = move(buffer)
			}
		}()
	}
}
