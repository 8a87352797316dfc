// Package oauth gets and keeps the credentials that remote servers ask for:
// OAuth tokens, and personal API keys.
//
// An [Office] serves the pages on which people connect. It hands each tenant a
// [Broker], which hands out a [Source] for one user of one server. The
// server's transport asks the Source for a header before each request, and
// tells it of each refusal.
package oauth

import (
	"context"
	"errors"
	"net/http"

	"gatehouse/internal/config"
)

// Vault keeps named values, sealed at rest and private to one tenant.
type Vault interface {
	// Get returns nil and no error if there is no such value.
	Get(ctx context.Context, name string) ([]byte, error)
	Put(ctx context.Context, name string, value []byte) error
	Delete(ctx context.Context, name string) error
}

// Upstream is one server that needs credentials.
type Upstream struct {
	Name, URL string
	SignIn    config.SignIn

	// Client makes every request of this package. It must dial through egress,
	// follow no redirects, and have a timeout.
	Client *http.Client
}

func (up Upstream) takesKey() bool { return up.SignIn.KeyHeader != "" }

// unattended reports whether tokens are had without a person.
func (up Upstream) unattended() bool { return up.SignIn.Grant == config.GrantClientCredentials }

// Hooks tie a Broker to the rest of the gateway. Any of them may be nil.
type Hooks struct {
	// Changed says that someone connected or was signed out. The user is empty
	// for a service identity. No lock is held, so it may use the Source.
	Changed func(server, user string, connected bool)

	// Holding is given tokens and keys before they are first sent, for masking.
	// It must not call back into this package.
	Holding func(values ...string)

	// Current returns a server's settings now, so that a flow begun before a
	// reload cannot finish against another origin.
	Current func(server string) (Upstream, bool)
}

// ConnectError means that a person must connect, or connect again.
type ConnectError struct{ Reason string }

func (e *ConnectError) Error() string { return e.Reason }

var (
	// ErrNotAboutAuth means that other credentials would not change a refusal.
	ErrNotAboutAuth = errors.New("the refusal is not about credentials")

	// ErrWrongCode means that no connection waits for the code given to Confirm.
	ErrWrongCode = errors.New("the code is wrong or has expired")

	// ErrBadKey means that what was given to SetKey cannot be used.
	ErrBadKey = errors.New("a key must be one line of 8 to 8192 printable ASCII characters")

	// ErrTakesNoKey means that SetKey was called for a server that uses OAuth.
	ErrTakesNoKey = errors.New("the server uses OAuth, and takes no personal key")

	errRepointed = errors.New("the server's settings changed meanwhile, so ask for a new link")
)
