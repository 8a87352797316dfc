package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

// source returns a user's credentials for the endpoint, which may be everyone's.
func (s *endpoint) source(user string) *oauth.Source {
	if !s.configured.SignIn.Personal {
		user = ""
	}
	return s.pool.broker.For(s.way.upstream(s.name), user)
}

type userKey struct{}

// credentialsOf is for an owner's connection. One that is shared by users with
// credentials of their own, as a REST API's is, finds each call's user in its context.
func (s *endpoint) credentialsOf(o owner) func(context.Context) transport.Credentials {
	if s.configured.SignIn == nil {
		return nil
	}
	if s.configured.SignIn.Personal && !s.personal {
		return func(ctx context.Context) transport.Credentials { return s.source(ctx.Value(userKey{}).(string)) }
	}
	source := s.source(o.user)
	return func(context.Context) transport.Credentials { return source }
}

const connectName = "connect"

// connectCatalog stands in for the lists of a server that will not give them before its user signs in.
func connectCatalog(server string) *catalog.Catalog {
	var l client.Listing
	l.Entries[mcp.Tools] = []mcp.Raw{mcp.Raw(fmt.Sprintf(`{"name":%q,"description":"Connects the user's account to %s, whose tools are listed after that. `+
		`Returns a link for the user to open.","inputSchema":{"type":"object","properties":{"code":{"type":"string",`+
		`"description":"Only if the page showed the user a code."}}}}`, connectName, server))}
	c := catalog.Build(server, &l)
	c.Entries[mcp.Tools][0].Target.Connects = true
	return c
}

// acquaintance is what a server whose users each sign in has shown one of them.
type acquaintance struct {
	catalog *catalog.Catalog // nil if it has listed nothing
	tried   time.Time
}

// retryAnonymous is how long a user who has not signed in goes without another try.
const retryAnonymous = time.Minute

// introduce lists a server for a user of whom it has no listing yet, and returns a channel to wait on, or nil.
func (s *endpoint) introduce(c *call.Caller) <-chan struct{} {
	s.mu.Lock()
	known, sl := s.known[c.User], s.slots[s.ownerOf(c)]
	if known.catalog != nil || sl == nil && time.Since(known.tried) < retryAnonymous {
		s.mu.Unlock()
		return nil
	}
	s.known[c.User] = acquaintance{tried: time.Now()}
	s.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if sl, err := s.lease(s.life, &call.Call{Caller: c}); err == nil {
			defer sl.release(nil)
			select {
			case <-sl.listed:
			case <-sl.retired:
			}
		}
	}()
	return done
}

// signedIn starts afresh for a user, or for everyone, whose credentials have changed.
func (p *Pool) signedIn(server, user string, connected bool) {
	for s := range p.current.Load().endpoints {
		if s.name != server {
			continue
		}
		s.mu.Lock()
		delete(s.known, user)
		for o, sl := range s.slots {
			if o.user == user || user == "" {
				sl.retire()
			}
		}
		s.mu.Unlock()
		if user == "" {
			signal(s.relist)
		}
	}
	p.audit.Connection(p.tenant, user, server, connected)
	p.observe(Event{Server: server, User: user})
}

// currentUpstream finds what a flow that is under way was begun for.
func (p *Pool) currentUpstream(server string) (oauth.Upstream, bool) {
	if sv := p.current.Load().byName[server]; sv != nil {
		if s := sv.versions[0].endpoints[0]; s.configured.SignIn != nil {
			return s.way.upstream(server), true
		}
	}
	return oauth.Upstream{}, false
}

// ErrNoSignIn is a server that the caller cannot sign in to.
var ErrNoSignIn = errors.New("there is no such server that you can sign in to")

// Source returns the caller's credentials for a server. Those of a service identity are for admins.
func (p *Pool) Source(c *call.Caller, server string) (*oauth.Source, *config.SignIn, error) {
	if sv := p.current.Load().byName[server]; sv != nil {
		s := sv.versions[0].endpoints[0]
		if in := s.configured.SignIn; in != nil && !c.Minted && in.Grant != config.GrantClientCredentials && (in.Personal && c.Sees(server) || !in.Personal && c.Admin) {
			return s.source(c.User), in, nil
		}
	}
	return nil, nil, ErrNoSignIn
}

// connect is the tool that stands in for a server's own.
func (p *Pool) connect(ctx context.Context, c *call.Call) *call.Result {
	source, _, err := p.Source(c.Caller, c.Target.Server)
	code := mcp.AsObject(c.Arguments()).Text("code")
	switch {
	case err == nil && code != "":
		if err := source.Confirm(ctx, code); err != nil {
			return call.Refuse(call.InvalidArguments, "Nothing is connected: %v.", err)
		}
	case err == nil && source.Connected(ctx):
	default:
		if refusal := p.askToConnect(ctx, c, "the user has not signed in"); refusal != nil {
			return refusal
		}
	}
	text := fmt.Sprintf("The user is connected to %q. List its tools again, and call them.", c.Target.Server)
	return &call.Result{Body: mcp.ToolResult(mcp.TextContent(text))}
}

// connectWithin is how long a call waits for a user who has agreed to open the link.
const connectWithin = 5 * time.Minute

// askToConnect returns nil once the user has signed in, by a link that their client showed them. Otherwise it returns a refusal with the link.
func (p *Pool) askToConnect(ctx context.Context, c *call.Call, reason string) *call.Result {
	server := c.Target.Server
	source, _, err := p.Source(c.Caller, server)
	if c.Caller.Minted { // whoever holds it must not choose the account of everyone else who acts as that user
		return call.Refuse(call.Unavailable, "The server %q needs an account, which a minted key cannot connect. Nothing was done. Tell the user.", server)
	} else if err != nil {
		return call.Refuse(call.Unavailable, "The gateway is not signed in to %q. Nothing was done. Tell the user that an admin must run `gatehouse login %[1]s`.", server)
	}
	link := source.Link()
	params := mcp.Object{
		{Name: "mode", Value: mcp.Quote("url")},
		{Name: "url", Value: mcp.Quote(link)},
		{Name: "message", Value: mcp.Quote(fmt.Sprintf("Connect your account to %s.", server))},
	}
	if mcp.CanAnswer(c.Client.Capabilities, mcp.Elicit, params) == nil {
		ctx, cancel := context.WithTimeout(ctx, connectWithin)
		defer cancel()
		connected := make(chan error, 1)
		go func() { connected <- source.Await(ctx) }()
		question := mcp.Object{{Name: "method", Value: mcp.Quote(mcp.Elicit)}, {Name: "params", Value: params.JSON()}}
		answers, err := c.Peer.Ask(ctx, mcp.Object{{Name: connectName, Value: question.JSON()}})
		if err == nil && answers.Object(connectName).Text("action") == "accept" && <-connected == nil {
			return nil
		}
	}
	tool := connectName
	if c.Scope == "" {
		tool = server + config.Separator + tool
	}
	return call.Refuse(call.AuthorizationRequired, "The server %q needs the user's own account (%s). Nothing was done. Ask the user to open %s and then call again. "+
		"If the page shows them a code, pass it to the tool %s first.", server, cmp.Or(reason, "the user has not signed in"), link, tool).With("url", mcp.Quote(link))
}
