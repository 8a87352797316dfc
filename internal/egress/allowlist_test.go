package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func allow(entries ...string) Allowlist { return must(ParseAllowlist(entries)) }

func TestEntriesAllowWhatTheySayAndNoMore(t *testing.T) {
	for entry, c := range map[string]struct{ yes, no string }{
		"Example.COM.:443":     {"example.com:443 EXAMPLE.com.:443", "example.com:80 a.example.com:443 example.com.evil.test:443"},
		"*.example.com:443":    {"a.example.com:443 a.b.example.com:443", "example.com:443 badexample.com:443"},
		"db:8000-8010":         {"db:8000 db:8010", "db:7999 db:8011"},
		"10.1.0.0/16:5432":     {"10.1.2.3:5432 [::ffff:10.1.2.3]:5432", "10.2.0.1:5432 [64:ff9b::a01:203]:5432"},
		"[fd00::/8]:80":        {"[fd12::1]:80", "[fd00:ec2::254]:80 [fc00::1]:80"},
		"localhost:5432":       {"localhost:5432 127.0.0.1:5432 [::1]:5432", "127.0.0.2:5432 localhost:22 0.0.0.0:5432"},
		"public":               {"a.test:80 a.test:443 9.9.9.9:443", "a.test:22 10.0.0.1:443 localhost:80 169.254.169.254:80"},
		"public:22":            {"a.test:22", "a.test:443"},
		"0.0.0.0/0:80":         {"9.9.9.9:80", "127.0.0.1:80 10.0.0.1:80 a.test:80"},
		"169.254.0.0/16:80":    {"169.254.1.1:80", "169.254.169.254:80"},
		"169.254.169.254:80":   {"169.254.169.254:80", "169.254.169.253:80"},
		"[::ffff:10.0.0.1]:80": {"10.0.0.1:80", "10.0.0.2:80"},
	} {
		for want, places := range map[bool]string{true: c.yes, false: c.no} {
			for place := range strings.FieldsSeq(places) {
				if to, ok := parseTarget(place); !ok || allow(entry).allows(to) != want {
					t.Errorf("%s allows %s: want %v", entry, place, want)
				}
			}
		}
	}
}

func TestABadEntrySaysHowToWriteIt(t *testing.T) {
	for entry, want := range map[string]string{
		"example.com": `"example.com:443"`, "https://example.com": "not a URL", "*:443": `"public"`, "*": `"public"`,
		"2001:db8::1": "brackets", "a.test:0": "1 to 65535", "a.test:9-8": "range", "a.test:*": "range", "a.test:65536": "1 to 65535",
		"a.*.test:1": "*.example.com", "127.1:80": "192.0.2.1", "0x7f000001:80": "192.0.2.1", "bücher.test:80": "xn--",
		"\u212a.test:80": "xn--", "a\x00.test:80": "example.com", ":80": "example.com", "[fe80::1%eth0]:80": "example.com",
		"10.0.0.1/8:80": "10.0.0.0/8", "0.0.0.0:80": "localhost:PORT", "a.test:1-65535": "1024 different ports",
	} {
		if _, err := ParseAllowlist([]string{entry}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), fmt.Sprintf("%q", entry)) {
			t.Errorf("%q: got %v, want %s", entry, err, want)
		}
	}
}

func TestAllowsHostNeedsAllOfAWildcard(t *testing.T) {
	a := allow("*.example.com:443", "one.test:1")
	for host, want := range map[string]bool{
		"A.example.com": true, "*.example.com": true, "*.a.example.com": true, "one.test": true,
		"*.com": false, "*.one.test": false, "example.com": false, "localhost": false, "": false,
	} {
		if a.AllowsHost(host) != want {
			t.Errorf("%q: want %v", host, want)
		}
	}
}

func TestClassify(t *testing.T) {
	for class, addrs := range map[Class]string{
		Public:    "9.9.9.9 28.1.0.1 172.32.0.1 100.128.0.1 2620:fe::fe ::ffff:9.9.9.9 64:ff9b::909:909 2002:909:909::1",
		Private:   "10.0.0.1 172.31.255.255 192.168.0.1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:1::1 64:ff9b:1::1",
		Loopback:  "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
		LinkLocal: "169.254.0.1 fe80::1 fe80::1%eth0",
		Metadata:  "169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254 64:ff9b::a9fe:a9fe",
		Shared:    "100.64.0.1",
		Reserved:  "0.0.0.0 :: 255.255.255.255 224.0.0.1 198.18.0.1 ff02::1 fec0::1 ::7f00:1 ::ffff:0:7f00:1 2001::1 2001:db8::1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := Classify(netip.MustParseAddr(addr)); got != class {
				t.Errorf("%s is %s, want %s", addr, got, class)
			}
		}
	}
}

func TestOnlyPublicOrListedAddressesPassTheCheck(t *testing.T) {
	for _, c := range []struct{ entries, found, want string }{
		{"a.test:80", "9.9.9.9 10.0.0.1", "[9.9.9.9]"},
		{"a.test:80 10.0.0.0/8:80", "::ffff:10.0.0.1", "[10.0.0.1]"},
		{"a.test:80", "9.9.9.9 9.9.9.8 2620:fe::fe", "[9.9.9.9 2620:fe::fe 9.9.9.8]"},
		{"a.test:80 10.0.0.1:81", "10.0.0.1", `network = ["a.test:80", "10.0.0.1:80"]`},
		{"public", "169.254.169.254", `network = ["a.test:80", "169.254.169.254:80"]`},
		{"public", "9.9.9.1", `network = ["a.test:80", "9.9.9.1:80"]`},
		{"a.test:80", "9.9.9.1", "[9.9.9.1]"},
		{"public", "::1", `network = ["a.test:80", "localhost:80"]`},
	} {
		d := Dialer{Allow: allow(strings.Fields(c.entries)...), Lookup: func(context.Context, string) (found []netip.Addr, _ error) {
			for addr := range strings.FieldsSeq(c.found) {
				found = append(found, netip.MustParseAddr(addr))
			}
			return found, nil
		}}
		d.own = func(addr netip.Addr) bool { return addr.String() == "9.9.9.1" }
		passed, err := d.check(t.Context(), target{name: "a.test", port: 80})
		got := fmt.Sprint(passed)
		if denial, ok := errors.AsType[Denial](err); ok {
			got = denial.Fix
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestStandInsAreBoundedAndAvoidListedAddresses(t *testing.T) {
	d := newDirectory(allow("28.0.0.0/8:80"))
	kept, dropped := d.standIn("kept.test"), d.standIn("dropped.test")
	if kept.As4()[0] == 28 || Classify(kept) != Public {
		t.Errorf("the stand-in is %s", kept)
	}
	for i := range maxNames {
		d.standIn(fmt.Sprintf("n%d.test", i))
		d.standIn("kept.test")
	}
	to, _ := d.target(netip.AddrPortFrom(kept, 80))
	if _, ok := d.target(netip.AddrPortFrom(dropped, 80)); ok || to.name != "kept.test" || len(d.byAddr) != maxNames {
		t.Errorf("dropped is known: %v; kept is %v; %d names", ok, to, len(d.byAddr))
	}
}
