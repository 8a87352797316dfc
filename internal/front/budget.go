package front

import (
	"errors"
	"sync"

	"gatehouse/internal/config"
)

// perRequest stands for the memory that a request takes beside its body.
const perRequest = 16 << 10

var errBusy = errors.New("the gateway has as many bytes in flight as limits.in_flight allows; try again shortly")

// budget counts the bytes of the requests being served.
type budget struct {
	mu     sync.Mutex
	total  int
	byUser map[string]int
}

// add counts n bytes, or gives them back if n is negative.
func (b *budget) add(user string, n int) (own, total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byUser == nil {
		b.byUser = map[string]int{}
	}
	b.total += n
	b.byUser[user] += n
	return b.byUser[user], b.total
}

// charge fails past the limit, or past half of it for one user, so that nobody
// alone can shut the others out. What it counted stays until discharge.
func (r *request) charge(n int, limits config.Limits) error {
	r.charged += n
	if own, total := r.e.budget.add(r.caller.User, n); total > limits.InFlight || own > max(limits.InFlight/2, limits.Request+perRequest) {
		return errBusy
	}
	return nil
}

func (r *request) discharge() {
	r.e.budget.add(r.caller.User, -r.charged)
	r.charged = 0
}

// chargingReader reads a body whose length was not announced.
type chargingReader struct {
	r      *request
	limits config.Limits
}

func (c chargingReader) Read(b []byte) (int, error) {
	n, err := c.r.http.Body.Read(b)
	if busy := c.r.charge(n, c.limits); busy != nil {
		return n, busy
	}
	return n, err
}

// hold counts a call's request for as long as something other than an HTTP
// request keeps the call in memory.
func (x *exchange) hold() (release func()) {
	x.e.budget.add(x.call.Caller.User, x.size)
	return func() { x.e.budget.add(x.call.Caller.User, -x.size) }
}
