package internal

import (
	"os/exec"
	"strings"
	"testing"
)

// rows orders the packages. Each may import only from rows before its own, and
// from its own subpackages. A row may name packages that do not exist yet.
var rows = [][]string{
	{"mcp", "telemetry"},
	{"redact", "expr", "fields"},
	{"schema"},
	{"egress"},
	{"config"},
	{"store/sql", "store/kv", "store/blob", "process", "datadir"},
	{"call", "sandbox", "search"},
	{"auth", "audit"},
	{"breaker", "oauth"},
	{"upstream", "model"},
	{"stage/policy", "stage/approval", "stage/limit", "stage/cache", "stage/lock", "stage/shape", "stage/offload", "stage/discovery", "code", "memory", "knowledge"},
	{"workflow"},
	{"front", "api", "console", "bridge"},
	{"server"},
	{"cli"},
}

const prefix = "gatehouse/internal/"

func placeOf(path string) (unit string, row int) {
	for row, units := range rows {
		for _, unit := range units {
			if strings.HasPrefix(path+"/", prefix+unit+"/") {
				return unit, row
			}
		}
	}
	return "", -1
}

func TestPackagesImportOnlyFromLowerRows(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, prefix+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		unit, row := placeOf(paths[0])
		if row < 0 && paths[0]+"/" != prefix {
			t.Errorf("%s is in no row", paths[0])
		}
		for _, imported := range paths[1:] {
			if strings.Contains(imported, "modelcontextprotocol/go-sdk/mcp") {
				t.Errorf("%s imports the SDK's typed layer, which drops unknown fields", paths[0])
			}
			if !strings.HasPrefix(imported, "gatehouse/") {
				continue
			}
			checked++
			if other, otherRow := placeOf(imported); other != unit && (otherRow < 0 || otherRow >= row) {
				t.Errorf("%s (row %d) imports %s (row %d)", paths[0], row, imported, otherRow)
			}
		}
	}
	if checked == 0 {
		t.Error("no import was checked")
	}
}
