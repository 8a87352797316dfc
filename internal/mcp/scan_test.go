package mcp

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

var samples = []string{
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":[1,-0.5e+3,true,false,null,"\u00e9\n\"\\"]},"_meta":{}}}`,
	`{"result":{"content":[{"text":"世界 \ud83d\ude00"}]},"jsonrpc":"2.0","id":"x"}`,
	" [ {\"a\" : 1,\r\n\"\\u0061b\":2, \"ab2\":{}} , [] ]\t",
	`{"a":1,"\u0061":2}`, `"\ud83d"`, `"\udc00\ud83d"`, "\"\xff\"", `01`, `1.`, `-`, `1e`, `{"a":1,}`, `[1,]`, `"\u+123"`, `"\u1_23"`, "\"\x7f\"", "\x00",
	`"` + strings.Repeat("plain text ", 300) + `\t` + strings.Repeat("more", 400) + `"`,
	manyKeys(60),
	`["` + strings.Repeat(`a\\\"世\n\u00e9\\\\ \ud83d\ude00\/word `, 9) + `","` + strings.Repeat(`\"`, 70) + `x` + strings.Repeat(`\\`, 70) + `"]`,
}

func manyKeys(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `,"%d":0`, i)
	}
	return "{" + b.String()[1:] + "}"
}

// agree holds the scanner to jsontext's verdict.
func agree(t *testing.T, data []byte) {
	t.Helper()
	for _, strict := range []bool{true, false} {
		s := newScanner(data, 10_000, strict)
		v, err := s.value()
		if err == nil {
			err = s.end()
		}
		s.release()
		want := Raw(data).IsValid(jsontext.AllowInvalidUTF8(!strict))
		// Whether two broken names are the same is not worth agreeing on.
		moot := !strict && !Raw(data).IsValid(jsontext.AllowDuplicateNames(true)) && !want &&
			Raw(data).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		if (err == nil) != want && !moot {
			t.Fatalf("strict %v: %.300q: got %v, and jsontext says valid is %v", strict, data, err, want)
		}
		if err == nil && !bytes.Equal(v, bytes.TrimSpace(data)) {
			t.Fatalf("%.300q was read as %.300q", data, []byte(v))
		}
	}
	if m, err := ParseClient(data, 128); err == nil {
		encoded := m.Append(nil)
		if again, err := ParseClient(encoded, 128); err != nil || bytes.ContainsAny(encoded, "\r\n") || !bytes.Equal(again.Append(nil), encoded) {
			t.Fatalf("%.300q was encoded as %.300q: %v", data, encoded, err)
		}
	}
}

func TestScannerAgreesWithJSONText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const alphabet = "\"\\{}[],:0159-+.eEudcn \n\x00\x1f !#\x7f\x80\xe4\xff"
	for _, sample := range samples {
		agree(t, []byte(sample))
		for range 3000 {
			data := []byte(sample)
			for range 1 + random.IntN(2) {
				data[random.IntN(len(data))] = alphabet[random.IntN(len(alphabet))]
			}
			agree(t, data)
			agree(t, data[:random.IntN(len(data))])
		}
	}
}

func TestEveryByteIsSeenAtEveryPlaceInALongString(t *testing.T) {
	for _, at := range []int{0, 1, 7, 8, 255, 256, 257, 1279, 1280, 1281, 2990, 2999} {
		for c := range 256 {
			text := bytes.Repeat([]byte("a"), 3000)
			text[at] = byte(c)
			want := len(text)
			if c < ' ' || c == '"' || c == '\\' {
				want = at
			}
			if got := plainPrefix(text); got != want {
				t.Fatalf("byte %#x at %d: got %d, want %d", c, at, got, want)
			}
		}
	}
}

func TestDepthIsBoundedExactly(t *testing.T) {
	for depth, want := range map[int]bool{128: true, 129: false} {
		data := `{"a":` + strings.Repeat("[", depth-1) + `"[[["` + strings.Repeat("]", depth-1) + `}`
		if err := CheckArguments([]byte(data), 128); (err == nil) != want {
			t.Errorf("depth %d: %v", depth, err)
		}
	}
}

func FuzzScanner(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(agree)
}

func BenchmarkParse(b *testing.B) {
	for name, arguments := range map[string]string{
		"small":   `{"text":"hello"}`,
		"plain":   `{"text":"` + strings.Repeat("abcdefgh", 8192) + `"}`,
		"escaped": `{"text":"` + strings.Repeat(`a \"世界\"\n`, 4096) + `"}`,
		"nested":  `{"rows":[` + strings.Repeat(`{"id":12345,"name":"abc","tags":["a","b"]},`, 1500) + `0]}`,
	} {
		data := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":` + arguments + `}}`)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if _, err := ParseClient(data, 128); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestWhatAServerSentCanAlwaysBeEncodedAndMendedOrRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"a" : 1.10}`: `{"a" : 1.10}`, `{"a":"\ud83d","b":1.10}`: "{\"a\":\"\uFFFD\",\"b\":1.10}", "{\"\xff\":1,\"\xfe\":2}": "", `[[[1]]]`: "",
	} {
		Marshal(Raw(text))
		if got, err := Mend(Raw(text), 2); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", text, []byte(got), err)
		}
	}
}
