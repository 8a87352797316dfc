package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gatehouse/e2e/fake"
	"gatehouse/internal/oauth/oauthtest"
)

const anyLoopbackPort = `network = ["127.0.0.1:1-65535"]`

// account is a remote server behind OAuth. Its tool "name" says whose token it was called with.
type account struct {
	issuer *oauthtest.Issuer
	*oauthtest.Resource
}

func newAccount(t *testing.T, issuer *oauthtest.Issuer, upstream era) account {
	var servers sync.Map
	return account{issuer, oauthtest.NewResource(t, oauthtest.Demands{Issuer: issuer, Scope: "read"}, func(w http.ResponseWriter, r *http.Request, g oauthtest.Grant) {
		server, _ := servers.LoadOrStore(g.Person, fake.New(fake.Options{Name: g.Person, Modern: upstream == modern}))
		server.(*fake.Server).ServeHTTP(w, r)
	})}
}

func (a account) block(settings ...string) string {
	return `drain = "1ms"` + "\n" + serverBlock("s", fmt.Sprintf("url = %q", a.URL), "oauth {\n"+strings.Join(settings, "\n")+"\n}")
}

// serveAccount starts a gateway in front of a modern server at which ana has connected.
func serveAccount(t *testing.T) (*gateway, account, *client) {
	a := newAccount(t, oauthtest.NewIssuer(t), modern)
	g := serve(t, everyone, a.block(anyLoopbackPort))
	ana := g.client(t, modern, "ana")
	ana.signIn("ana")
	equal(t, "account", ana.call("s__name", "").text(), "ana")
	return g, a, ana
}

// linkFrom calls a tool that must be refused for want of a connection.
func (c *client) linkFrom(tool string) string {
	c.t.Helper()
	r := c.call(tool, "")
	link := r.Get("result._meta.gatehouse/denial.url").String()
	if r.denial() != "authorization_required" || link == "" {
		c.t.Fatalf("%s gave no link: %s", tool, r.Raw)
	}
	contains(c.t, r.text(), link)
	return link
}

// signIn connects the client's user to a person's account.
func (c *client) signIn(person string) {
	c.t.Helper()
	pageShows(c.t, oauthtest.NewBrowser(person).Submit(c.linkFrom("s__connect"), c.key, ""), http.StatusOK, "Connected to s")
}

func pageShows(t *testing.T, p oauthtest.Page, status int, text string) {
	t.Helper()
	if p.Status != status || !p.Says(text) {
		t.Fatalf("want %d and %q, got %d:\n%s", status, text, p.Status, p.Text)
	}
}

// everythingKept returns all that the gateway has logged and stored.
func (g *gateway) everythingKept() string {
	all := []byte(g.output.String())
	_ = filepath.WalkDir(g.dataPath(""), func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			body, _ := os.ReadFile(path)
			all = append(all, body...)
		}
		return nil
	})
	return string(all)
}
