package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const containerAdvice = `In Docker, use --user and --security-opt seccomp=unconfined --security-opt apparmor=unconfined ` +
	`--security-opt systempaths=unconfined, or set isolation = "landlock" for servers that need no network.`

// host is what decides whether, and why not, user namespaces can be made.
type host struct {
	// setting returns a file under /proc/sys.
	setting    func(name string) string
	contained  bool
	executable string
}

func namespaceAdvice() string {
	h := host{setting: func(name string) string {
		text, _ := os.ReadFile("/proc/sys/" + name)
		return strings.TrimSpace(string(text))
	}}
	h.executable, _ = os.Executable()
	for _, marker := range []string{"/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io"} {
		if _, err := os.Stat(marker); err == nil {
			h.contained = true
		}
	}
	return h.advice()
}

func (h host) advice() string {
	switch {
	case h.contained:
		return "This container blocks the namespaces that the sandbox needs. " + containerAdvice
	case h.setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return fmt.Sprintf(`AppArmor restricts user namespaces here, as on Ubuntu 24.04. Allow them for Gatehouse alone, once, and restart it:

sudo tee /etc/apparmor.d/gatehouse <<'END'
abi <abi/4.0>,
include <tunables/global>
profile gatehouse %q flags=(unconfined) {
  userns,
}
END
sudo apparmor_parser -r /etc/apparmor.d/gatehouse`, h.executable)
	case h.setting("kernel/unprivileged_userns_clone") == "0":
		return "Allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1"
	case h.setting("user/max_user_namespaces") == "0":
		return "Allow user namespaces: sudo sysctl user.max_user_namespaces=16384"
	}
	return `The sandbox needs Linux 5.14 or later, with user namespaces that no policy blocks (such as systemd's RestrictNamespaces). ` +
		`Without them, isolation = "landlock" confines servers that need no network.`
}

// explainNamespaces adds the way out to an error that came of having no usable
// namespaces. AppArmor lets them be made, and refuses what is then done in them.
func explainNamespaces(err error) error {
	if _, explained := errors.AsType[*unavailable](err); explained {
		return err
	}
	text := err.Error()
	if info, _ := os.Stat("/proc/self/exe"); os.Geteuid() == 0 && errors.Is(err, unix.EACCES) && info != nil && info.Mode()&0o001 == 0 {
		return &unavailable{err, "Each server has a uid of its own, which must be able to run the gatehouse binary: chmod o+rx it."}
	}
	for _, step := range []string{"start init", "make mounts private", "mount root", "mount /proc", "set up network", "switch root"} {
		if strings.Contains(text, step+":") {
			return &unavailable{err, namespaceAdvice()}
		}
	}
	if strings.Contains(text, unix.ENOSYS.Error()) {
		return &unavailable{err, namespaceAdvice()}
	}
	return err
}
