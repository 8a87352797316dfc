package search

import (
	"bytes"
	"math"
	"testing"
)

var counted = []struct {
	tokens int // by o200k_base
	text   string
}{
	{0, ""},
	{33, "The gateway checks every call against the rules of the user's roles, writes it to the audit log, and only then forwards it to the server that owns the tool."},
	{39, "网关会根据用户的角色检查每一次调用，把它写入审计日志，然后才转发给提供这个工具的服务器。如果结果太大，模型只会看到摘要。"},
	{51, `{"orders":[{"id":1041,"status":"shipped","total":59.9,"customer":{"name":"Ana Silva","city":"Porto"}},{"id":1042,"status":"open","total":120,"customer":null}]}`},
	{39, "func sum(values []int) (total int) {\n\tfor _, v := range values {\n\t\tif v > 0 {\n\t\t\ttotal += v\n\t\t}\n\t}\n\treturn total\n}\n"},
}

func TestEstimateTokensIsNearTheRealCount(t *testing.T) {
	for _, c := range counted {
		if got := EstimateTokens([]byte(c.text)); math.Abs(float64(got-c.tokens)) > 0.25*float64(c.tokens) {
			t.Errorf("%.30q: got %d, want about %d", c.text, got, c.tokens)
		}
	}
}

func BenchmarkEstimateTokens(b *testing.B) {
	var text []byte
	for _, c := range counted {
		text = append(text, c.text...)
	}
	text = bytes.Repeat(text, 100)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		EstimateTokens(text)
	}
}
