//go:build unix

package process

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The name leaves out "gatehouse", so that `pkill -9 -f gatehouse` leaves the
// keepers alive to clean up.
const keeperName = "mcp-server-keeper"

// Keep does nothing unless this process was started as a keeper. Then it runs
// the server, and exits once the server's tree has ended.
func Keep() {
	if os.Args[0] != keeperName {
		return
	}
	SealDescriptors()
	report := os.NewFile(4, "report")
	_ = json.MarshalWrite(report, keep(os.NewFile(3, "lifeline"), report))
	syscall.Exit(0)
}

// SealDescriptors keeps every descriptor above stderr from the programs that
// this process starts. Go does so for its own, but not for those it inherited.
func SealDescriptors() {
	if sealAll() {
		return
	}
	entries, _ := os.ReadDir("/dev/fd")
	for _, e := range entries {
		if fd, _ := strconv.Atoi(e.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func keep(lifeline io.Reader, report io.Writer) *Exit {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	decoder := jsontext.NewDecoder(lifeline)
	pid, err := start(decoder)
	_, _ = fmt.Fprintln(report, pid)
	if err != nil {
		return &Exit{Code: -1, Trouble: "could not start: " + err.Error()}
	}
	orders := make(chan Order, 3)
	if len(decoder.UnreadBuffer()) > 0 {
		orders <- Kill
	}
	go func() { orders <- ReadOrder(lifeline) }()
	go func() {
		<-stop
		orders <- Stop
	}()
	return Tend(pid, orders)
}

func start(lifeline *jsontext.Decoder) (int, error) {
	var l launch
	if err := json.UnmarshalDecode(lifeline, &l); err != nil {
		return 0, err
	}
	attr, err := AdoptOrphans()
	if err != nil {
		return 0, err
	}
	attr.Setpgid = true
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	for i := range l.Extra {
		files = append(files, os.NewFile(uintptr(5+i), "extra"))
	}
	p, err := os.StartProcess(l.Path, l.Args, &os.ProcAttr{Dir: l.Dir, Env: l.Env, Files: files, Sys: attr})
	if err != nil {
		return 0, err
	}
	// The gateway must see the pipes close when the server closes them.
	closeAll(files[:2])
	closeAll(files[3:])
	return p.Pid, nil
}
