//go:build unix && !linux

package process

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// AdoptOrphans can do nothing without a subreaper: the process group is all
// that the keeper can reach.
func AdoptOrphans() (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{}, nil }

func children() []int { return nil }

func sealAll() bool { return false }

// Widen does nothing where the size of a pipe is fixed.
func Widen(*os.File) {}
