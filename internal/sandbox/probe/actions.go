package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// patience is how long the probe waits for a peer, or for a watchdog to act.
const patience = 10 * time.Second

// The probes of limits are bounded, whatever they are asked for.
const maxMiB, maxChildren = 512, 200

func try(action string, args []string) (string, error) {
	a, b := args[0], args[1]
	n, _ := strconv.Atoi(a)
	switch action {
	case "ping":
		return "", nil
	case "read":
		text, err := os.ReadFile(a)
		return string(text), err
	case "write":
		return "", os.WriteFile(a, []byte(b), 0o644)
	case "mkdir":
		return "", os.MkdirAll(a, 0o755)
	case "rename":
		return "", syscall.Rename(a, b)
	case "symlink":
		return "", os.Symlink(a, b)
	case "link":
		return "", os.Link(a, b)
	case "setuid":
		return "", os.Chmod(a, 0o755|os.ModeSetuid)
	case "env":
		if value, ok := os.LookupEnv(a); ok {
			return value, nil
		}
		return "", errors.New("not set")
	case "readfd":
		buffer := make([]byte, 64)
		size, err := syscall.Read(n, buffer)
		return string(buffer[:max(size, 0)]), err
	case "writefd":
		_, err := syscall.Write(n, []byte(b))
		return "", err
	case "signal":
		return "", syscall.Kill(n, 0) // checks the right to, and sends nothing
	case "run":
		out, err := exec.Command(a, strings.Fields(b)...).Output()
		return string(out), err
	case "exec":
		return "", syscall.Exec(a, []string{a, "-c", `echo 'ok ""'`}, nil)
	case "dial":
		return dial(a, b)
	case "listen":
		return listen(a, b)
	case "lookup":
		return lookup(a, b)
	case "allocate":
		return "", allocate(min(n, maxMiB))
	case "fill":
		return "", fill(b, min(n, maxMiB))
	case "spawn":
		return "", spawn(min(n, maxChildren))
	case "linger": // gives a watchdog time to notice
		time.Sleep(patience)
		return "", nil
	}
	return tryOnPlatform(action)
}

// dial returns what the peer says first. A gate accepts before it decides.
func dial(network, address string) (string, error) {
	conn, err := net.DialTimeout(network, address, patience)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if network == "udp" || network == "unixgram" {
		_, err := io.WriteString(conn, "probe")
		return "", err
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	greeting := make([]byte, 64)
	n, err := conn.Read(greeting)
	return string(greeting[:n]), err
}

func listen(network, address string) (string, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return "", err
	}
	go Greet(listener)
	return listener.Addr().String(), nil
}

// Greet answers each connection as the dial action expects, until the listener closes.
func Greet(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "hello")
		_ = conn.Close()
	}
}

// lookup asks the given DNS server, or else the system's.
func lookup(name, server string) (string, error) {
	resolver := &net.Resolver{PreferGo: true}
	if server != "" {
		resolver.Dial = func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", server) }
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	found, err := resolver.LookupNetIP(ctx, "ip4", name)
	return fmt.Sprint(found), err
}

// allocate takes shared memory, which RLIMIT_DATA would miss, and keeps it.
func allocate(mib int) error {
	for range mib / 8 {
		block, err := syscall.Mmap(-1, 0, 8<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_SHARED)
		if err != nil {
			return err
		}
		for i := 0; i < len(block); i += 4096 {
			block[i] = 1
		}
	}
	return nil
}

func fill(dir string, mib int) error {
	file, err := os.CreateTemp(dir, "fill")
	if err != nil {
		return err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	for block := make([]byte, 1<<20); mib > 0 && err == nil; mib-- {
		_, err = file.Write(block)
	}
	return err
}

// spawn starts children that stay for a while. If it cannot start them all it
// ends them, as Go itself could not do without another thread.
func spawn(n int) error {
	sleep, err := exec.LookPath("sleep")
	if err != nil {
		return err
	}
	var pids []int
	for range n {
		pid, err := syscall.ForkExec(sleep, []string{"sleep", "30"}, &syscall.ProcAttr{})
		if err != nil {
			for _, pid := range pids {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				_, _ = syscall.Wait4(pid, nil, 0, nil)
			}
			return fmt.Errorf("fork child %d: %w", len(pids)+1, err)
		}
		pids = append(pids, pid)
	}
	return nil
}
