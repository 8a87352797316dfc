package oauth

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// originOf returns the scheme, host and port of a URL in one spelling. What is
// not a URL is its own origin, and so equals no other.
func originOf(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return raw
	}
	usual := "80"
	if u.Scheme == "https" {
		usual = "443"
	}
	hostPort := net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), usual))
	return u.Scheme + "://" + strings.TrimSuffix(hostPort, ":"+usual)
}

// pathOf returns the path of a URL without a trailing slash.
func pathOf(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(u.EscapedPath(), "/")
}

// covers reports whether a resource identifier names the server or a parent of it.
func covers(resource, server string) bool {
	inner, outer := path.Clean("/"+pathOf(server))+"/", strings.TrimSuffix(path.Clean("/"+pathOf(resource)), "/")+"/"
	return originOf(resource) == originOf(server) && !strings.Contains(resource, "#") && strings.HasPrefix(inner, outer)
}

func loopback(raw string) bool {
	u, err := url.Parse(raw)
	if err != nil {
		return false
	}
	addr, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && addr.IsLoopback()
}

// secure reports whether a URL may be sent secrets, or a browser: it is https,
// or http on this machine. Whether it may be dialed is for egress to say.
func secure(raw string) bool {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.User != nil || u.Fragment != "" {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && loopback(raw)
}

// printable reports whether s is safe in a header.
func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
