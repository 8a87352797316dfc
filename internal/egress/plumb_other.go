//go:build !linux

package egress

import (
	"errors"
	"os"
	"syscall"
)

var errNoNamespaces = errors.New("network namespaces need Linux: use ServeProxy")

type witness struct{}

func tune(string, string, syscall.RawConn) error { return nil }

// Plumb needs Linux.
func Plumb(Plan) ([]*os.File, error) { return nil, errNoNamespaces }

// Serve needs Linux.
func (*Gate) Serve([]*os.File) error { return errNoNamespaces }

// Sync has nothing to wait for: the proxy reports a denial before it answers.
func (*Gate) Sync() {}
