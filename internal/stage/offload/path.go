package offload

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/theory/jsonpath/spec"

	"gatehouse/internal/fields"
)

func compilePath(text string) (finder, error) {
	parsed, err := fields.ParsePath(text)
	if err != nil {
		return nil, advise("The path is not a JSONPath (%.200s). Write it like $.rows[0:10], $.rows[*].name or $.rows[?@.id==7].",
			strings.TrimPrefix(err.Error(), "jsonpath: "))
	}
	segments, readsRoot := parsed.Query().Segments(), false
	for _, segment := range segments {
		for _, selector := range segment.Selectors() {
			if filter, ok := selector.(*spec.FilterSelector); ok {
				root, err := checkFilter(filter.String())
				if err != nil {
					return nil, err
				}
				readsRoot = readsRoot || root
			}
		}
	}
	singular := parsed.Query().Singular() != nil
	return func(ctx context.Context, text []byte) (*selection, error) {
		root, err := parseDocument(text)
		if err != nil {
			return nil, err
		}
		w := &walker{ctx: ctx, text: text, singular: singular}
		if readsRoot {
			w.root = root.decode()
		}
		w.walk(root, segments)
		return &w.found, w.err
	}, nil
}

var quotedText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:\\.|[^"\\])*"`) })

// checkFilter refuses a filter whose test of a single value, which cannot be
// interrupted, could take more than linear time. It takes the library's spelling.
func checkFilter(filter string) (readsRoot bool, _ error) {
	bare := quotedText().ReplaceAllString(filter, `""`)
	readsRoot = strings.Contains(bare, "$")
	nested := strings.Count(bare, "?") > 1
	costly := strings.Count(bare, "..") > 1 || nested && readsRoot || hasUnion(bare)
	if strings.Contains(bare, "match(") || strings.Contains(bare, "search(") {
		costly = costly || slices.ContainsFunc(quotedText().FindAllString(filter, -1), func(quoted string) bool {
			pattern, _ := strconv.Unquote(quoted)
			return tooIntricate(pattern)
		})
	}
	if costly {
		return false, advise("The filter could take too long. Inside one, use .. at most once, no [a,b] lists, " +
			"no $ beside an inner filter, and no large counts in patterns.")
	}
	return readsRoot, nil
}

// hasUnion reports whether a comma parts selectors, not a function's arguments.
func hasUnion(bare string) bool {
	var open []rune
	for _, r := range bare {
		switch {
		case r == '[' || r == '(':
			open = append(open, r)
		case len(open) == 0:
		case r == ']' || r == ')':
			open = open[:len(open)-1]
		case r == ',' && open[len(open)-1] == '[':
			return true
		}
	}
	return false
}
