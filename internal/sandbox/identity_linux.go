package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/layout"
)

type user struct{ uid, gid int }

// identity is who a sandbox is, to itself and to the host.
type identity struct {
	inside, host user
	// own is set if host is not the gateway's user.
	own bool
}

// Servers' uids come from a range that systemd's table of uids leaves unused,
// above those of containers and below where a signed 32-bit number overflows.
const firstUID, uids = 0x70000000, 0x0f000000

func identityFor(name string) (identity, error) {
	self, ordinary := user{os.Geteuid(), os.Getegid()}, user{1000, 1000}
	switch {
	case self.uid != 0:
		return identity{inside: self, host: self}, nil
	case !realRoot(): // root of a rootless container, who has few other uids or none
		return identity{inside: ordinary, host: self}, nil
	}
	var caps [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]) != nil || caps[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		return identity{}, &unavailable{
			errors.New("root cannot give a server a uid of its own without CAP_SYS_ADMIN"),
			"Run Gatehouse as an ordinary user. " + containerAdvice,
		}
	}
	sum := sha256.Sum256([]byte(name))
	id := firstUID + int(binary.BigEndian.Uint32(sum[:])%uids)
	return identity{inside: ordinary, host: user{id, id}, own: true}, nil
}

var realRoot = sync.OnceValue(func() bool {
	text, _ := os.ReadFile("/proc/self/uid_map")
	return strings.Join(strings.Fields(string(text)), " ") == "0 0 4294967295"
})

// openTrees opens each Bind for a sandbox with a uid of its own, which could
// not reach them itself. In all but the system's, the sandbox stands in for the
// owner: it has the owner's access, and what it writes belongs to the owner.
func (id identity) openTrees(mounts []layout.Mount) (trees []*os.File, err error) {
	for _, m := range mounts {
		if m.Kind != layout.Bind {
			continue
		}
		tree, stat, err := jail.OpenTree(m)
		if err == nil && m.Role != layout.System {
			err = id.standIn(tree, m, stat)
		}
		if trees = append(trees, tree); err != nil {
			jail.CloseAll(trees)
			return nil, err
		}
	}
	return trees, nil
}

func (id identity) standIn(tree *os.File, m layout.Mount, stat unix.Stat_t) error {
	if int(stat.Uid) == id.host.uid {
		return nil
	}
	mapping, err := mappingFor(user{int(stat.Uid), int(stat.Gid)}, id.host)
	if err != nil {
		return &unavailable{fmt.Errorf("make a user namespace: %w", err), namespaceAdvice()}
	}
	defer mapping.Close()
	err = unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(mapping.Fd())})
	switch {
	case err == nil:
		return nil
	// The file system cannot map owners, so the sandbox has what everyone has.
	case !m.Writable || m.Pin || stat.Mode&0o002 != 0:
		return nil
	case m.Role == layout.Private:
		return os.Lchown(m.Source, id.host.uid, id.host.gid)
	}
	return &unavailable{
		fmt.Errorf("the file system of %s has no idmapped mounts (%w), so the server's own uid could not write there", m.Source, err),
		fmt.Sprintf("Run Gatehouse as an ordinary user, or: chown -R %d %s", id.host.uid, m.Source),
	}
}

// mappings keeps user namespaces, by owner and stand-in, as each costs a process to make.
var mappings = struct {
	sync.Mutex
	byUsers map[[2]user]*os.File
}{byUsers: map[[2]user]*os.File{}}

// mappingFor returns a user namespace that maps owner to standIn, and everyone else to themselves.
func mappingFor(owner, standIn user) (*os.File, error) {
	mappings.Lock()
	defer mappings.Unlock()
	key := [2]user{owner, standIn}
	if mappings.byUsers[key] == nil {
		mapping, err := newMapping(owner, standIn)
		if err != nil {
			return nil, err
		}
		for other, file := range mappings.byUsers {
			if len(mappings.byUsers) >= 128 {
				_ = file.Close()
				delete(mappings.byUsers, other)
			}
		}
		mappings.byUsers[key] = mapping
	}
	fd, err := unix.FcntlInt(mappings.byUsers[key].Fd(), unix.F_DUPFD_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), "mapping"), err
}

const holderName = "mcp-namespace-holder"

// holdNamespace keeps a holder alive for as long as newMapping could need it.
func holdNamespace() {
	if os.Args[0] == holderName {
		time.Sleep(10 * time.Second)
		syscall.Exit(0)
	}
}

func newMapping(owner, standIn user) (*os.File, error) {
	holder, err := os.StartProcess("/proc/self/exe", []string{holderName}, &os.ProcAttr{Env: []string{}, Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, UidMappings: swap(owner.uid, standIn.uid), GidMappings: swap(owner.gid, standIn.gid),
	}})
	if err != nil {
		return nil, err
	}
	defer func() {
		_ = holder.Kill()
		go func() { _, _ = holder.Wait() }()
	}()
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Pid))
}

// swap maps a and b to each other, and every other id to itself.
func swap(a, b int) []syscall.SysProcIDMap {
	low, high := min(a, b), max(a, b)
	ids := []syscall.SysProcIDMap{{ContainerID: a, HostID: b, Size: 1}}
	if a != b {
		ids = append(ids, syscall.SysProcIDMap{ContainerID: b, HostID: a, Size: 1})
	}
	for _, span := range [][2]int{{0, low}, {low + 1, high}, {high + 1, math.MaxUint32}} {
		if span[0] < span[1] {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: span[0], HostID: span[0], Size: span[1] - span[0]})
		}
	}
	return ids
}
