//go:build peers

package egress

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// strictPython sets the flags that are the default from Python 3.13.
const strictPython = `
import os, ssl, sys, urllib.request as u
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": os.environ["TOKEN"]}), context=context).read())`

func TestRealClientsAcceptTheSandboxsCA(t *testing.T) {
	port, root := site(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == token {
			_, _ = io.WriteString(w, "welcome "+token)
		}
	})
	r := newRig(t, tokenPolicy(port, root))
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(bundle, r.Files()[BundlePath], 0o600); err != nil {
		t.Fatal(err)
	}
	var env []string
	for _, set := range []map[string]string{r.Env(), r.ServeProxy(loopbackListener())} {
		for name, value := range set {
			env = append(env, name+"="+strings.ReplaceAll(value, BundlePath, bundle))
		}
	}
	for _, command := range [][]string{
		{"python3", "-c", strictPython},
		{"node", "-e", `fetch(process.argv[1], {headers: {authorization: process.env.TOKEN}}).then(r => r.text()).then(console.log)`},
		{"curl", "-sS", "-H", "Authorization: " + r.Env()["TOKEN"]},
	} {
		client := exec.Command(command[0], append(command[1:], "https://api.test:"+port)...)
		client.Env = env
		if out, err := client.CombinedOutput(); !strings.Contains(string(out), "welcome "+r.Env()["TOKEN"]) {
			t.Errorf("%s: %v: %s", command[0], err, out)
		}
	}
}
