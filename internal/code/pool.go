package code

import (
	"context"
	"sync"
	"time"

	"gatehouse/internal/sandbox"
)

const (
	spares    = 2
	spareIdle = 2 * time.Minute
)

// pool keeps interpreters of one language started, from its first use until it
// has been idle for a while. Each is handed out once.
type pool struct {
	ctx   context.Context
	spec  sandbox.Spec
	alive sync.WaitGroup

	mu      sync.Mutex
	waiting []*interpreter // oldest first; some may still be starting
	idle    *time.Timer
}

func newPool(ctx context.Context, spec sandbox.Spec) *pool {
	p := &pool{ctx: ctx, spec: spec}
	p.idle = time.AfterFunc(spareIdle, p.drop)
	return p
}

// launch starts an interpreter in the background. The caller holds mu.
func (p *pool) launch() *interpreter {
	in := newInterpreter(p.ctx)
	p.alive.Go(func() { in.live(p.spec) })
	return in
}

// take returns an interpreter that has started, which the caller must run.
func (p *pool) take(ctx context.Context) (*interpreter, error) {
	for {
		in, spare, err := p.next()
		if err != nil {
			return nil, err
		}
		select {
		case <-in.started:
		case <-ctx.Done():
			in.kill()
			return nil, context.Cause(ctx)
		}
		switch {
		case spare && (in.err != nil || in.ctx.Err() != nil):
			continue // it died waiting, and says nothing about what a new one would do
		case in.err != nil:
			return nil, in.err
		}
		p.refill()
		return in, nil
	}
}

func (p *pool) next() (in *interpreter, spare bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, false, context.Cause(p.ctx)
	}
	if len(p.waiting) == 0 {
		return p.launch(), false, nil
	}
	in, p.waiting = p.waiting[0], p.waiting[1:]
	return in, true, nil
}

func (p *pool) refill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.ctx.Err() == nil && len(p.waiting) < spares {
		p.waiting = append(p.waiting, p.launch())
	}
	p.idle.Reset(spareIdle)
}

func (p *pool) drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, in := range p.waiting {
		in.kill()
	}
	p.waiting = nil
	p.idle.Stop()
}

// close waits for every interpreter to be gone. The pool's context has ended.
func (p *pool) close() {
	p.drop()
	p.alive.Wait()
}
