package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
	"gatehouse/internal/upstream/transport"
)

// patience is how long server/discover goes unanswered before initialize is
// tried beside it. A server that is merely slow to start then answers both.
const patience = time.Second

var errProbeFatal = errors.New("the server ended when asked server/discover")

// Dial connects and finds the era that the server speaks.
func Dial(ctx context.Context, o Options) (*Conn, error) {
	c, err := dial(ctx, o)
	switch {
	case errors.Is(err, errProbeFatal):
		// Some legacy SDKs exit if the first request is not initialize.
		o.Log(err.Error() + "; starting it again for initialize")
		o.Protocol = config.ProtocolLegacy
		c, err = dial(ctx, o)
	case o.URL != "" && o.Transport == "" && transport.Misdirected(err):
		o.Transport = config.TransportSSE
		var sseErr error
		if c, sseErr = dial(ctx, o); sseErr == nil || !transport.Misdirected(sseErr) && ctx.Err() == nil {
			err = sseErr
		}
	}
	if err != nil {
		return nil, err
	}
	go c.watchLists()
	return c, nil
}

// Shortcut returns the settings that reach the same server without the
// attempts that failed this time.
func (c *Conn) Shortcut() config.Connection { return c.opts.Connection }

func dial(ctx context.Context, o Options) (*Conn, error) {
	c := &Conn{
		opts: o, asking: map[questionKey]context.CancelFunc{}, watches: map[string]*watch{}, watching: make(chan struct{}, 1),
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	opened := make(chan struct{}) // a server may speak before c.transport is set
	stray := func(m *mcp.Message) { <-opened; c.stray(m) }
	err := c.open(ctx, transport.Options{Limits: o.Limits, Log: o.Log, Mask: o.Mask, Stray: stray, Lost: c.end, Via: o.Via, Credentials: o.Credentials})
	close(opened)
	if err != nil {
		return nil, err
	}
	if err := c.handshake(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.Capabilities, _ = mcp.Mend(c.Capabilities, o.Limits.Depth) // what cannot be mended counts as not declared
	c.capabilities = mcp.AsObject(c.Capabilities)
	return c, nil
}

func (c *Conn) open(ctx context.Context, o transport.Options) (err error) {
	switch s := c.opts; {
	case s.Inner != nil:
		c.transport, err = s.Inner(o)
	case s.URL == "":
		c.transport, err = transport.StartStdio(ctx, s.Launch, o)
	case s.Transport == config.TransportSSE:
		c.transport, err = transport.DialSSE(ctx, s.URL, s.Headers, o)
	default:
		c.http, err = transport.NewHTTP(s.URL, s.Headers, o)
		c.transport = c.http
	}
	return err
}

type greeting struct {
	Info
	err error
}

func (c *Conn) handshake(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var probe chan greeting
	if c.opts.Protocol != config.ProtocolLegacy && c.opts.Transport != config.TransportSSE {
		probe = make(chan greeting, 1)
		go func() { probe <- c.discover(ctx) }()
		select {
		case g := <-probe:
			if g.err == nil {
				c.Info, c.modern = g.Info, true
				return nil
			}
			if _, needsPerson := errors.AsType[*oauth.ConnectError](g.err); needsPerson {
				return g.err
			}
			probe <- g
		case <-time.After(patience):
		}
	}
	g := c.initialize(ctx)
	if g.err == nil {
		c.Info = g.Info
		return c.transport.Send(ctx, &mcp.Message{Method: mcp.Initialized})
	}
	if probe == nil || ctx.Err() != nil {
		return g.err
	}
	if lost := c.Err(); lost != nil {
		return fmt.Errorf("%w: %w", errProbeFatal, lost)
	}
	select {
	case late := <-probe:
		if late.err == nil {
			c.Info, c.modern = late.Info, true
			return nil
		}
	case <-time.After(5 * patience):
	}
	return g.err
}

// greet makes a request of the handshake, which is never cancelled by notification.
func (c *Conn) greet(ctx context.Context, m *mcp.Message) (mcp.Object, error) {
	m.ID = c.newID()
	res, err := c.transport.RoundTrip(ctx, transport.Request{Message: m})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", m.Method, cmp.Or(context.Cause(ctx), err))
	case res.Error != nil && res.Error.Code == mcp.CodeUnsupportedVersion && listsModern(mcp.AsObject(res.Error.Data).Array("supported")):
		return nil, fmt.Errorf("%s: %w", m.Method, errWantsModern)
	case res.Error != nil:
		return nil, fmt.Errorf("%s: the server answered: %s", m.Method, c.opts.Mask(res.Error.Error()))
	}
	return res.Result, nil
}

// errWantsModern is a refusal of the version that names the modern one as supported, which calls for one more try.
var errWantsModern = errors.New("the server refused the protocol version, and asks for " + mcp.Modern)

func listsModern(versions []mcp.Raw) bool {
	return slices.ContainsFunc(versions, func(v mcp.Raw) bool { return mcp.Unquote(v) == mcp.Modern })
}

func (c *Conn) discover(ctx context.Context) greeting {
	ask := func() (mcp.Object, error) {
		return c.greet(ctx, &mcp.Message{Method: mcp.Discover, Meta: withEnvelope(nil, c.ownCapabilities().JSON())})
	}
	res, err := ask()
	if errors.Is(err, errWantsModern) {
		res, err = ask()
	}
	if err == nil && !listsModern(res.Array("supportedVersions")) {
		err = errors.New("the server does not support " + mcp.Modern)
	}
	return greeting{Info{mcp.Modern, res.Get("capabilities"), res.Object("_meta").Get(mcp.MetaServerInfo), res.Text("instructions")}, err}
}

func (c *Conn) initialize(ctx context.Context) greeting {
	res, err := c.greet(ctx, &mcp.Message{Method: mcp.Initialize, Params: mcp.Object{
		{Name: "protocolVersion", Value: mcp.Quote(mcp.LatestLegacy)},
		{Name: "capabilities", Value: c.legacyCapabilities().JSON()},
		{Name: "clientInfo", Value: mcp.Self},
	}})
	version := res.Text("protocolVersion")
	if err == nil && !mcp.IsLegacy(version) {
		err = fmt.Errorf("initialize: the server speaks protocol version %.40q, which Gatehouse does not", version)
	}
	return greeting{Info{version, res.Get("capabilities"), res.Get("serverInfo"), res.Text("instructions")}, err}
}

// ownCapabilities are those of the most capable client that may call, so that
// the server lists every tool that one could use.
func (c *Conn) ownCapabilities() mcp.Object {
	extensions := c.opts.Extensions.Without(mcp.ExtensionTasks)
	if !extensions.Has(mcp.ExtensionApps) {
		extensions = extensions.With(mcp.ExtensionApps, mcp.Raw(`{"mimeTypes":["text/html;profile=mcp-app"]}`))
	}
	return c.permitted(mcp.Object{
		{Name: "elicitation", Value: mcp.Raw(`{"form":{},"url":{}}`)},
		{Name: "sampling", Value: mcp.Raw(`{"tools":{}}`)},
		{Name: "roots", Value: emptyObject},
		{Name: "extensions", Value: extensions.JSON()},
	})
}

func (c *Conn) legacyCapabilities() mcp.Object {
	if c.http == nil && c.opts.Share == config.ShareTenant {
		// A question on a shared stream names no call, so it could reach no one.
		return c.ownCapabilities().Without("elicitation", "sampling", "roots")
	}
	return c.ownCapabilities()
}

// permitted takes out the capabilities that the config does not let the server use.
func (c *Conn) permitted(capabilities mcp.Object) mcp.Object {
	if !c.opts.Sampling {
		capabilities = capabilities.Without("sampling")
	}
	if !c.opts.Roots {
		capabilities = capabilities.Without("roots")
	}
	return capabilities
}
