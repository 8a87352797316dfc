package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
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
	t.Setenv("HOME", t.TempDir())
	for _, example := range matchesIn(t, "(?s)```hcl\n(.*?)```", "../../README.md", "../../docs/*.md") {
		if c := mustLoad(t, t.TempDir(), example); len(c.Warnings) > 0 {
			t.Errorf("%s\n%v", example, c.Warnings)
		}
	}
}

func TestEveryKeyIsInTheReference(t *testing.T) {
	reference := matchesIn(t, `(?s)(.+)`, "../../docs/configuration.md")[0]
	for _, key := range matchesIn(t, `\.(?:get|choice|duration|size|count|path|block|blocks|uniqueBlocks)\("(\w+)"`, "*.go") {
		if !strings.Contains(reference, "`"+key+"`") && !strings.Contains(reference, "`"+key+` "`) {
			t.Errorf("%s is missing", key)
		}
	}
}
