//go:build peers

package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// startOIDCProvider runs the npm package oidc-provider, and returns its URL.
func startOIDCProvider(t *testing.T) string {
	cmd, out := exec.Command("node", "peers/sso-issuer.ts"), new(syncBuffer)
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("the issuer's output:\n%s", out)
		}
	})
	announcement := regexp.MustCompile(`issuer (http://\S+)\n`)
	eventually(t, "the issuer's start", func() bool { return announcement.MatchString(out.String()) })
	return announcement.FindStringSubmatch(out.String())[1]
}

// A client is given only the gateway's URL. The issuer insists on registration, PKCE and a resource indicator.
func TestOfficialClientsSignInThroughARealIssuer(t *testing.T) {
	t.Parallel()
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, server)
	g.reload(server, fmt.Sprintf(`
public_url = %q
oidc {
  issuer      = %q
  scopes      = ["tools"]
  roles_claim = "groups"
  role_map    = { helpdesk = ["support"] }
  attributes  = { region = "region" }
}
role "support" {
  allow "s__echo" {
    check { condition = user.name == "li" && user.region == "eu" }
  }
}`, g.url, startOIDCProvider(t)))

	for name, command := range map[string][]string{
		"TypeScript 1":  {"node", "peers/sso-client1.ts"},
		"TypeScript 2":  {"node", "peers/sso-client2.ts"},
		"Python":        {"python", "peers/sso_client.py", "auto"},
		"Python legacy": {"python", "peers/sso_client.py", "legacy"},
	} {
		for path, tool := range map[string]string{"/mcp": "s__echo", "/mcp/s": "echo"} {
			t.Run(name+" at "+path, func(t *testing.T) {
				result := output(t, command[0], append(command[1:], g.url+path, tool)...)
				equal(t, result, gjson.Get(result, "content.0.text").String(), "echo")
				lacks(t, result, "Bearer") // echo shows the headers that the server got
			})
		}
	}
}
