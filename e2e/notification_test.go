package e2e

import (
	"strings"
	"testing"

	"gatehouse/e2e/fake"
)

const (
	toolsChanged = "notifications/tools/list_changed"
	updated      = "notifications/resources/updated"
)

// onlyMarker lets Eve use just the server "marker". What she hears from it
// shows that nothing came before.
var onlyMarker = strings.Replace(everyone, `user "eve" {`, `
role "marker" {
  allow "marker__*" {}
  resources "marker" {}
}
user "eve" {
  roles = ["marker"]`, 1)

func (c *client) expectNothingBeforeMarker(n *news) {
	c.t.Helper()
	c.call("marker__touch", `{"uri":"fake://marker/doc"}`)
	equal(c.t, "the first news", n.expect(updated).Get("params.uri").String(), "fake://marker/doc")
}

func TestChangesReachOnlyThoseWhoMaySeeThem(t *testing.T) {
	t.Parallel()
	g := serve(t, onlyMarker, allUpstreams(t, fake.Options{}, unpinned), local("marker", fake.Options{}, unpinned))
	g.pairings(func(t *testing.T, e era, server string) {
		ana, eve, doc := g.client(t, e, "ana"), g.client(t, e, "eve"), "fake://"+server+"/doc"
		anas, eves := ana.watch(doc), eve.watch(doc, "fake://marker/doc")

		// The server may not be listening for a moment after it is first used.
		eventually(t, "an update", func() bool {
			ana.call(server+"__touch", `{"uri":"`+doc+`"}`)
			return len(anas.messages) > 0
		})
		m := anas.expect(updated)
		equal(t, "uri", m.Get("params.uri").String(), doc)
		equal(t, "has a subscription id", m.Get(`params._meta.io\.modelcontextprotocol/subscriptionId`).Exists(), e == modern)

		fresh := g.client(t, e, "ana").watch()
		ana.call(server+"__grow", `{"name":"new_`+string(e)+`"}`)
		fresh.expect(toolsChanged)
		contains(t, ana.tools(), server+"__new_"+string(e))
		equal(t, "the new tool", ana.call(server+"__new_"+string(e), "").text(), "echo")

		eve.expectNothingBeforeMarker(eves)
	})
}

func TestWhatAServerListsForOneUserStaysTheirs(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}, unpinned), local("marker", fake.Options{}, unpinned))
	ana, bob := g.client(t, modern, "ana"), g.client(t, modern, "bob")
	anas, bobs := ana.watch(), bob.watch("fake://marker/doc")
	ana.call("s__grow", `{"name":"anas_secret"}`)
	anas.expect(toolsChanged)
	lacks(t, bob.tools(), "anas_secret")
	equal(t, "Bob's call", bob.call("s__anas_secret", "").code(), -32602)
	bob.expectNothingBeforeMarker(bobs)
}

func TestASubscriptionOutlivesItsServersProcess(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	c := g.client(t, legacy, "ana")
	n := c.watch("fake://s/doc")
	c.call("s__drop", "")
	n.expect(updated) // for what may have been missed
	c.call("s__touch", `{"uri":"fake://s/doc"}`)
	n.expect(updated)
	c.do("resources/unsubscribe", `"uri":"fake://s/doc"`)
	eventually(t, "the server is told", func() bool { return c.call("s__count", `{"of":"resources/unsubscribe"}`).text() == "1" })
}

func TestAResourceIsReadFromTheServerThatOwnsIt(t *testing.T) {
	t.Parallel()
	app := `{"name":"show","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://unlisted/b"}}}`
	g := serve(t, everyone, local("a", fake.Options{}), local("b", fake.Options{Modern: true, Extra: []string{app}}))
	ana, bob := g.client(t, modern, "ana"), g.client(t, legacy, "bob")
	read := func(c *client, uri string) string {
		return c.do("resources/read", `"uri":`+quote(uri)).Get("result.contents.0.text").String()
	}
	name := func(server, uri string) {
		ana.call(server+"__raw", `{"members":`+quote(`"content":[{"type":"resource_link","name":"n","uri":"`+uri+`"}]`)+`}`)
	}
	equal(t, "an app that a tool names", read(ana, "ui://unlisted/b"), "from b")
	equal(t, "before it is named", read(ana, "made://up/1"), "")
	for _, server := range []string{"b", "a"} {
		name(server, "made://up/1")
		name(server, "ui://both/app")
		equal(t, "named by a result", read(ana, "made://up/1"), "from "+server)
		equal(t, "listed by both", read(ana, "ui://both/app"), "from "+server)
	}
	equal(t, "for another user", read(bob, "made://up/1"), "")
	name("b", "fake://a/doc")
	equal(t, "named by one, listed by the other", read(ana, "fake://a/doc"), "from a")
	equal(t, "times listed", strings.Count(ana.do("resources/list", "").Raw, "ui://both/app"), 1)
}

func TestASubscriptionEndsWithItsUser(t *testing.T) {
	t.Parallel()
	server := local("s", fake.Options{}, `idle = "1s"`)
	g := serve(t, everyone, server)
	c := g.client(t, legacy, "ana")
	equal(t, "subscribed", c.do("resources/subscribe", `"uri":"fake://s/doc"`).Get("result").Raw, "{}")
	pid := c.pid("s__pid")
	g.reload(server)
	eventually(t, "her process idles out", func() bool { return !alive(pid) })
}
