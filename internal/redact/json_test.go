package redact

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/mcp"
)

func TestJSON(t *testing.T) {
	r := Rules{Kinds: All, Credentials: NewCredentials([]string{"90817263", `{"kind":"robot","key":"k"}`})}
	for _, tc := range []struct{ in, want string }{
		{`{ "a" : 1.50e+3, "b":"\u00e9 ana\u0040example.com\/" }`, `{ "a" : 1.50e+3, "b":"\u00e9 [REDACTED:email]\/" }`},
		{`[4111111111111111,-4111111111111111,0.4111111111111111]`, `["[REDACTED:card]",-4111111111111111,0.4111111111111111]`},
		{`4111111111111111`, `"[REDACTED:card]"`},
		{`{"n":13812345678,"mobile":13812345678,"phone_id":4155552671}`, `{"n":13812345678,"mobile":"[REDACTED:phone]","phone_id":4155552671}`},
		{`{"phones":["5550199",5550198],"n":"5550197"}`, `{"phones":["[REDACTED:phone]","[REDACTED:phone]"],"n":"5550197"}`},
		{`{"phone":{"number":"5550199","verified_at":1705314600}}`, `{"phone":{"number":"[REDACTED:phone]","verified_at":1705314600}}`},
		{`{"\u7535\u8bdd":"62345678"}`, `{"\u7535\u8bdd":"[REDACTED:phone]"}`},
		{`{"id":440524188001010014,"b":110105199003071239}`, `{"id":440524188001010014,"b":"[REDACTED:cn_id]"}`},
		{`{"pin":190817263.5}`, `{"pin":"[REDACTED:secret]"}`},
		{`{"pass\u0077ord":"x","apiKey":null,"secret":{"type":"string"}}`, `{"pass\u0077ord":"[REDACTED:secret]","apiKey":null,"secret":{"type":"string"}}`},
		{`{"secret":"{\"a\":1}"}`, `{"secret":"\"[REDACTED:secret]\""}`},
		{`["{\"kind\":\"robot\",\"key\":\"k\"}"]`, `["\"[REDACTED:secret]\""]`},
		{`"[4111111111111111]"`, `"[\"[REDACTED:card]\"]"`},
		{`"[4111 1111 1111 1111]"`, `"[[REDACTED:card]]"`},
		{`"log {\"card\":4111111111111111}"`, `"log {\"card\":\"[REDACTED:card]\"}"`},
		{
			`{"a@b.co":1,"c@d.co":{"e@f.co":2},"\u005bREDACTED:email]#2":3}`,
			`{"[REDACTED:email]":1,"[REDACTED:email]#3":{"[REDACTED:email]":2},"\u005bREDACTED:email]#2":3}`,
		},
	} {
		if got := checkJSON(t, r, []byte(tc.in)); string(got) != tc.want {
			t.Errorf("JSON(%s)\n got %s\nwant %s", tc.in, got, tc.want)
		}
	}
}

var noMatch, _ = NewPattern("secret", `a\Ab`)

// checkJSON masks valid JSON, and asserts what holds for any.
func checkJSON(t *testing.T, r Rules, v []byte) []byte {
	t.Helper()
	before := bytes.Clone(v)
	out, changed := r.JSON(v)
	again, _ := r.JSON(out)
	// Any pattern turns off the shortcut for short strings.
	slowly, _ := Rules{r.Kinds, append([]*Pattern{noMatch}, r.Patterns...), r.Credentials}.JSON(v)
	switch {
	case !bytes.Equal(slowly, out):
		t.Fatalf("%s became %s, but %s without the shortcut", v, out, slowly)
	case !bytes.Equal(v, before):
		t.Fatalf("JSON wrote to %s", before)
	case changed == bytes.Equal(out, v), changed && !HasMask(out):
		t.Fatalf("changed is %v for %s, which became %s", changed, v, out)
	case !jsontext.Value(out).IsValid():
		t.Fatalf("%s became invalid: %s", v, out)
	case !bytes.Equal(again, out):
		t.Fatalf("%s became %s and then %s", v, out, again)
	}
	for inner, masked := v, out; ; {
		inner, masked = []byte(mcp.Unquote(inner)), []byte(mcp.Unquote(masked))
		if !opensDocument(inner) || !jsontext.Value(inner).IsValid() {
			return out
		}
		if !jsontext.Value(masked).IsValid() {
			t.Fatalf("the document in %s became invalid: %s", v, masked)
		}
	}
}

// quoteOddly encodes s with one character in so many as a \u escape.
func quoteOddly(rng *rand.Rand, s string, oneIn int) string {
	out := []byte{'"'}
	for _, r := range s {
		switch quote := mcp.Quote(string(r)); {
		case rng.IntN(oneIn) == 0:
			for _, unit := range utf16.Encode([]rune{r}) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		case r == '/' && rng.IntN(oneIn) < 2:
			out = append(out, `\/`...)
		default:
			out = append(out, quote[1:len(quote)-1]...)
		}
	}
	return string(out) + `"`
}

func TestEscapesAndNestingChangeNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text, want := unmark(marked[rng.IntN(len(marked))])
		depth := 1 + rng.IntN(4)
		v := text
		for range depth {
			v = quoteOddly(rng, v, 1+rng.IntN(30))
		}
		got := string(checkJSON(t, everything, []byte(v)))
		for range depth {
			got = mcp.Unquote(mcp.Raw(got))
		}
		if got != want {
			t.Fatalf("%s\n got %q\nwant %q", v, got, want)
		}
	}
}

func TestDeepNesting(t *testing.T) {
	v := mcp.Raw(`{"to":"\nana\u0040example.com","card":4111111111111111,"password":"hunter2"}`)
	for depth := range maxDepth + 4 {
		out := string(checkJSON(t, everything, v))
		if strings.Contains(out, "ana") || strings.Contains(out, "4111") || strings.Contains(out, "hunter") {
			t.Fatalf("something survives at depth %d", depth)
		}
		v = mcp.Quote(string(v))
	}
}

func TestMixturesStayValidAndStable(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	r := Rules{Kinds: All, Credentials: NewCredentials([]string{"secret", "111111"}), Patterns: []*Pattern{mustPattern(t, "own", `[A-Z]{5}\d?`)}}
	piece := func() string {
		var s strings.Builder
		for range 1 + rng.IntN(3) {
			text, _ := unmark(marked[rng.IntN(len(marked))])
			if rng.IntN(3) == 0 {
				text = ordinary[rng.IntN(len(ordinary))]
			}
			s.WriteString(text + []string{"", " ", "-", "\n", "@"}[rng.IntN(5)])
		}
		return quoteOddly(rng, s.String(), 50)
	}
	for range 3000 {
		if v := fmt.Sprintf(`{%s:[%s],%s:%s}`, piece(), piece(), piece(), piece()); jsontext.Value(v).IsValid() {
			checkJSON(t, r, []byte(quoteOddly(rng, v, 50)))
		}
	}
}

func TestIdentifiersAreLeftAlone(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 20000 {
		ns, a, b := 1e18+rng.Int64N(1e18), rng.Uint64(), rng.Uint64()
		v := fmt.Appendf(nil, `[%d,%d,%d,%d,"%d at %d","%016x%016x","%08x-%04d-%04d-%04d-%012d",%v,"%[14]v"]`,
			ns, ns/1e3, ns/1e6, ns/1e9, ns/1e3, ns/1e6, a, b, uint32(a), a%1e4, b%1e4, ns%1e4, b%1e12, rng.Float64()*1000)
		if out, changed := everything.JSON(v); changed {
			t.Fatalf("%s became %s", v, out)
		}
	}
}

func TestHead(t *testing.T) {
	for _, tc := range []struct {
		in    string
		limit int
		want  string
	}{
		{`{"a":"b"}`, 9, `{"a":"b"}`},
		{`{"a":"b"}`, 8, `{"a":"b"…`},
		{`{"a":"b"}`, 0, `…`},
		{`"你好"`, 5, `"你…`},
		{`{"to":"ana@example.com","n":1}`, 9, `{"to":"[REDACTED:email]…`},
		{`{"to":"ana@example.com"}`, 99, `{"to":"[REDACTED:email]"}`},
		{`{"password":"hunt`, 99, `{"password":"[REDACTED:secret]`},
		{`not JSON: ana@example.com`, 99, `not JSON: [REDACTED:email]`},
	} {
		if got := everything.Head([]byte(tc.in), tc.limit); got != tc.want {
			t.Errorf("Head(%s, %d) = %s, want %s", tc.in, tc.limit, got, tc.want)
		}
	}
}

func TestHeadIsAPrefixOfTheWhole(t *testing.T) {
	long := strings.Repeat(random, 100)
	r := Rules{Kinds: All, Credentials: NewCredentials([]string{"held" + long})}
	texts := []string{"held" + long, "sk-" + long, token[:25] + long + ".x", "https://u:" + long + "@h", pemOpen + "\n" + long + "\n" + pemClose, `{"password":"` + long + `"}`}
	for _, m := range marked {
		text, _ := unmark(m)
		texts = append(texts, text)
	}
	for _, text := range texts {
		v := mcp.Array([]mcp.Raw{mcp.Quote(text), mcp.Quote(strings.Repeat("и ", HeadSlack))})
		whole, _ := r.JSON(v)
		for limit := range 120 {
			head, cut := strings.CutSuffix(r.Head(v, limit), "…")
			if !cut || !bytes.HasPrefix(whole, []byte(head)) || !utf8.ValidString(head) || len(head) > limit+len("[REDACTED:secret]") {
				t.Fatalf("at %d: %q is no head of %.150s", limit, head, whole)
			}
		}
	}
}

func TestHasMask(t *testing.T) {
	for _, text := range []string{`"REDACTED:email]"`, `"[REDACTED]"`, `"[REDACTED:]"`, `"[REDACTED:Email]"`, `"\u0041[REDACTED:a"`, ``} {
		if HasMask([]byte(text)) {
			t.Errorf("found a mask in %s", text)
		}
	}
	rng := rand.New(rand.NewPCG(7, 8))
	for range 3000 {
		v := strings.Repeat("é\n", rng.IntN(150)) + "[REDACTED:own_1]" + strings.Repeat("x", rng.IntN(20))
		for range 1 + rng.IntN(3) {
			v = quoteOddly(rng, v, 1+rng.IntN(60))
		}
		if !HasMask([]byte(v)) {
			t.Fatalf("found no mask in %s", v)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, m := range marked {
		text, _ := unmark(m)
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"a@b.co":[4111111111111111],"c@d.co":"{\"phone\":5550199,\"password\":\"hunter2\"}"}`))
	r := Rules{Kinds: All, Credentials: NewCredentials([]string{"hunter2", `a"b\c/d`}), Patterns: []*Pattern{mustPattern(f, "own", `EMP-\d+`)}}
	f.Fuzz(func(t *testing.T, v []byte) {
		r.Head(v, len(v)/2)
		if jsontext.Value(v).IsValid() {
			checkJSON(t, r, v)
		}
		checkJSON(t, r, mcp.Quote(string(v)))
		checkJSON(t, everything, mcp.Quote(string(v)))
	})
}
