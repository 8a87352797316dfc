package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"gatehouse/internal/api"
	"gatehouse/internal/audit"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// Versions implements api.Documents.
func (t *tenant) Versions(ctx context.Context, before, limit int) ([]sql.Document, error) {
	return t.store.Documents(ctx, before, limit)
}

// Version implements api.Documents.
func (t *tenant) Version(ctx context.Context, n int) (*sql.Document, error) {
	return t.store.Document(ctx, n)
}

// Broken implements api.Documents.
func (t *tenant) Broken() error { return t.snapshot.Load().broken }

// Apply implements api.Documents. It holds up nothing but this tenant's next document.
func (t *tenant) Apply(ctx context.Context, by *call.Caller, change api.DocumentChange) (*api.Applied, error) {
	t.applying.Lock()
	defer t.applying.Unlock()
	d := sql.Document{Version: 1, Author: by.User, Time: time.Now().UTC(), Text: change.Text}
	if t.document != nil {
		d.Version = t.document.Version + 1
	}
	if change.Base != nil && *change.Base != d.Version-1 {
		return nil, fmt.Errorf("%w: version %d is in force, not %d", api.ErrConflict, d.Version-1, *change.Base)
	}
	for {
		before := t.snapshot.Load()
		next, err := t.vet(d.Text)
		if err != nil {
			return nil, fmt.Errorf("%w:\n%w", api.ErrRefused, err)
		}
		applied := &api.Applied{Warnings: next.config.Warnings, Tests: len(next.config.Tests)}
		if t.compare(before, next, applied); change.DryRun {
			return applied, nil
		}
		applied.Version = d.Version
		if done, err := t.commit(ctx, by, &d, before, next); done || err != nil {
			return applied, err
		}
	}
}

func (t *tenant) vet(text string) (*snapshot, error) {
	cfg, err := t.load(&text, t.secrets.All())
	if err == nil {
		err = failures(cfg)
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(cfg.Users, func(u *config.User) bool { return u.Admin }) {
		return nil, errors.New("it would leave the tenant with no admin")
	}
	return t.compile(cfg), nil
}

// commit stores a document and puts it in force, unless what it was judged against has been replaced.
func (t *tenant) commit(ctx context.Context, by *call.Caller, d *sql.Document, before, next *snapshot) (done bool, err error) {
	t.changing.Lock()
	defer t.changing.Unlock()
	if t.snapshot.Load() != before {
		return false, ctx.Err()
	}
	size := len(d.Text)
	if t.document != nil && size <= len(t.document.Text) { // so that a tenant that is full can still take things out
		size -= 2 * config.MaxDocument
	}
	if err = t.room(ctx, size); err == nil {
		err = t.server.audit.Write(audit.Record{
			Tenant: t.name, User: by.User, Key: by.KeyID, Method: "api/apply-document", Outcome: audit.OK, Detail: fmt.Sprint("version ", d.Version),
		})
	}
	if ctx = context.WithoutCancel(ctx); err == nil {
		err = t.store.AddDocument(ctx, *d)
	}
	if err != nil {
		return false, err
	}
	t.document = d
	t.pool.ForgetAllBut(ctx, next.config)
	t.run(next)
	return true, nil
}

// maxCompared bounds the decisions that one comparison makes.
const maxCompared = 200_000

// compare lists who gains or loses which tools. Users with the same roles, before and after, are one entry.
func (t *tenant) compare(before, after *snapshot, applied *api.Applied) {
	targets, skipped := t.pool.Targets(before.config, after.config), 0
	granted := func(c *call.Caller, target *call.Target, cfg *config.Config) bool {
		return c != nil && (target.Server == "" || cfg.Server(target.Server) != nil) && c.Grants.Decide(target).Allowed
	}
	rolesOf := func(c *call.Caller) string {
		if c == nil {
			return ""
		}
		return string(mcp.Marshal(c.Roles))
	}
	changes, byRoles := []api.AccessChange{}, map[[2]string]int{}
	note := func(name string, was, is *call.Caller) {
		key := [2]string{rolesOf(was), rolesOf(is)}
		if _, known := byRoles[key]; !known && len(byRoles)*len(targets) > maxCompared {
			skipped++
			return
		} else if !known {
			var change api.AccessChange
			for i := range targets {
				switch had, has := granted(was, &targets[i], before.config), granted(is, &targets[i], after.config); {
				case has && !had && targets[i].Full != config.ReadResult:
					change.Gains = append(change.Gains, targets[i].Full)
				case had && !has && targets[i].Full != config.ReadResult:
					change.Loses = append(change.Loses, targets[i].Full)
				}
			}
			byRoles[key], changes = len(changes), append(changes, change)
		}
		changes[byRoles[key]].Users = append(changes[byRoles[key]].Users, name)
	}
	everyone := maps.Clone(after.callers)
	maps.Copy(everyone, before.callers)
	for _, name := range slices.Sorted(maps.Keys(everyone)) {
		note(name, before.callers[name], after.callers[name])
	}
	if slices.ContainsFunc(t.server.Config().Issuers, func(i *config.Issuer) bool { return i.Reaches(t.name) }) { // whose users only their roles stand for
		roles := maps.Clone(after.config.Roles)
		maps.Copy(roles, before.config.Roles)
		for _, role := range slices.Sorted(maps.Keys(roles)) {
			u := &config.User{Roles: []string{role}}
			note("anyone who signs in as "+role, new(before.rules.Caller(u)), new(after.rules.Caller(u)))
		}
	}
	if skipped > 0 {
		applied.Warnings = append(slices.Clip(applied.Warnings), fmt.Sprintf("There are too many tools and sets of roles to compare, so %d users and roles are not shown.", skipped))
	}
	applied.Changes = slices.DeleteFunc(changes, func(c api.AccessChange) bool { return c.Gains == nil && c.Loses == nil })
}
