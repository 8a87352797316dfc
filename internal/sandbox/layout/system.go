package layout

import (
	"path/filepath"
	"runtime"
	"slices"
	"sync"
)

// SystemPaths are the host's programs, libraries and public settings. Of /etc
// they name only what holds no secret and says nothing about the host's users.
var SystemPaths = sync.OnceValue(func() []string {
	if runtime.GOOS == "darwin" {
		return slices.Concat(RuntimePaths(), []string{
			"/usr", "/bin", "/sbin", "/Library/Frameworks", "/Library/Developer/CommandLineTools", "/Library/Fonts",
			"/Applications/Xcode.app", "/var/select", "/var/db/xcode_select_link",
			"/opt/homebrew/bin", "/opt/homebrew/etc/ca-certificates", "/opt/local/bin", "/opt/local/lib",
			"/etc/ssl/cert.pem", "/etc/protocols", "/etc/services", "/etc/hosts",
		})
	}
	paths := []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/var/cache/fontconfig"}
	for _, pattern := range []string{
		"alternatives", "os-release", "debian_version", "timezone", "mime.types", "protocols", "services", "gai.conf",
		"ld.so.conf", "ld.so.conf.d", "ld-musl-*.path", "fonts", "chromium", "chromium.d", "java*", "python3*", "terminfo",
		"ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
		"pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust",
	} {
		matches, _ := filepath.Glob("/etc/" + pattern)
		paths = append(paths, matches...)
	}
	return append(paths, RuntimePaths()...)
})

// RuntimePaths are what an interpreter needs of the system besides its
// libraries. They are all that generated code sees of it.
func RuntimePaths() []string {
	if runtime.GOOS == "darwin" {
		return []string{
			"/usr/lib", "/usr/share", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
			"/Library/Apple", "/var/db/timezone", "/var/db/dyld", "/etc/localtime", "/etc/ssl/openssl.cnf",
			"/opt/homebrew/Cellar", "/opt/homebrew/opt", "/opt/homebrew/lib", "/opt/homebrew/etc/openssl@3/openssl.cnf",
			"/usr/local/Cellar", "/usr/local/opt", "/usr/local/lib",
		}
	}
	return []string{"/usr/share/zoneinfo", "/usr/lib/locale", "/etc/localtime", "/etc/ld.so.cache", "/sys/devices/system/cpu"}
}
