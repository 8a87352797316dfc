package sql

import "context"

// Shelf is a table of named values that is small enough to be read whole.
type Shelf struct {
	tenant *Tenant
	table  string
}

// Secrets are the sealed secrets.
func (t *Tenant) Secrets() Shelf { return Shelf{t, "secret"} }

// Stops are the breakers that wait for a person.
func (t *Tenant) Stops() Shelf { return Shelf{t, "stop"} }

// Counters are the use of long limits.
func (t *Tenant) Counters() Shelf { return Shelf{t, "counter"} }

// All returns every value by its name.
func (s Shelf) All(ctx context.Context) (map[string][]byte, error) {
	return s.tenant.named(ctx, `SELECT name, body FROM `+s.table+` WHERE tenant = ?`)
}

// Put stores a value. It is not interrupted, so an error means that it was not stored.
func (s Shelf) Put(ctx context.Context, name string, body []byte) error {
	return s.tenant.exec(context.WithoutCancel(ctx), `INSERT OR REPLACE INTO `+s.table+` VALUES (?, ?, ?)`, name, body)
}

// Delete removes a value, if there is one.
func (s Shelf) Delete(ctx context.Context, name string) error {
	return s.tenant.exec(context.WithoutCancel(ctx), `DELETE FROM `+s.table+` WHERE tenant = ? AND name = ?`, name)
}
