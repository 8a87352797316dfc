package egress

import "net/netip"

// Class is the kind of network that an address belongs to.
type Class string

// The classes. An address in any but Public is reached only if it is listed.
const (
	Public    Class = "public"
	Private   Class = "private"
	Loopback  Class = "loopback"
	LinkLocal Class = "link-local"
	Metadata  Class = "cloud metadata"
	Shared    Class = "carrier-grade NAT"
	Reserved  Class = "reserved"
)

// blocks has the narrower of two overlapping blocks first.
var blocks = []struct {
	netip.Prefix
	class Class
}{
	{netip.MustParsePrefix("169.254.169.254/32"), Metadata},
	{netip.MustParsePrefix("169.254.170.2/32"), Metadata},   // Amazon ECS
	{netip.MustParsePrefix("169.254.170.23/32"), Metadata},  // Amazon EKS
	{netip.MustParsePrefix("100.100.100.200/32"), Metadata}, // Alibaba
	{netip.MustParsePrefix("168.63.129.16/32"), Metadata},   // Azure, in public space
	{netip.MustParsePrefix("fd00:ec2::254/128"), Metadata},
	{netip.MustParsePrefix("fd00:ec2::23/128"), Metadata},
	{netip.MustParsePrefix("fd20:ce::254/128"), Metadata}, // Google
	{netip.MustParsePrefix("127.0.0.0/8"), Loopback},
	{netip.MustParsePrefix("::1/128"), Loopback},
	{netip.MustParsePrefix("10.0.0.0/8"), Private},
	{netip.MustParsePrefix("172.16.0.0/12"), Private},
	{netip.MustParsePrefix("192.168.0.0/16"), Private},
	{netip.MustParsePrefix("fc00::/7"), Private},
	{netip.MustParsePrefix("64:ff9b:1::/48"), Private}, // a site's own NAT64
	{netip.MustParsePrefix("169.254.0.0/16"), LinkLocal},
	{netip.MustParsePrefix("fe80::/10"), LinkLocal},
	{netip.MustParsePrefix("100.64.0.0/10"), Shared},
	{netip.MustParsePrefix("0.0.0.0/8"), Reserved},
	{netip.MustParsePrefix("192.0.0.0/24"), Reserved},
	{netip.MustParsePrefix("192.0.2.0/24"), Reserved},
	{netip.MustParsePrefix("192.88.99.0/24"), Reserved},
	{netip.MustParsePrefix("198.18.0.0/15"), Reserved},
	{netip.MustParsePrefix("198.51.100.0/24"), Reserved},
	{netip.MustParsePrefix("203.0.113.0/24"), Reserved},
	{netip.MustParsePrefix("224.0.0.0/3"), Reserved},
	{netip.MustParsePrefix("2001::/23"), Reserved}, // Teredo among others
	{netip.MustParsePrefix("2001:db8::/32"), Reserved},
	{netip.MustParsePrefix("3fff::/20"), Reserved},
}

var (
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour     = netip.MustParsePrefix("2002::/16")
	globalUnicast = netip.MustParsePrefix("2000::/3")
)

// Classify returns the class of addr, or of the IPv4 address that it carries.
func Classify(addr netip.Addr) Class {
	class, _ := classify(addr)
	return class
}

// classify also returns the prefix length of the block that decided.
func classify(addr netip.Addr) (class Class, bits int) {
	addr = addr.Unmap().WithZone("")
	for _, b := range blocks {
		if b.Contains(addr) {
			return b.class, b.Bits()
		}
	}
	var offset int
	switch {
	case nat64.Contains(addr):
		offset = nat64.Bits()
	case sixToFour.Contains(addr):
		offset = sixToFour.Bits()
	case addr.Is4() || globalUnicast.Contains(addr):
		return Public, 0
	default:
		return Reserved, 8
	}
	if class, bits = classify(netip.AddrFrom4([4]byte(addr.AsSlice()[offset/8:]))); class != Public {
		bits += offset
	}
	return class, bits
}
