package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"gatehouse/internal/mcp"
)

// SSE is the HTTP+SSE transport of 2024-11-05: everything from the server
// comes on one stream, whose first event says where to post.
type SSE struct {
	*mux
	inbox *endpoint
}

// DialSSE opens the stream.
func DialSSE(ctx context.Context, url string, headers map[string]string, o Options) (*SSE, error) {
	e, err := newEndpoint(url, headers, o)
	if err != nil {
		return nil, err
	}
	s := &SSE{mux: newMux(o), inbox: e}
	defer context.AfterFunc(ctx, s.Close)()
	res, err := s.exchange(s.gone, e, &session{}, http.MethodGet, []field{{"Accept", mcp.EventStream}}, nil) //nolint:bodyclose // its reader closes it
	if err != nil {
		return nil, err
	}
	events := mcp.NewEventReader(res.Body, o.Limits.Result)
	if err := s.learnInbox(events); err != nil {
		s.Close()
		return nil, errors.Join(err, res.Body.Close())
	}
	go func() {
		defer res.Body.Close()
		for open := true; open; {
			if event, data, err := events.Next(); err != nil || event == "" || event == "message" {
				open = s.receive(data, err)
			}
		}
		s.lose(errors.New("the server ended its event stream"))
	}()
	return s, nil
}

func (s *SSE) learnInbox(events *mcp.EventReader) error {
	event, data, err := events.Next()
	if err != nil {
		return fmt.Errorf("wait for the endpoint event: %w", err)
	}
	if event != "endpoint" {
		return &InvalidError{Reason: fmt.Sprintf("the first event is %.40q, not \"endpoint\"", event)}
	}
	u, err := s.inbox.sameOrigin(string(data))
	if err == nil {
		s.inbox.url.Store(u)
	}
	return err
}

// RoundTrip implements Transport.
func (s *SSE) RoundTrip(ctx context.Context, req Request) (*mcp.Message, error) {
	return s.roundTrip(ctx, req, func(ctx context.Context, out *outgoing) error {
		if err := context.Cause(s.gone); err != nil {
			return err
		}
		out.take(nil)
		return s.Send(ctx, out.Message)
	})
}

// Send implements Transport.
func (s *SSE) Send(ctx context.Context, m *mcp.Message) error {
	res, err := s.exchange(ctx, s.inbox, &session{id: "in the URL"}, http.MethodPost, []field{{"Content-Type", mcp.JSON}}, m)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// Close implements Transport.
func (s *SSE) Close() { s.end(errClosed) }
