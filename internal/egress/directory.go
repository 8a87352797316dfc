package egress

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
)

// maxNames bounds a directory. The name that was asked for longest ago gives way.
const maxNames = 4096

// standInOctets begin networks that the US Department of Defense holds and does
// not serve the public from. No registry marks them special, so a server's own
// SSRF check passes them, and yet no program has cause to dial them. No packet
// for a stand-in leaves the sandbox.
var standInOctets = []byte{28, 29, 22, 21}

// directory gives each name a stand-in address from one /16.
type directory struct {
	block netip.Prefix

	mu     sync.Mutex
	clock  uint64
	last   uint16
	byName map[string]*listing
	byAddr map[netip.Addr]*listing
}

type listing struct {
	name  string
	addr  netip.Addr
	asked uint64
}

// newDirectory picks a block that no listed address lies in, if there is one.
func newDirectory(allow Allowlist) *directory {
	d := &directory{byName: map[string]*listing{}, byAddr: map[netip.Addr]*listing{}}
	start := rand.N(256)
	for i := range len(standInOctets) * 256 {
		d.block = netip.PrefixFrom(netip.AddrFrom4([4]byte{standInOctets[i/256], byte(start + i)}), 16)
		if !slices.ContainsFunc(allow.rules, func(r rule) bool { return r.prefix.Overlaps(d.block) }) {
			break
		}
	}
	return d
}

func (d *directory) standIn(name string) netip.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.byName[name]
	if l == nil {
		if len(d.byName) >= maxNames {
			d.evict()
		}
		l = &listing{name: name, addr: d.unused()}
		d.byName[name], d.byAddr[l.addr] = l, l
	}
	d.clock++
	l.asked = d.clock
	return l.addr
}

func (d *directory) evict() {
	var oldest *listing
	for _, l := range d.byName {
		if oldest == nil || l.asked < oldest.asked {
			oldest = l
		}
	}
	delete(d.byName, oldest.name)
	delete(d.byAddr, oldest.addr)
}

// unused goes round the whole block, so that an address which a program may
// still have cached is not soon given to another name.
func (d *directory) unused() netip.Addr {
	for octets := d.block.Addr().As4(); ; {
		d.last++
		octets[2], octets[3] = byte(d.last>>8), byte(d.last)
		if addr := netip.AddrFrom4(octets); octets[3] != 0 && octets[3] != 255 && d.byAddr[addr] == nil {
			return addr
		}
	}
}

// target says what a program meant by dialling to. It is not ok for a stand-in
// that belongs to no name, which must never be dialled as if it were real.
func (d *directory) target(to netip.AddrPort) (t target, ok bool) {
	addr := to.Addr().Unmap()
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.byAddr[addr]; l != nil {
		return target{name: l.name, port: to.Port()}, true
	}
	return literalTarget(addr, to.Port()), !d.block.Contains(addr)
}
