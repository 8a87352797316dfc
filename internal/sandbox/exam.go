package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"gatehouse/internal/sandbox/probe"
)

// exam is the files and listeners that Doctor's probes aim at.
type exam struct {
	ctx       context.Context
	iso       Isolation
	dir       string
	listeners []net.Listener
	patient   *patient
}

func newExam(ctx context.Context, iso Isolation) (*exam, error) {
	e := &exam{ctx: ctx, iso: iso}
	var err error
	if e.dir, err = os.MkdirTemp("", "doctor-"); err != nil {
		return e, err
	}
	for _, dir := range []string{"outside", "read", "read/data", "write/.git/hooks"} {
		err = errors.Join(err, os.MkdirAll(e.path(dir), 0o755), os.WriteFile(e.path(dir+"/file"), []byte(rand.Text()), 0o644))
	}
	err = errors.Join(err, os.Symlink(e.path("outside/file"), e.path("write/link")))
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", e.path("read/s")}} {
		listener, err := net.Listen(at[0], at[1])
		if err != nil {
			return e, err
		}
		e.listeners = append(e.listeners, listener)
		go probe.Greet(listener)
	}
	return e, err
}

func (e *exam) path(name string) string { return filepath.Join(e.dir, name) }

func (e *exam) close() {
	for _, listener := range e.listeners {
		_ = listener.Close()
	}
	_ = os.RemoveAll(e.dir)
}

// patient is a probe in a sandbox.
type patient struct {
	*Process
	*probe.Client
	release func() bool
}

func (e *exam) admit(change func(*Spec)) (*patient, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec := Spec{
		Name: "doctor", Command: []string{self, probe.Name}, Isolation: e.iso, Env: map[string]string{"GOMAXPROCS": "1"},
		Read: []string{e.path("read")}, Write: []string{e.path("write")}, Hidden: []string{e.path("read/data")},
	}
	change(&spec)
	p, err := Start(e.ctx, spec)
	if err != nil {
		return nil, err
	}
	admitted := &patient{p, probe.NewClient(p.Stdin, p.Stdout), context.AfterFunc(e.ctx, p.Kill)}
	if _, err := admitted.Try("ping"); err != nil {
		admitted.discharge()
		return nil, fmt.Errorf("the probe %w", p.Wait())
	}
	return admitted, nil
}

func (p *patient) discharge() {
	p.release()
	p.Kill()
	_ = p.Stdout.Close()
}
