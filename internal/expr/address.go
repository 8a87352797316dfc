package expr

import (
	"errors"
	"net/mail"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// These functions read what a server will read again with a parser of its own.
// Whatever two parsers could take differently is an error, not a guess, so that
// a rule refuses it whether it tests for a match or against one.

var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z0-9_-]+$`)

// numeric matches a last label that makes some resolvers read the name as an address.
var numeric = regexp.MustCompile(`(^|\.)(0x[0-9a-f]*|[0-9]+)$`)

func canonicalHost(host string) (any, error) {
	if strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		return nil, errors.New("its host must be written in ASCII")
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		return ip.Unmap().String(), nil
	}
	if len(host) > 253 || !hostName.MatchString(host) || numeric.MatchString(host) {
		return nil, errors.New("its host is not a plain name or address")
	}
	return host, nil
}

func emailDomain(text string) (any, error) {
	errAddress := errors.New("it must be one plain email address")
	if len(text) > 1000 || strings.Count(text, "@") != 1 || strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, "=?") {
		return nil, errAddress
	}
	address, err := mail.ParseAddress(text)
	if err != nil {
		return nil, errAddress
	}
	// Mail servers route on % and !, and clients split on the others.
	local, domain, _ := strings.Cut(address.Address, "@")
	if strings.ContainsAny(local, `%!,; "`) || strings.ContainsAny(text, ";:(") {
		return nil, errAddress
	}
	return canonicalHost(domain)
}

func urlHost(text string) (any, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Host == "" {
		return nil, errors.New("it must be a whole URL, with a scheme and a host")
	}
	if u.User != nil || strings.Contains(text, `\`) {
		return nil, errors.New("it must have no user name and no backslash")
	}
	return canonicalHost(u.Hostname())
}

func inDomain(host, domain string) (any, error) {
	name, err := canonicalHost(host)
	if err != nil {
		return nil, err
	}
	parent, err := canonicalHost(domain)
	if err != nil {
		return nil, err
	}
	return strings.HasSuffix("."+name.(string), "."+parent.(string)), nil
}

func inCIDR(address, cidr string) (any, error) {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return nil, errors.New(`the range is not one such as "10.0.0.0/8"`)
	}
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return nil, errors.New("it is not an IP address")
	}
	return prefix.Contains(ip.Unmap().WithZone("")), nil
}

var encodedDotOrSlash = regexp.MustCompile(`(?i)%(25)*(2e|2f|5c|00)`)

// inside compares paths as text. It cannot see symbolic links.
func inside(name, folder string) (any, error) {
	for _, p := range []string{name, folder} {
		switch {
		case p == "" || strings.ContainsFunc(p, unicode.IsControl) || strings.Contains(p, `\`) || encodedDotOrSlash.MatchString(p):
			return nil, errors.New("a path must not be empty, or hold a backslash, a control character or an encoded dot or slash")
		case slices.ContainsFunc(strings.Split(p, "/"), func(part string) bool { return strings.TrimSpace(part) == ".." }):
			return nil, errors.New(`a path must not have ".." in it`)
		case p[0] == '~' || p[0] == '$' || p != strings.TrimSpace(p) || strings.Contains(strings.Split(p, "/")[0], ":"):
			return nil, errors.New("a path must be written out, with no ~, variable, scheme or space around it")
		case path.IsAbs(p) != path.IsAbs(folder) && path.IsAbs(folder):
			return nil, errors.New("the path must be absolute")
		case path.IsAbs(p) != path.IsAbs(folder):
			return nil, errors.New("the path must be relative")
		}
	}
	folder = strings.TrimSuffix(path.Clean(folder), "/")
	return folder == "." || strings.HasPrefix(path.Clean(name)+"/", folder+"/"), nil
}
