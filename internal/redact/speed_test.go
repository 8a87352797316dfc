package redact

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
)

const (
	proseSample   = "The second shipment left the warehouse on Tuesday, and should reach the shop by the end of the week. It weighs 12 kg.\n"
	chineseSample = "第二批货物已于周二离开仓库，预计本周末之前送达门店。总重量为12公斤，请注意查收。\n"
	escapedSample = `\u7b2c\u4e8c\u6279\u8d27\u7269\u5df2\u4e8e\u5468\u4e8c\u79bb\u5f00\u4ed3\u5e93\uff0c`
	codeSample    = "func (s *server) handle(w http.ResponseWriter, r *http.Request) {\n\tif n := len(s.items); n > 1024 {\n\t\tlog.Printf(\"too many: %d\\n\", n)\n\t}\n}\n"
	orderSample   = `{"id":48213377,"status":"shipped","created":"2024-01-15T10:30:00Z","updated_ms":1705314600123,"total":129.95,` +
		`"ref":"550e8400-e29b-41d4-a716-446655440000","customer":{"name":"Ana López","email":"ana@example.com","phone":"+1 415 555 2671"},` +
		`"items":[{"sku":"A-1042","name":"Desk lamp with a long arm","quantity":2}],"note":"Leave it at the door, or call 415-555-2672."}`
)

func fill(sample string, size int) string { return strings.Repeat(sample, max(1, size/len(sample))) }

func result(text string) []byte {
	return []byte(`{"content":[{"type":"text","text":` + string(mcp.Quote(text)) + `}]}`)
}

type input struct {
	name string
	json []byte
}

func inputs() []input {
	const size = 64 << 10
	orders := "[" + fill(orderSample+",", size) + "null]"
	return []input{
		{"prose", result(fill(proseSample, size))},
		{"code", result(fill(codeSample, size))},
		{"chinese", result(fill(chineseSample, size))},
		{"chinese_escaped", []byte(`"` + fill(escapedSample, size) + `"`)},
		{"small", result(proseSample[:111])},
		{"orders", []byte(orders)},
		{"orders_in_text", result(orders)},
	}
}

func tokens(n int) *Credentials {
	rng := rand.New(rand.NewPCG(11, 12))
	values := make([]string, n)
	for i := range values {
		values[i] = "key-" + randomText(rng, tokenCharacters, 26+i%71)
	}
	return NewCredentials(values)
}

func TestNothingFoundAllocatesNothing(t *testing.T) {
	r := Rules{Kinds: All, Credentials: tokens(10)}
	for _, in := range append(inputs()[:5], input{"ordinary", result(strings.Join(ordinary, "\n"))}) {
		text := string(in.json)
		// The race detector makes a pool drop some of what it is given, so the best run counts.
		least := 1.0
		for i := 0; i < 50 && least > 0; i++ {
			least = min(least, testing.AllocsPerRun(1, func() {
				r.JSON(in.json)
				r.Text(text)
				HasMask(in.json)
			}))
		}
		if least > 0 {
			t.Errorf("%s allocates", in.name)
		}
	}
}

var hostile = []string{
	"1", "@", ".", `\`, "-----BEGIN", pemOpen, pemOpen + "a: b ", "111 ", "1.", "a@", "a.a@a", "aaa:", "abc::", "sk-", "eyJ-", "a://", "a://b:", `"`, "[",
	`x"password":"`, `x'password':"a\"`, "&password=", "PASSWORD='", "Bearer ", "%20", `\u005c`, "DE89 ", "+1 (", "13812345678 ", "[REDACTED:", "gh_", "BEGIN ", "SG.",
	"secret", "a@b.co ", "phone 1234567 ", "a'a@", "_PASSWORD=", "é", "hooks.slack.com/services/",
}

// Anything quadratic makes this run for minutes.
func TestHostileInputEnds(t *testing.T) {
	r := Rules{Kinds: All, Credentials: NewCredentials([]string{"11111111x"})}
	for _, unit := range hostile {
		v := mcp.Quote(fill(unit, 256<<10))
		if out, changed := r.JSON(v); HasMask(out) != changed {
			t.Errorf("%q: changed is %v", unit, changed)
		}
	}
}

func measure(b *testing.B, name string, v []byte, f func([]byte)) {
	b.Run(name, func(b *testing.B) {
		b.SetBytes(int64(len(v)))
		b.ReportAllocs()
		for b.Loop() {
			f(v)
		}
	})
}

func BenchmarkAllKinds(b *testing.B) {
	for _, in := range inputs() {
		measure(b, in.name, in.json, func(v []byte) { everything.JSON(v) })
	}
}

func BenchmarkCredentials(b *testing.B) {
	for _, n := range []int{1, 10_000} {
		r := Rules{Credentials: tokens(n)}
		for _, in := range inputs() {
			measure(b, fmt.Sprint(n, "/", in.name), in.json, func(v []byte) { r.JSON(v) })
		}
	}
}

func BenchmarkHead(b *testing.B) {
	r := Rules{Kinds: All, Credentials: tokens(10)}
	measure(b, "small", []byte(`{"query":"`+proseSample[:108]+`"}`), func(v []byte) { r.Head(v, 512) })
	measure(b, "large", inputs()[0].json[:512+HeadSlack], func(v []byte) { r.Head(v, 512) })
}

func BenchmarkHasMask(b *testing.B) {
	for _, in := range inputs() {
		measure(b, in.name, in.json, func(v []byte) { HasMask(v) })
	}
}

func BenchmarkHostile(b *testing.B) {
	for _, unit := range hostile {
		measure(b, unit, mcp.Quote(fill(unit, 1<<20)), func(v []byte) { everything.JSON(v) })
	}
}
