package shape

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"gatehouse/internal/call"
	"gatehouse/internal/fields"
	"gatehouse/internal/mcp"
)

// listener keeps all that reaches the caller.
type listener struct{ heard *strings.Builder }

func (l listener) Notify(_ string, params mcp.Object) { l.heard.Write(params.JSON()) }
func (l listener) Working(status string) error        { l.heard.WriteString(status); return nil }
func (l listener) Ask(_ context.Context, questions mcp.Object) (mcp.Object, error) {
	l.heard.Write(questions.JSON())
	return nil, nil
}

// copies are the places in which a server may put a document. DOC stands for it, and TEXT for it as a string.
var copies = []string{
	`"structuredContent":DOC`, `"_meta":DOC`, `"unknown":DOC`, `"isError":DOC`, `"isError":true`, `"content":TEXT`,
	`"content":[DOC,TEXT,{"type":"text","text":TEXT,"annotations":DOC},{"type":TEXT,"text":"{}"}]`,
	`"content":[{"type":"resource","resource":{"uri":TEXT,"text":TEXT,"blob":TEXT}},{"type":"text","text":DOC}]`,
	`"content":[{"type":"image","data":TEXT},{"type":"resource_link","uri":TEXT},{"type":"text","text":TEXT}]`,
}

func TestNoValueOutsideTheFieldsSurvivesInAnyCopy(t *testing.T) {
	list, _ := fields.Parse([]string{"$.id", "$.rows[*].id"})
	r, shown := rand.New(rand.NewPCG(3, 4)), 0
	var value func(depth int) string
	value = func(depth int) string {
		inner := []string{`"SECRET"`, `{"SECRET":1}`, `["SECRET"]`}[r.IntN(3)]
		if depth > 0 && r.IntN(2) == 0 {
			inner = value(depth - 1)
		}
		return fmt.Sprintf([]string{
			`{"id":"shown","Id":%s}`, `{"rows":[{"id":"shown","x":%s},"SECRET"]}`, `[{"id":%s}]`, `{"rows":{"SECRET":{"x":%s}}}`, `{"x":{"id":%s}}`,
		}[r.IntN(5)], inner)
	}
	for range 3000 {
		doc := value(3)
		text := mcp.Quote(fmt.Sprintf([]string{"%s", "Error: %s", "%s\n%[1]s", "%s SECRET", "%.20s"}[r.IntN(5)], doc))
		if r.IntN(5) == 0 {
			text = mcp.Quote(string(text))
		}
		fill := strings.NewReplacer("DOC", doc, "TEXT", string(text)).Replace
		var heard strings.Builder
		c := &call.Call{Method: mcp.CallTool, Peer: listener{&heard}, Verdict: call.Verdict{Fields: fields.Filter{{list}}}}
		res := Stage(new(call.Masks))(func(ctx context.Context, c *call.Call) *call.Result {
			params := mcp.AsObject(mcp.Raw(fill(`{"progress":TEXT,"total":1,"message":TEXT,"data":DOC,"_meta":DOC}`)))
			c.Peer.Notify([]string{mcp.Progress, mcp.Log}[r.IntN(2)], params)
			_, _ = c.Peer.Ask(ctx, params)
			_ = c.Peer.Working(doc)
			if r.IntN(10) == 0 {
				return &call.Result{Error: &mcp.Error{Message: doc, Data: mcp.Raw(doc)}}
			}
			return &call.Result{Body: mcp.AsObject(mcp.Raw(fill("{" + copies[r.IntN(6)] + "," + copies[6+r.IntN(3)] + "}"))).Without([]string{"", "content"}[r.IntN(10)/9])}
		})(t.Context(), c)
		heard.Write(append(res.Body.JSON(), mcp.Marshal(res.Error)...))
		if shown += strings.Count(heard.String(), "shown"); strings.Contains(heard.String(), "SECRET") {
			t.Fatalf("%s\nleft %s", doc, heard.String())
		}
	}
	if shown < 300 {
		t.Errorf("only %d values were shown, which proves little", shown)
	}
}
