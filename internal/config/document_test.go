package config

import (
	"fmt"
	"strings"
	"testing"
)

func acme(t *testing.T) *Config {
	t.Helper()
	return mustLoad(t, t.TempDir(), `
server "lent" {
  url     = "https://lent.example.com"
  tenants = ["*"]
}
tenant "acme" {
  role "given" {}
  user "boss" { admin = true }
}`).Of("acme")
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

func TestADocumentCannotReachPastItsTenant(t *testing.T) {
	t.Setenv("PLANTED", "in-the-environment")
	base := acme(t)
	server := func(settings string) string {
		return "server \"s\" {\nurl = \"https://s.example.com\"\n" + settings + "\n}"
	}
	for document, want := range map[string]string{
		`server "s" { command = ["sh"] }`:                               "Not for a document",
		server(`version "v" { command = ["sh"] }`):                      "Not for a document",
		`server "s" { image = "alpine" }`:                               "Not for a document",
		server(`tenants = ["*"]`):                                       "Not for a document",
		server(`oauth { network = ["10.0.0.0/8"] }`):                    "Not for a document",
		`user "u" { key = "chosen-0123456789" }`:                        "Not for a document",
		`tenant "other" {}`:                                             "Not for a document",
		`quota { concurrent = 100 }`:                                    "Not for a document",
		`tools = ["*"]`:                                                 "Not for a document",
		server(`headers = { A = env("PLANTED") }`):                      "env",
		"guard \"*\" {\ncheck { condition = env(\"PLANTED\") == 1 }\n}": "env",
		server(`openapi = "/etc/passwd"`):                               "openapi",
		server(`heartbeat = "1ms"`):                                     "at least",
		`server "lent" { url = "https://s.example.com" }`:               "Name taken",
		`role "given" {}`:                                               "Name taken",
		`user "boss" {}`:                                                "Name taken",

		server(`labels = [for a in ["x"] : a]`):                                            "Too complex",
		server(`labels = [` + strings.Repeat(`"a",`, 1001) + `]`):                          "Too complex",
		server(`labels = ` + strings.Repeat("[", 100_000)):                                 "Too complex",
		server(`labels = ["%{ for a in [1] }x%{ endfor }"]`):                               "Too complex",
		`user "u" { attributes = { n = 1e999999999 } }`:                                    "Too complex",
		"guard \"*\" {\ncheck { condition = " + strings.Repeat("!", 100_000) + "true }\n}": "Too complex",
		`pattern "p" { regex = "(a{100}){10}" }`:                                           "too large",
		numbered(101, `server "s%d" { url = "https://s.example.com" }`):                    "Too many blocks",
		numbered(51, `limit "l%d" { concurrent = 1 }`):                                     "Too many blocks",
		strings.Repeat("#", MaxDocument+1):                                                 "larger than",
	} {
		if _, err := base.With(document, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "in-the-environment") {
			t.Errorf("%.100s\ngot %.300v, want %s", document, err, want)
		}
	}
}

func TestALargeDocumentLoadsAndLeavesTheOperatorsPartAlone(t *testing.T) {
	base := acme(t)
	cfg, err := base.With(numbered(2000, `role "r%[1]d" {
  allow "lent__*" {
    check { condition = args.n < %[1]d && user.name != "x" }
  }
}
user "u%[1]d" { roles = ["r%[1]d", "given"] }`), nil)
	if err != nil {
		t.Fatal(err)
	}
	if len(cfg.Users) != 2001 || len(base.Users) != 1 || len(base.Roles) != 1 {
		t.Errorf("it has %d users, and the operator's part %d users and %d roles", len(cfg.Users), len(base.Users), len(base.Roles))
	}
}
