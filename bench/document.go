package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// A tenant's document has a server of its own and so many teams, each with a
// role, a limit, a test and ten users.
const (
	teams        = 20
	documentHead = `server "orders" {
  url = %q
  tool "*" { risk = "read" }
}
pattern "employee" { regex = "EMP-[0-9]{6}" }
guard "orders__*" { redact = ["card", "employee"] }
`
	documentTeam = `role "team-%[1]d" {
  allow "echo__read" {}
  allow "orders__order" {
    schema = {
      required   = ["order_id"]
      properties = { order_id = { enum = user.order_ids } }
    }
    check { condition = args.amount > 0 && args.amount <= %[2]d }
    fields = ["$.id", "$.status", "$.items[*].name"]
    redact = ["email", "phone"]
  }
}
limit "team-%[1]d" {
  tools = "orders__*"
  calls = %[2]d
  every = "1m"
}
test "team %[1]d stops at its amount" {
  user   = "member-%[1]d-0"
  tool   = "orders__order"
  args   = { order_id = "A-1", amount = %[2]d.5 }
  expect = "deny"
}
`
	documentUser = `user "member-%[1]d-%[2]d" {
  roles      = ["team-%[1]d"]
  attributes = { order_ids = ["A-1", "B-%[1]d", "C-%[2]d"] }
}
`
	applyEvery = 200 * time.Millisecond
)

// author is a tenant's admin, who keeps changing its document.
type author struct {
	api, key, server string
	version          int
	took             []float64 // milliseconds
}

func (a *author) document() string {
	var b strings.Builder
	fmt.Fprintf(&b, documentHead, a.server)
	for team := range teams {
		fmt.Fprintf(&b, documentTeam, team, 500+a.version)
		for user := range 10 {
			fmt.Fprintf(&b, documentUser, team, user)
		}
	}
	return b.String()
}

func (a *author) apply(ctx context.Context) error {
	a.version++
	body, err := json.Marshal(map[string]string{"text": a.document()})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.api+"/documents", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + a.key}, "Content-Type": {"application/json"}}
	start := time.Now()
	res, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if body, err = io.ReadAll(res.Body); err != nil {
		return err
	}
	a.took = append(a.took, time.Since(start).Seconds()*1e3)
	var applied struct{ Version, Tests int }
	if json.Unmarshal(body, &applied) != nil || applied.Version != a.version || applied.Tests != teams {
		return fmt.Errorf("wrong reply to document %d: %.1000s", a.version, body)
	}
	return nil
}

// applyUntil applies one document after another, and at least one.
func (a *author) applyUntil(ctx context.Context, stop <-chan struct{}) error {
	for tick := time.Tick(applyEvery); ; {
		select {
		case <-tick:
			if err := a.apply(ctx); err != nil {
				return err
			}
		case <-stop:
			if a.version == 0 {
				return a.apply(ctx)
			}
			return nil
		}
	}
}
