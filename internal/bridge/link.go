package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// link is the way to the gateway. The client cannot know that a session ended,
// so after a restart of the gateway the link makes the same one again.
type link struct {
	linking    sync.Mutex
	http       *transport.HTTP // nil while there is none
	initialize *mcp.Message
	settings   map[string]*mcp.Message // the log level and the subscriptions
	unwatch    context.CancelFunc
}

func (b *bridge) connect(ctx context.Context) (*transport.HTTP, error) {
	b.linking.Lock()
	defer b.linking.Unlock()
	if b.http != nil {
		return b.http, nil
	}
	url, key, err := b.gateway()
	if err != nil {
		return nil, err
	}
	h, err := transport.NewHTTP(url, map[string]string{"Authorization": "Bearer " + key, mcp.HeaderInstance: b.instance, mcp.HeaderWorkspace: Workspace()},
		transport.Options{Limits: limits, Stray: b.write, Mask: strings.Clone, Log: func(line string) { slog.Warn(line) }})
	if err == nil && b.initialize != nil {
		err = b.restore(ctx, h)
	}
	if err != nil {
		return nil, err
	}
	b.http = h
	return h, nil
}

func (b *bridge) restore(ctx context.Context, h *transport.HTTP) error {
	for _, m := range append([]*mcp.Message{b.initialize}, slices.Collect(maps.Values(b.settings))...) {
		res, err := h.RoundTrip(ctx, transport.Request{Message: m})
		if err == nil && m == b.initialize && res.Error != nil {
			err = res.Error
		}
		if err != nil {
			return fmt.Errorf("start a new session: %w", err)
		}
	}
	for _, l := range mcp.Listings[:mcp.Templates] {
		b.write(&mcp.Message{Method: l.Changed})
	}
	return nil
}

func (b *bridge) disconnect(h *transport.HTTP) {
	b.linking.Lock()
	defer b.linking.Unlock()
	if b.http == h {
		b.http = nil
	}
}

// roundTrip sends a request again only if the gateway cannot have got it.
func (b *bridge) roundTrip(ctx context.Context, m *mcp.Message) (res *mcp.Message, err error) {
	req := transport.Request{Message: m, Related: b.write, Mirrors: b.mirrorsOf(m)}
	for range 2 {
		var h *transport.HTTP
		if h, err = b.connect(ctx); err != nil {
			return nil, transport.NotSent(err)
		}
		res, err = h.RoundTrip(ctx, req)
		if !gatewayMoved(err) {
			break
		}
		b.disconnect(h)
	}
	return res, err
}

func gatewayMoved(err error) bool {
	_, answered := errors.AsType[*transport.StatusError](err)
	return errors.Is(err, transport.ErrNotSent) && !answered
}

// remember keeps what a new session would need to be like this one.
func (b *bridge) remember(m, res *mcp.Message) {
	if res.Error != nil || !slices.Contains([]string{mcp.Initialize, mcp.SetLevel, mcp.Subscribe, mcp.Unsubscribe}, m.Method) {
		return
	}
	b.linking.Lock()
	defer b.linking.Unlock()
	switch key := m.Params.Text("uri"); {
	case m.Method == mcp.Initialize:
		b.initialize, b.settings = m, map[string]*mcp.Message{}
		if b.unwatch != nil {
			b.unwatch()
		}
		var ctx context.Context
		ctx, b.unwatch = context.WithCancel(b.life)
		go b.watch(ctx)
	case m.Method == mcp.Unsubscribe:
		delete(b.settings, key)
	case b.settings != nil:
		b.settings[key] = m
	}
}

// watch keeps a legacy session's stream of notifications open.
func (b *bridge) watch(ctx context.Context) {
	for {
		if h, err := b.connect(ctx); err == nil && gatewayMoved(h.Watch(ctx, func() {})) && ctx.Err() == nil {
			b.disconnect(h)
		}
		if transport.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// leave lets the gateway stop what it started for this window.
func (b *bridge) leave() {
	b.linking.Lock()
	defer b.linking.Unlock()
	if b.unwatch != nil {
		b.unwatch()
	}
	if b.http != nil {
		b.http.Delete()
	}
}

// Workspace returns the current folder as the value of its header, or "" if it is gone.
func Workspace() string {
	dir, _ := os.Getwd()
	dir, _ = filepath.EvalSymlinks(dir) // so that two ways to one folder share a process
	return mcp.EncodeHeader(dir)
}
