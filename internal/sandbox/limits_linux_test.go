package sandbox

import (
	"errors"
	"testing"

	"gatehouse/internal/sandbox/probe"
)

func TestContainsMemory(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		spec.Memory = 128 << 20
		r := start(t, spec)
		r.can("allocate", "16")
		_, err := r.Try("allocate", "512")
		if spec.Isolation == None {
			check(t, err)
			return
		}
		if err == nil {
			_, _ = r.Try("linger")
		}
		r.Stop()
		equal(t, r.ending().Limit, "memory")
		equal(t, r.Wait().Error(), "was killed for passing its memory limit of 128MiB")
		d, _ := r.find("memory", "128MiB")
		equal(t, d.Fix, `memory = "256MiB"`)
	}, unconfined)
}

func TestContainsProcesses(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		spec.Processes = 32
		r := start(t, spec)
		r.can("spawn", "4")
		equal(t, len(r.Diagnose("")), 0)
		_, err := r.Try("spawn", "200")
		if spec.Isolation == None {
			check(t, err)
			return
		}
		if err == nil {
			_, err = r.Try("linger")
		}
		if err == nil {
			t.Fatal("200 children are running")
		}
		if errors.Is(err, probe.ErrGone) {
			equal(t, r.ending().Limit, "processes")
			r.await(t, "processes", "32")
			return
		}
		r.can("ping") // a refused fork leaves the server running
		found := r.Diagnose(err.Error())
		if len(found) != 1 || found[0].Fix != "processes = 64" {
			t.Errorf("diagnosis of %q: %v", err, found)
		}
		equal(t, len(r.Diagnose("another failure")), 0)
	}, unconfined)
}

func TestContainsAFullTmp(t *testing.T) {
	each(t, withMounts, func(t *testing.T, spec Spec) {
		spec.Memory = 160 << 20
		r := start(t, spec)
		if spec.Isolation == None {
			r.can("fill", "96", string(newTree(t)))
			return
		}
		for _, dir := range []string{"/tmp", "/dev/shm", privateHome} {
			r.can("fill", "2", dir)
			contains(t, r.cannot("fill", "96", dir), "no space left")
		}
	}, unconfined)
}
