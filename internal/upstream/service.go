package upstream

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
)

// service is one server block under one config. Its endpoints and scores are
// handed on to the next config's, where their settings are the same.
type service struct {
	*config.Server
	pool     *Pool
	versions []*version // the stable one first
	logs     *logRing
	blocked  *blockLog
	rules    []config.Rule // the guards and denies that name it
}

// version is the endpoints that run one release.
type version struct {
	*config.Version
	service   *service
	id        string // SERVER, or SERVER@VERSION
	endpoints []*endpoint
	turn      atomic.Uint64
	score     *scorecard
}

// newService keeps whatever it can of old, which may be nil.
func (p *Pool) newService(cfg *config.Config, settings *config.Server, old *service) *service {
	sv := &service{Server: settings, pool: p, logs: &logRing{masks: p.masks}, blocked: new(blockLog), rules: restrictions(cfg, settings.Name)}
	before := map[string]*endpoint{}
	if old != nil {
		sv.logs = old.logs
		for s := range old.endpoints {
			before[s.key], before[s.version+" "+s.fingerprint] = s, s
		}
	}
	for _, settings := range settings.Versions {
		v := &version{Version: settings, service: sv, id: sv.Name, score: new(scorecard)}
		if v.Name != config.BaseVersion {
			v.id += "@" + v.Name
		}
		for i, connection := range settings.Endpoints {
			key, id := v.id, fingerprint(connection, cfg, sv.MissingSecret)
			if i > 0 {
				key += fmt.Sprint("#", i+1)
			}
			s := before[v.Name+" "+id]
			if s == nil || s.key != key {
				s = p.newEndpoint(sv, v, key, connection, id, cmp.Or(s, before[key]))
			} else if sv.blocked = old.blocked; i == 0 {
				v.score = old.version(v.Name).score
			}
			v.endpoints = append(v.endpoints, s)
		}
		sv.versions = append(sv.versions, v)
	}
	for s := range sv.endpoints {
		s.service.Store(sv)
		s.cover(s.listedFor(nil))
	}
	return sv
}

// endpoints yields those of every version.
func (sv *service) endpoints(yield func(*endpoint) bool) {
	for _, v := range sv.versions {
		for _, s := range v.endpoints {
			if !yield(s) {
				return
			}
		}
	}
}

func (sv *service) version(name string) *version {
	if i := slices.IndexFunc(sv.versions, func(v *version) bool { return v.Name == name }); i >= 0 {
		return sv.versions[i]
	}
	return nil
}

// position places a user, the same way on every node and after every restart.
func position(c *call.Caller, among string) uint64 {
	sum := sha256.Sum256([]byte(c.Tenant + "\x00" + c.User + "\x00" + among))
	return binary.BigEndian.Uint64(sum[:])
}

// versionFor returns the version that a user stays on.
func (sv *service) versionFor(c *call.Caller) *version {
	stable := sv.versions[0]
	if len(sv.versions) == 1 {
		return stable
	}
	if pinned := sv.version(c.Versions[sv.Name]); pinned != nil {
		return pinned
	}
	total := 0.0
	for _, v := range sv.versions {
		if total += v.Weight; !sv.Lent && slices.ContainsFunc(v.Roles, func(role string) bool { return slices.Contains(c.Roles, role) }) && v.serves() {
			return v
		}
	}
	// The canaries come first, so that raising a weight moves nobody back.
	point := float64(position(c, sv.Name)>>11) / (1 << 53) * total
	for _, v := range sv.versions[1:] {
		if point -= v.Weight; point < 0 && !v.serves() {
			break
		} else if point < 0 {
			return v
		}
	}
	return stable
}

// order returns the endpoints, best first: primaries before standbys, and any
// that is up before any that is down. Replicas that keep no state take turns,
// if asked to; otherwise each user keeps to one.
func (v *version) order(c *call.Caller, takeTurns bool) []*endpoint {
	if len(v.endpoints) == 1 {
		return v.endpoints
	}
	order := slices.Clone(v.endpoints)
	primaries := order[:v.Primaries]
	if takeTurns && !slices.ContainsFunc(primaries, func(s *endpoint) bool { return !s.down.Load() && !s.stateless.Load() }) {
		up := slices.DeleteFunc(slices.Clone(primaries), func(s *endpoint) bool { return s.down.Load() })
		if len(up) > 1 {
			i := slices.Index(primaries, up[v.turn.Add(1)%uint64(len(up))])
			primaries[0], primaries[i] = primaries[i], primaries[0]
		}
	} else if len(primaries) > 1 {
		who := *c
		if v.Endpoints[0].Share == config.ShareTenant {
			who.User = ""
		}
		slices.SortFunc(primaries, func(a, b *endpoint) int { return cmp.Compare(position(&who, a.url), position(&who, b.url)) })
	}
	var down []*endpoint
	order = slices.DeleteFunc(order, func(s *endpoint) bool {
		isDown := s.down.Load()
		if isDown {
			down = append(down, s)
		}
		return isDown
	})
	return append(order, down...)
}

// front returns the endpoint whose lists the caller sees, and those lists, which may be nil.
func (sv *service) front(c *call.Caller) (*endpoint, *catalog.Catalog) {
	order := sv.versionFor(c).order(c, false)
	best, listed := order[0], (*catalog.Catalog)(nil)
	for _, s := range order { // while replicas differ, one that is as it was pinned
		if cat := s.catalogFor(c); cat != nil && !cat.Departs {
			return s, cat
		} else if listed == nil && cat != nil {
			best, listed = s, cat
		}
	}
	return best, listed
}

func (sv *service) target(e *catalog.Entry, c *call.Caller) call.Target {
	t := e.Target
	t.Behavior = config.Behavior{Risk: config.RiskRead, Timeout: sv.Timeout, Labels: sv.Labels}
	if t.Kind == mcp.Tools {
		t.Behavior = sv.Behavior(t.Name, e.ReadOnly, e.Idempotent)
	}
	if t.Cache > 0 {
		s := sv.versionFor(c).endpoints[0]
		o := s.ownerOf(c)
		t.State = s.fingerprint + "\x00" + o.instance + "\x00" + o.workspace
	}
	return t
}
