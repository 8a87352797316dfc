package sql

import (
	"context"

	"gatehouse/internal/store/sql/scoped"
)

// Shelf is a table of named values.
type Shelf struct {
	rows       scoped.Rows
	table, key string
}

// Pins are the pinned definitions, by server.
func (t *Tenant) Pins() Shelf { return Shelf{t.rows, "pin", "server"} }

// Secrets are the sealed secrets.
func (t *Tenant) Secrets() Shelf { return Shelf{t.rows, "secret", "name"} }

// Credentials are the sealed tokens and keys for servers.
func (t *Tenant) Credentials() Shelf { return Shelf{t.rows, "credential", "name"} }

// Stops are the breakers that wait for a person.
func (t *Tenant) Stops() Shelf { return Shelf{t.rows, "stop", "name"} }

// Counters are the use of long limits.
func (t *Tenant) Counters() Shelf { return Shelf{t.rows, "counter", "name"} }

// All returns every value by its name.
func (s Shelf) All(ctx context.Context) (map[string][]byte, error) { return s.find(ctx, "") }

// Get returns a value, or nil.
func (s Shelf) Get(ctx context.Context, name string) ([]byte, error) {
	found, err := s.find(ctx, s.key+" = ?", name)
	return found[name], err
}

func (s Shelf) find(ctx context.Context, where string, args ...any) (map[string][]byte, error) {
	found := map[string][]byte{}
	return found, s.rows.Select(ctx, scoped.Query{Columns: s.key + ", body", Table: s.table, Where: where}, func(scan scanner) error {
		var name string
		var body []byte
		err := scan(&name, &body)
		found[name] = body
		return err
	}, args...)
}

// Put stores a value. It is not interrupted, so an error means that it was not stored.
func (s Shelf) Put(ctx context.Context, name string, body []byte) error {
	return s.rows.Put(context.WithoutCancel(ctx), s.table, name, body)
}

// Delete removes a value, if there is one.
func (s Shelf) Delete(ctx context.Context, name string) error {
	return s.rows.Delete(context.WithoutCancel(ctx), s.table, s.key+" = ?", name)
}
