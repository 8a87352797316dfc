//go:build unix && !linux

package process

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// Without a subreaper, the process group is all that the keeper can reach.
func adoptOrphans() (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{}, nil }

func children() []int { return nil }

func widen(*os.File) {}
