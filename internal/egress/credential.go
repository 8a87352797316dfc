package egress

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Credential is a secret that a sandbox can use but not read. The sandbox holds
// a placeholder, and the Gate puts Value in its place in one header of HTTPS
// requests to Hosts.
type Credential struct {
	Name   string // the environment variable that holds the placeholder
	Value  string
	Hosts  []string // names or *.wildcards
	Header string   // Authorization if empty
}

// secret is a checked Credential in canonical form.
type secret struct {
	Credential
	placeholder string
}

func newSecret(c Credential, allow Allowlist) (secret, error) {
	c.Header = http.CanonicalHeaderKey(cmp.Or(c.Header, "Authorization"))
	c.Hosts = slices.Clone(c.Hosts)
	switch {
	case c.Name == "" || strings.ContainsAny(c.Name, "=\x00"):
		return secret{}, errors.New("name it after the environment variable that the server reads")
	case c.Value == "":
		return secret{}, errors.New("its value is empty")
	case !httpguts.ValidHeaderFieldValue(c.Value) || c.Value != strings.TrimSpace(c.Value):
		return secret{}, errors.New("its value has a line break, a control character or space at one end, which no header can carry")
	case !httpguts.ValidHeaderFieldName(c.Header) || c.Header == "Host" || slices.Contains(hopByHop, c.Header):
		return secret{}, fmt.Errorf("%q cannot be its header", c.Header)
	case len(c.Hosts) == 0:
		return secret{}, errors.New("list the hosts that it may be sent to")
	}
	for i, host := range c.Hosts {
		var ok bool
		if c.Hosts[i], ok = canonicalPattern(host); !ok {
			return secret{}, fmt.Errorf("write the host %q as a name or *.name, with no port", host)
		}
		if !allow.AllowsHost(host) {
			return secret{}, fmt.Errorf("add %q to the sandbox's network list", host+":443")
		}
	}
	return secret{c, "gatehouse_" + rand.Text()}, nil
}

func (s secret) covers(name string) bool {
	return slices.ContainsFunc(s.Hosts, func(pattern string) bool { return matches(pattern, name) })
}

// insert replaces the placeholder in the secret's header, also where it is
// part of a Basic user name or password.
func (s secret) insert(header http.Header) {
	for i, value := range header[s.Header] {
		scheme, encoded, _ := strings.Cut(value, " ")
		pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		if strings.EqualFold(scheme, "Basic") && err == nil && strings.Contains(string(pair), s.placeholder) {
			filled := strings.Replace(string(pair), s.placeholder, s.Value, 1)
			header[s.Header][i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(filled))
		} else {
			header[s.Header][i] = strings.Replace(value, s.placeholder, s.Value, 1)
		}
	}
}
