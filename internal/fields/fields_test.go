package fields

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/theory/jsonpath"

	"gatehouse/internal/mcp"
)

func list(t *testing.T, paths ...string) *List {
	t.Helper()
	l, err := Parse(paths)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestTheShapeIsKept(t *testing.T) {
	const doc = `{"id":1.10,"a":[{"n":1,"x":2},{"x":3},4,[]],"none":[],"by":{"li":{"n":5},"wu":{"x":6}},"\u0049D":7}`
	for paths, want := range map[string]string{
		"$":                  doc,
		"":                   `{}`,
		"$.id $.missing.x":   `{"id":1.10}`,
		"$.a[*].n":           `{"a":[{"n":1},{},[]]}`,
		"$.none[*].n $.id.x": `{"none":[]}`,
		"$.by.*.n":           `{"by":{"li":{"n":5}}}`,
		"$..n":               `{"a":[{"n":1}],"by":{"li":{"n":5}}}`,
		"$.a[-2] $.a[:1].x":  `{"a":[{"x":2},4]}`,
		"$.a[?@.x>$.a[0].x]": `{"a":[{"x":3}]}`,
	} {
		if got, ok := (Filter{{list(t, strings.Fields(paths)...)}}).Apply(mcp.Raw(doc), 10); !ok || string(got) != want {
			t.Errorf("%s: got %s", paths, []byte(got))
		}
	}
	for _, bad := range []string{`"id"`, `1`, `{"id":1} x`, `{"id":`, `[[[[{"id":1}]]]]`, ``} {
		if got, ok := (Filter{{list(t, "$..id")}}).Apply(mcp.Raw(bad), 3); ok {
			t.Errorf("%s: got %s", bad, []byte(got))
		}
	}
}

// randomDocument has leaves that are all different.
func randomDocument(r *rand.Rand, depth int, leaves *int) string {
	var parts []string
	switch kind := r.IntN(3); {
	case depth == 0 || kind == 0 && depth < 4:
		*leaves++
		return fmt.Sprintf(`"leaf%d"`, *leaves)
	case kind == 1:
		for range r.IntN(4) {
			parts = append(parts, randomDocument(r, depth-1, leaves))
		}
		return "[" + strings.Join(parts, " , ") + "]"
	}
	for _, i := range r.Perm(4)[:r.IntN(5)] {
		parts = append(parts, []string{`"a"`, `"\u0062"`, `"c"`, `"A"`}[i]+":"+randomDocument(r, depth-1, leaves))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func randomPath(r *rand.Rand) string {
	steps := []string{".a", ".b", ".c", "[*]", ".*", "[0]", "[-1]", "[1:]", "[::-2]", "['a',1]", "..a", "..[0]", "..*", "[?@.a]", "[?@>'leaf3']", "[?@.b && $.a]"}
	path := []string{"$"}
	for range 1 + r.IntN(3) {
		path = append(path, steps[r.IntN(len(steps))])
	}
	return strings.Join(path, "")
}

var leaf = regexp.MustCompile(`leaf\d+`)

// The library's own evaluator says what each path selects.
func TestExactlyTheSelectedValuesSurvive(t *testing.T) {
	r, survivors := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		doc := randomDocument(r, 4, new(int))
		decoded, _ := mcp.Decode(mcp.Raw(doc))
		var filter Filter
		shown := map[string]bool{}
		for range 1 + r.IntN(2) {
			var group []*List
			inAll := leaf.FindAllString(doc, -1)
			for range 1 + r.IntN(2) {
				paths, selected := []string{randomPath(r), randomPath(r)}, ""
				for _, path := range paths {
					selected += fmt.Sprint(jsonpath.MustParse(path).Select(decoded))
				}
				group = append(group, list(t, paths...))
				inAll = slices.DeleteFunc(inAll, func(name string) bool { return !slices.Contains(leaf.FindAllString(selected, -1), name) })
			}
			for _, name := range inAll {
				shown[name] = true
			}
			filter = append(filter, group)
		}
		want := slices.DeleteFunc(leaf.FindAllString(doc, -1), func(name string) bool { return !shown[name] })
		got, ok := filter.Apply(mcp.Raw(doc), 10)
		if !ok || !got.IsValid() || !slices.Equal(leaf.FindAllString(string(got), -1), want) {
			t.Fatalf("%s\non %s\ngave %s\nwant %v", filter, doc, []byte(got), want)
		}
		survivors += len(want)
	}
	if survivors < 1000 {
		t.Errorf("only %d values survived, which proves little", survivors)
	}
}
