package config

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func loadFiles(t *testing.T, dir string, files map[string]string) (*Config, error) {
	t.Helper()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	src, err := Read(dir)
	if err != nil {
		return nil, err
	}
	return Load(src)
}

func mustLoad(t *testing.T, dir, text string) *Config {
	t.Helper()
	c, err := loadFiles(t, dir, map[string]string{"a.hcl": text})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const sample = `# 网关
data_dir = "data"
server "files" {
  command = ["./bin/server", "./as-is"]
  env     = { NOTE = <<-EOT
    two
    lines
    EOT
  }
  trust_hints = true
  tool "read_secret" { risk = "execute" }
  tool "read_*" {
    risk    = "read"
    timeout = "2s"
  }
  tool "*" { idempotent = false }
}
`

func TestFilesAsPeopleSaveThemLoadAlike(t *testing.T) {
	dir := t.TempDir()
	want := mustLoad(t, dir, sample)
	if s := want.Servers[0].Versions[0].Endpoints[0]; want.DataDir != filepath.Join(dir, "data") || s.Command[0] != filepath.Join(dir, "bin/server") || s.Command[1] != "./as-is" {
		t.Errorf("paths are not relative to the file: %s, %+v", want.DataDir, s)
	}
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"CRLF": crlf, "CR": strings.ReplaceAll(sample, "\n", "\r"), "BOM": "\uFEFF" + sample, "UTF-16": utf16, "no last newline": strings.TrimSpace(sample)} {
		if got := mustLoad(t, dir, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got.Servers[0], want.Servers[0])
		}
	}
}

func TestTheMostSpecificToolBlockWins(t *testing.T) {
	s := mustLoad(t, t.TempDir(), sample).Servers[0]
	for _, test := range []struct {
		tool string
		hint bool
		want Behavior
	}{
		{"write", false, Behavior{Risk: RiskWrite, Timeout: time.Minute}},
		{"list", true, Behavior{Risk: RiskRead, Timeout: time.Minute}},
		{"read_file", false, Behavior{Risk: RiskRead, Timeout: 2 * time.Second}},
		{"read_secret", true, Behavior{Risk: RiskExecute, Timeout: 2 * time.Second}},
	} {
		if got := s.Behavior(test.tool, test.hint, test.hint); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", test.tool, got, test.want)
		}
	}
}

func TestMistakesInRulesAreFoundAtLoad(t *testing.T) {
	for body, want := range map[string]string{
		`check { condition = arg.n < 1 }`:                           `Did you mean "args"?`,
		`check { condition = tool.rsk == "read" }`:                  `Did you mean "risk"?`,
		`check { condition = seen("privat") }`:                      `Did you mean "private"?`,
		`check { condition = "5" <= 10 }`:                           "Nothing is converted",
		`check { message = "m" }`:                                   "Missing condition",
		`approval { by = ["leed"] }`:                                `Did you mean "lead"?`,
		`approval { by = [] }`:                                      "Nobody could approve",
		`fields = ["id"]`:                                           "not a JSONPath",
		`redact = ["emial"]`:                                        `Did you mean "email"?`,
		`schema = { order_id = { enum = user.ids } }`:               "Arguments go under properties",
		`schema = { properties = { n = { maximun = user.most } } }`: `Did you mean "maximum"?`,
		`schema = { properties = { n = { maximum = "5" } } }`:       "want number",
		`schema = { properties = { n = { pattern = "(?=a)" } } }`:   "Invalid schema",
		`schema = { properties = { n = { format = "emial" } } }`:    "not a format",
		`schema = { properties = { n = { const = args.m } } }`:      `no "args" here`,
		`schema = { "$ref" = "https://example.com/s.json" }`:        "Invalid schema",
		`schema = { required = ["a"], required = ["b"] }`:           "set twice",
		`allow_masks = true`:                                        "Unknown key",
	} {
		text := "server \"s\" {\nurl = \"http://a\"\nlabels = [\"private\"]\n}\nrole \"lead\" {}\nguard \"s__*\" {\n" + body + "\n}"
		_, err := Load(Source{Files: []File{{"g.hcl", text}}})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "g.hcl:7:") {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func TestCredentialsAreKnownByNameOrPlace(t *testing.T) {
	t.Setenv("SOME_TOKEN", "from-the-env-1")
	c := mustLoad(t, t.TempDir(), `
server "a" {
  url     = "https://example.com/${env("SOME_TOKEN")}/mcp?region=europe-west&api_key=in-the-query-2"
  headers = { Authorization = "Bearer in-a-header-3", X-Tenant = "engineering-dept" }
}
server "b" {
  command = ["x", "--dsn", "mysql://u:p%40ssword-4@db/x", "--api-key", "after-a-flag-5", "--root", "/srv/documents"]
  env     = { PGPASSWORD = "postgres", USE_AUTH = "true", KEY = "/dev/null", MAX_TOKENS = "12345678", LOG_LEVEL = "warning-and-up",
    PARTITION_KEY = "customer_id", JIRA_PROJECT_KEY = "PLATFORM2", TOKEN_TYPE = "personal-access", SECRET_KEY_BASE = "mid-name-6",
    ACME_KEY = "r4nd0m-enough-to-be-7", REMOTE = "https://a-token-for-a-user-8@example.com", DB = "root:in-a-dsn-9@tcp(db)/app" }
}`)
	want := []string{
		"PGPASSWORD=postgres", "a-token-for-a-user-8", "after-a-flag-5", "from-the-env-1", "in-a-dsn-9", "in-a-header-3", "in-the-query-2",
		"mid-name-6", "p%40ssword-4", "p@ssword-4", "r4nd0m-enough-to-be-7",
	}
	if !reflect.DeepEqual(c.Credentials, want) {
		t.Errorf("got %q", c.Credentials)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	t.Setenv("TOKEN", "hush\n")
	const files = "server \"files\" { command = [\"x\"] }\n"
	server := func(line string) string { return "server \"s\" {\n" + line + "\n}" }
	for text, want := range map[string]string{
		"\nlistn = \":1\"":                                               `Did you mean "listen"?`,
		"\nsever \"s\" {}":                                               `Did you mean "server"?`,
		"\nlisten = \"7420\"":                                            "a host and a port",
		"\nlisten = env(\"NOT_SET_ANYWHERE\")":                           "NOT_SET_ANYWHERE is not set",
		"\nlisten = \"open":                                              "Unterminated",
		"\nlimits = {}":                                                  "as a block",
		"\nlimits { request = \"1,5MB\" }":                               "size",
		"\nserver {}":                                                    `server "NAME"`,
		"\nserver \"a__b\" { url = \"http://x\" }":                       "Invalid server name",
		"\nserver \"s\" {}":                                              "either a command or a url",
		server(`url = "http://${HOST}"`):                                 `env("HOST")`,
		files + files:                                                    "already defined",
		server(`command = "npx x"`):                                      "list of string",
		server(`command = ["npx -y x"]`):                                 "each word",
		server(`command = ["x", null]`):                                  "null",
		server(`url = "ftp://x"`):                                        "http or https",
		server(`url = "http://u:p@x"`):                                   "credentials",
		server(`timeout = 30`):                                           "with a unit",
		server(`share = "users"`):                                        `Did you mean "user"?`,
		server(`env { A = "b" }`):                                        "equals sign",
		server(`tool "t" { risk = "reed" }`):                             `Did you mean "read"?`,
		server(`headers = { A = env("TOKEN") }`):                         "line break",
		files + `role "r" { deny = [] }`:                                 "as a block",
		"role \"r\" {\ndeny \"file__rm\" {}\n}\n" + files:                `Did you mean "files"?`,
		"role \"r\" {\ndeny \"rm\" {}\n}\n" + files:                      "SERVER__TOOL",
		"role \"r\" {\ndeny \"*\" { fields = [] }\n}":                    "takes no settings",
		"role \"r\" {\nresources \"files\" { uris = null }\n}\n" + files: "cannot be null",
		"role \"support\" {}\nuser \"u\" { roles = [\"suport\"] }":       `Did you mean "support"?`,
		"user \"a\" { key = \"k\" }\nuser \"b\" { key = \"k\" }":         "the same key",
		"\nuser \"a\" { key = \"\" }":                                    "not empty",
		"\nuser \"admin\" {}":                                            "admin = true",
	} {
		_, err := loadFiles(t, t.TempDir(), map[string]string{"a.hcl": text})
		if err == nil || !regexp.MustCompile(`a\.hcl:2:.*`+regexp.QuoteMeta(want)).MatchString(err.Error()) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q on line 2", text, err, want)
		}
	}
}

func TestAnErrorShowsNoKey(t *testing.T) {
	_, err := loadFiles(t, t.TempDir(), map[string]string{"a.hcl": `user "a" { key = "hush hush" }`})
	if err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}

func TestAFolderIsOneConfig(t *testing.T) {
	dir := t.TempDir()
	c, err := loadFiles(t, dir, map[string]string{
		"a.hcl": `user "u" { roles = ["r"] }`, "b.hcl": "drain = \"1s\"\nrole \"r\" {\nallow \"gone__x\" {}\n}", ".#a.hcl": "an editor's lock", "notes.txt": "text",
	})
	if err != nil || c.User("u") == nil || c.FirstAdmin().Name != "admin" || len(c.Warnings) != 1 {
		t.Fatalf("got %+v, %v", c, err)
	}
	if _, err := loadFiles(t, dir, map[string]string{"c.hcl": `drain = "2s"`}); err == nil || !strings.Contains(err.Error(), "b.hcl on line 1") {
		t.Errorf("a setting in two files: %v", err)
	}
}

func TestDataDirNeedsNothingElseToBeRight(t *testing.T) {
	dir, err := DataDir(Source{Files: []File{{"/etc/g.hcl", "data_dir = \"d\"\nlisten = env(\"NOT_SET_ANYWHERE\")\nserver \"s\" {"}}})
	if dir != "/etc/d" || err != nil {
		t.Errorf("got %q, %v", dir, err)
	}
}

func TestPatternsMatchLikeRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(letters string) string {
		b := make([]byte, random.IntN(6))
		for i := range b {
			b[i] = letters[random.IntN(len(letters))]
		}
		return string(b)
	}
	for range 5000 {
		p, name := Pattern(word("ab*")), word("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(string(p), "*", ".*") + "$").MatchString(name)
		if p.Match(name) != want || want && !p.MatchPrefix(name[:len(name)/2]) {
			t.Fatalf("%q against %q: want %v", p, name, want)
		}
	}
}
