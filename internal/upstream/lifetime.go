package upstream

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/upstream/client"
)

// run is the slot's whole life.
func (sl *slot) run(options client.Options, l *launch, folder string) {
	s := sl.endpoint
	defer s.countProcess(-1)
	// Not s.life: calls that wait for this connection outlast a reload.
	life, end := context.WithCancel(s.pool.life)
	defer end()
	go func() {
		select {
		case <-sl.drained:
			end()
		case <-life.Done():
		}
	}()

	if s.perFolder && folder == "" {
		folder, _ = os.MkdirTemp("", "gatehouse-workspace-") // without it the start fails, and says why
		defer func() { _ = os.RemoveAll(folder) }()
	}
	sl.dial(life, options, l, folder)
	if sl.err == nil {
		s.pool.workers.Go(func() { sl.keepListing(life) })
		if !s.remote || sl.owner == (owner{}) {
			s.pool.workers.Go(func() { sl.beat(life) })
		}
		sl.serve()
	} else if !s.remote { // so that a command that cannot start is not run for every call
		select {
		case <-time.After(client.Backoff(sl.crashes)):
		case <-life.Done():
		}
	}
	s.mu.Lock()
	sl.end(true)
	hadOwnList := sl.catalog != nil && sl.catalog != s.base
	s.mu.Unlock()
	if hadOwnList {
		sl.tell("", nil)
	}
	<-life.Done()
	if sl.err == nil {
		sl.conn.Close()
	}
}

// connect installs a local server if need be, starts it, and shakes hands.
func (sl *slot) connect(life context.Context, options client.Options, l *launch, folder string) (conn *client.Conn, err error) {
	s := sl.endpoint
	if name := s.service.Load().MissingSecret; name != "" {
		return nil, &ownRefusal{fmt.Sprintf("it needs a secret that is not set; an admin can run `gatehouse secret set %s`", name)}
	}
	if s.perFolder {
		err = l.enter(folder)
	}
	if l != nil && err == nil {
		options.Launch, err = l.prepare(life)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.withStartTimeout(life)
	defer cancel()
	if s.down.Load() { // a try that hangs must not outlast the server's return
		ctx, cancel = context.WithTimeoutCause(ctx, s.nextPatience(), errSilent)
		defer cancel()
	}
	if conn, err = client.Dial(ctx, options); err != nil && l != nil {
		sl.diagnose(sl.lastWords())
		if blocked := sl.blocked.since(sl.born); len(blocked) > 0 {
			err = &blockedError{err, blocked}
		}
	}
	return conn, err
}

func (sl *slot) dial(life context.Context, options client.Options, l *launch, folder string) {
	s := sl.endpoint
	conn, err := sl.connect(life, options, l, folder)
	s.mu.Lock()
	defer s.mu.Unlock()
	sl.conn, sl.err, sl.lastUsed = conn, err, time.Now()
	defer close(sl.ready)
	if sl.crashes > 0 || sl.leases == 0 { // being started again is not being used
		sl.lastUsed = cmp.Or(sl.lastCall, sl.lastUsed)
	}
	if err == nil && !options.Private {
		s.stateless.Store(conn.Stateless())
	}
	if life.Err() != nil {
		return
	}
	if err != nil {
		s.setDown(err)
		sl.log("could not connect: " + err.Error())
		if s.remote {
			if sl.retire(); options.Private && s.slots[owner{}] != nil {
				s.listAgain() // which finds when it is back
			}
		}
		return
	}
	sl.log(fmt.Sprintf("connected over %s, protocol %s", conn.Transport(), conn.Version))
	s.transport = conn.Transport()
	if s.transport != config.TransportSSE {
		s.connection = conn.Shortcut()
	}
}

// serve returns when the connection is lost, retired or idle for too long.
func (sl *slot) serve() {
	s := sl.endpoint
	for {
		s.mu.Lock()
		left := s.service.Load().Idle
		if sl.leases == 0 {
			left -= time.Since(sl.lastUsed)
		} else {
			left = max(left, time.Second)
		}
		if left <= 0 && !isClosed(sl.retired) {
			sl.log("stopped, being idle")
			sl.retire()
		}
		s.mu.Unlock()
		select {
		case <-time.After(min(left, 10*time.Second)): // a reload may shorten the idle time
			continue
		case <-sl.conn.Done():
		case <-sl.retired:
		}
		if err := sl.conn.Err(); err != nil {
			sl.log("disconnected: " + err.Error())
		}
		return
	}
}
