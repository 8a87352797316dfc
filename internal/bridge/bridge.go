// Package bridge lets a client that can only launch a command use the gateway.
// It relays messages between stdio and Streamable HTTP in whichever era the
// client speaks, and decides nothing.
package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// The gateway applies the real limits. These only bound the bridge's memory.
var limits = config.Limits{Request: 1 << 30, Result: 1 << 30, Depth: 10_000}

// Gateway finds the MCP endpoint and the key. It is asked again after a
// failure, since a gateway that restarts may move.
type Gateway func() (url, key string, err error)

type bridge struct {
	gateway  Gateway
	instance string
	life     context.Context

	writing sync.Mutex
	out     io.Writer

	mu      sync.Mutex
	calls   map[string]context.CancelFunc
	mirrors map[string][]mcp.Mirror

	link
}

// Run relays until in ends and the requests read from it are answered, or ctx ends.
func Run(ctx context.Context, gateway Gateway, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &bridge{gateway: gateway, instance: rand.Text(), life: ctx, out: out, calls: map[string]context.CancelFunc{}}
	defer b.leave()
	var requests sync.WaitGroup
	ended := make(chan error, 1)
	go func() {
		err := b.read(mcp.NewLineReader(in, limits.Request), &requests)
		// Input that ends may be a script's, which still wants its answers.
		timer := time.AfterFunc(lastAnswers, cancel)
		defer timer.Stop()
		requests.Wait()
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

const lastAnswers = 10 * time.Second

func (b *bridge) read(lines *mcp.LineReader, requests *sync.WaitGroup) error {
	for {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read from the client: %w", err)
		}
		switch m, invalid := mcp.ParseClient(line, limits.Depth); {
		case invalid != nil:
			b.write(&mcp.Message{ID: m.ID, Error: invalid})
		case !m.IsRequest():
			b.tell(m)
		case m.Method == mcp.Initialize: // whatever follows needs its session
			b.relay(b.life, m)
		default:
			ctx, done := b.track(m.ID)
			relay := func() { defer done(); b.relay(ctx, m) }
			if m.Method == mcp.Listen { // it has no answer to wait for
				go relay()
			} else {
				requests.Go(relay)
			}
		}
	}
}

func (b *bridge) track(id mcp.Raw) (context.Context, func()) {
	ctx, cancel := context.WithCancel(b.life)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls[string(id)] = cancel
	return ctx, func() {
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.calls, string(id))
	}
}

// tell passes on a notification or a response. A modern client cancels over
// stdio by notification, which over HTTP is hanging up.
func (b *bridge) tell(m *mcp.Message) {
	if m.Method == mcp.Cancelled {
		b.mu.Lock()
		if hangUp := b.calls[string(m.Params.Get("requestId"))]; hangUp != nil {
			defer hangUp()
		}
		b.mu.Unlock()
	}
	ctx, cancel := context.WithTimeout(b.life, lastAnswers)
	defer cancel()
	h, err := b.connect(ctx)
	if err == nil {
		err = h.Send(ctx, m)
	}
	if err != nil {
		slog.Warn("could not pass on a message", "method", m.Method, "error", err)
	}
}

func (b *bridge) write(m *mcp.Message) {
	b.writing.Lock()
	defer b.writing.Unlock()
	// If the client is gone, its end of the input closes too.
	m.Encode(func(line []byte) { _, _ = b.out.Write(append(line, '\n')) })
}

func (b *bridge) relay(ctx context.Context, m *mcp.Message) {
	mirrors := b.mirrorsOf(m)
	res, err := b.roundTrip(ctx, m)
	if err == nil && res.Error != nil && res.Error.Code == mcp.CodeHeaderMismatch && m.Method == mcp.CallTool && b.learnMirrors(ctx, m, mirrors) {
		res, err = b.roundTrip(ctx, m)
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		b.write(&mcp.Message{ID: m.ID, Error: explain(err)})
	default:
		b.remember(m, res)
		res.ID = m.ID
		b.write(res)
	}
}

func explain(err error) *mcp.Error {
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		if m, invalid := mcp.ParseServer(status.Body, limits.Depth); invalid == nil && m.Error != nil {
			slog.Warn("the gateway refused a request", "error", m.Error.Message)
			return m.Error
		}
	}
	slog.Warn("a request failed", "error", err)
	if errors.Is(err, transport.ErrNotSent) {
		return mcp.Errorf(mcp.CodeInternal, "Gatehouse cannot be reached, and nothing was done: %v", err)
	}
	return mcp.Errorf(mcp.CodeInternal, "The connection to Gatehouse was lost, and the request may have taken effect: %v", err)
}

func (b *bridge) mirrorsOf(m *mcp.Message) []mcp.Mirror {
	if m.Method != mcp.CallTool {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.mirrors[m.Params.Text("name")]
}

// learnMirrors finds which arguments go in headers, which a stdio client leaves
// to us. It reports whether the headers that were sent explain a mismatch;
// otherwise the error is the server's, and the call may have run.
func (b *bridge) learnMirrors(ctx context.Context, call *mcp.Message, sent []mcp.Mirror) bool {
	if !call.Meta.Has(mcp.MetaVersion) {
		return false
	}
	res, err := b.roundTrip(ctx, &mcp.Message{ID: call.ID, Method: mcp.Listings[mcp.Tools].Method, Meta: call.Meta})
	if err != nil {
		return false
	}
	mirrors := map[string][]mcp.Mirror{}
	for _, raw := range res.Result.Array("tools") {
		tool := mcp.AsObject(raw)
		mirrors[tool.Text("name")], _ = mcp.Mirrors(tool.Get("inputSchema")) // the gateway lists no tool where this fails
	}
	b.mu.Lock()
	b.mirrors = mirrors
	b.mu.Unlock()
	return slices.ContainsFunc(b.mirrorsOf(call), func(m mcp.Mirror) bool {
		_, present := m.Value(call.Params.Get("arguments"))
		return present && !slices.ContainsFunc(sent, func(s mcp.Mirror) bool { return s.Header == m.Header && slices.Equal(s.Path, m.Path) })
	})
}
