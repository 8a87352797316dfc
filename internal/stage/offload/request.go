package offload

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"gatehouse/internal/mcp"
)

const toolName = "read_result"

// Definition describes read_result. It is in every list of tools, so it is short.
const Definition = `{"name":"read_result",` +
	`"description":"Read a stored large result by its handle, a page at a time. Narrow it with path or pattern.",` +
	`"inputSchema":{"type":"object","properties":{` +
	`"handle":{"type":"string","description":"From the large result"},` +
	`"offset":{"type":"integer","description":"As the last page says"},` +
	`"path":{"type":"string","description":"JSONPath, such as $.rows[*].id"},` +
	`"pattern":{"type":"string","description":"RE2 to search for"},` +
	`"part":{"type":"integer","description":"One block of the result"},` +
	`"item":{"type":"integer","description":"One large item of path"}},` +
	`"required":["handle"]},"annotations":{"readOnlyHint":true}}`

const (
	absent            = -1
	longestExpression = 1000
)

// request is the arguments of read_result.
type request struct {
	handle, path, pattern string
	offset, part, item    int64
}

// advice is a mistake in a request, as a sentence that tells the model what to do.
type advice string

func (a advice) Error() string { return string(a) }

func advise(format string, args ...any) error { return advice(fmt.Sprintf(format, args...)) }

// parseRequest takes null and "" for absent, since some models fill in every argument.
func parseRequest(arguments mcp.Raw) (q request, err error) {
	q.part, q.item = absent, absent
	texts := map[string]*string{"handle": &q.handle, "path": &q.path, "pattern": &q.pattern}
	counts := map[string]*int64{"offset": &q.offset, "part": &q.part, "item": &q.item}
	for _, m := range mcp.AsObject(arguments) {
		switch {
		case m.Value.Kind() == 'n' || string(m.Value) == `""`:
		case texts[m.Name] != nil:
			if *texts[m.Name] = mcp.Unquote(m.Value); m.Value.Kind() != '"' || len(*texts[m.Name]) > longestExpression {
				return q, advise("Give %s as a string of at most %d bytes.", m.Name, longestExpression)
			}
		case counts[m.Name] != nil:
			n, err := strconv.ParseFloat(strings.Trim(string(m.Value), `"`), 64)
			if err != nil || n < 0 || n > 1<<53 || n != math.Trunc(n) {
				return q, advise("Give %s as a whole number, 0 or more.", m.Name)
			}
			*counts[m.Name] = int64(n)
		default:
			return q, advise("There is no argument %.40q. Use handle, and as needed offset, path, pattern, part and item.", m.Name)
		}
	}
	switch {
	case q.handle == "":
		err = advise("Give the handle that came with the large result.")
	case q.path != "" && q.pattern != "":
		err = advise("Give a path or a pattern, not both. A path can search too: $.rows[?search(@.name, 'text')].")
	case q.item != absent && q.path == "":
		err = advise("An item is one of those that a path selects. Give that path too, or leave item out.")
	}
	return q, err
}
