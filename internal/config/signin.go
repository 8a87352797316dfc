package config

import (
	"cmp"
	"encoding/pem"
	"strings"

	"golang.org/x/net/http/httpguts"

	"gatehouse/internal/egress"
)

// SignIn is how the gateway gets credentials for a remote server: by OAuth, or
// as a key that each user hands in.
type SignIn struct {
	// Personal means that each user has credentials of their own. Otherwise there is one service identity.
	Personal bool

	// KeyHeader is set for personal API keys, and then nothing below KeyHint is.
	KeyHeader string
	KeyPrefix string
	KeyHint   string // tells users where to get a key

	Grant        string // GrantCode or GrantClientCredentials
	Issuer       string // if set, no other is accepted from discovery
	ClientID     string // a client that was registered beforehand, or the URL of a client metadata document
	ClientSecret string
	PrivateKey   string // PEM, for private_key_jwt
	Scopes       []string
	Network      []string // what discovery may lead to, beside public addresses, the server and Issuer
}

// The OAuth grants.
const (
	GrantCode              = "authorization_code"
	GrantClientCredentials = "client_credentials"
)

func decodeSignIn(server *body) (s *SignIn) {
	server.block("oauth", func(b *body) {
		s = &SignIn{Issuer: b.url("issuer"), Grant: cmp.Or(b.choice("grant", GrantCode, GrantClientCredentials), GrantCode)}
		per := b.choice("per", PerUser, "service")
		if s.Personal = per != "service" && s.Grant == GrantCode; per == PerUser && !s.Personal {
			b.invalid("per", "Client credentials are one identity for everyone.")
		}
		b.get("client_id", &s.ClientID)
		b.get("client_secret", &s.ClientSecret)
		if b.get("private_key", &s.PrivateKey) && !strings.HasPrefix(s.PrivateKey, unknownSecret) {
			if block, _ := pem.Decode([]byte(s.PrivateKey)); block == nil {
				b.invalid("private_key", "It must be a private key in PEM.")
			}
		}
		proves := b.has("client_secret") || b.has("private_key")
		if proves && s.ClientID == "" || s.Grant == GrantClientCredentials && !proves {
			b.fail(b.at, "Invalid oauth", "A client_secret or a private_key goes with a client_id, and client credentials need them.")
		}
		b.get("scopes", &s.Scopes)
		if b.operatorOnly("network") {
			s.Network = b.reach("network")
		}
	})
	server.block("personal_key", func(b *body) {
		if s != nil {
			b.fail(b.at, "Invalid server", "Give it either oauth or personal_key.")
		}
		s = &SignIn{Personal: true, KeyHeader: "Authorization"}
		if b.get("header", &s.KeyHeader); strings.EqualFold(s.KeyHeader, "Authorization") {
			s.KeyPrefix = "Bearer "
		}
		b.get("prefix", &s.KeyPrefix)
		b.get("hint", &s.KeyHint)
		if !httpguts.ValidHeaderFieldName(s.KeyHeader) || !httpguts.ValidHeaderFieldValue(s.KeyPrefix) || isOwnHeader(s.KeyHeader) {
			b.fail(b.at, "Invalid personal_key", "Its header and prefix do not make a header that a server can be sent.")
		}
	})
	return s
}

// reach reads a list of places that the gateway itself may connect to.
func (b *body) reach(name string) (entries []string) {
	b.get(name, &entries)
	if _, err := egress.NewGuard(entries); err != nil {
		b.invalid(name, "%s.", err)
	}
	return entries
}
