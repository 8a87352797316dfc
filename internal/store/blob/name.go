package blob

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
)

// ErrName is a name that breaks the rules given at Tenant.
var ErrName = errors.New("not a blob name")

const longestSegment = 128

func (t *Tenant) path(name string) (string, error) {
	for segment := range strings.SplitSeq(name, "/") {
		if !validSegment(segment) {
			return "", fmt.Errorf("%w: %.200q", ErrName, name)
		}
	}
	return t.folder + "/" + name, nil
}

// validSegment allows no capitals, since some file systems do not tell them apart.
func validSegment(s string) bool {
	return s != "" && len(s) <= longestSegment && s[0] != '.' && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

// folderOf keeps a plain name readable. Any other becomes its hash, behind a
// sign that no plain name has, so that two tenants never share a folder.
func folderOf(tenant string) string {
	if validSegment(tenant) && !strings.Contains(tenant, ".") {
		return tenant
	}
	return fmt.Sprintf("+%x", sha256.Sum256([]byte(tenant)))
}
