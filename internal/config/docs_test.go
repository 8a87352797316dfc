package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gatehouse/internal/expr"
)

func matchesIn(t *testing.T, pattern string, globs ...string) (found []string) {
	t.Helper()
	for _, glob := range globs {
		paths, _ := filepath.Glob(glob)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
				found = append(found, m[1])
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("nothing in %v matches %s", globs, pattern)
	}
	return found
}

func TestEveryExampleInTheManualLoads(t *testing.T) {
	t.Setenv("ORDERS_TOKEN", "t")
	t.Setenv("WEBHOOK_SECRET", "a-long-enough-secret")
	t.Setenv("HOME", t.TempDir())
	for _, example := range matchesIn(t, "(?s)```hcl\n(.*?)```", "../../README.md", "../../docs/*.md") {
		if c := mustLoad(t, t.TempDir(), example); len(c.Warnings) > 0 {
			t.Errorf("%s\n%v", example, c.Warnings)
		}
	}
}

func TestEveryKeyIsInTheReference(t *testing.T) {
	reference := matchesIn(t, `(?s)(.+)`, "../../docs/configuration.md")[0]
	for _, key := range matchesIn(t, `\.(?:get|choice|duration|size|count|path|block|blocks|uniqueBlocks|eachBlock|expression|object|span|url|paths|oneOrMore|merge)\("(\w+)"`, "*.go") {
		if !strings.Contains(reference, "`"+key+"`") && !strings.Contains(reference, "`"+key+` "`) {
			t.Errorf("%s is missing", key)
		}
	}
}

func TestEveryConditionAndFunctionInTheManualExists(t *testing.T) {
	for _, condition := range matchesIn(t, "(?m)^\\| [A-Z][^|`]* \\| `(.*)` \\|$", "../../docs/conditions.md") {
		mustLoad(t, t.TempDir(), "guard \"*\" {\ncheck { condition = "+condition+" }\n}")
	}
	page := matchesIn(t, `(?s)(.+)`, "../../docs/conditions.md")[0]
	for _, name := range expr.Functions() {
		if !strings.Contains(page, "`"+name+"`") && !strings.Contains(page, "`"+name+"(") {
			t.Errorf("%s is missing", name)
		}
	}
}
