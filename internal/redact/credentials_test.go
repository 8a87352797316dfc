package redact

import (
	"encoding/base64"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
)

const tokenCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

func randomText(rng *rand.Rand, characters string, n int) string {
	from, text := []rune(characters), make([]rune, n)
	for i := range text {
		text[i] = from[rng.IntN(len(from))]
	}
	return string(text)
}

func TestCredentials(t *testing.T) {
	r := Rules{Credentials: NewCredentials([]string{"hunter2", "ter2go", "p@ss w/rd", `a\b"c\n`, "secret"})}
	for _, m := range []string{
		"x«secret|hunter2»x", "«secret|hunter2go»", "?p=«secret|p%40ss+w%2Frd»&", "«secret|p%40ss%20w%2frd»", "«secret|aHVudGVyMg==» x",
		`log {"p":"«secret|a\\b\"c\\n»"}`, "a «secret|secret»", "hunter3 Hunter2",
	} {
		if text, want := unmark(m); r.Text(text) != want || r.Text(want) != want {
			t.Errorf("Text(%q) = %q, want %q", text, r.Text(text), want)
		}
	}
	if NewCredentials(nil) != nil || NewCredentials([]string{"short"}) != nil {
		t.Error("no usable value must give nil")
	}
}

func TestCredentialsAreFoundInEverySpelling(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 10))
	for range 60 {
		characters := []string{tokenCharacters, tokenCharacters + "/+=", tokenCharacters + "\"\\<&%:é密，😀"}[rng.IntN(3)]
		values := make([]string, 1+rng.IntN(100))
		shortest := 6 + rng.IntN(40)
		for i := range values {
			values[i] = randomText(rng, characters, shortest+rng.IntN(60))
		}
		r := Rules{Credentials: NewCredentials(values)}
		for range 100 {
			value := values[rng.IntN(len(values))]
			spelled := []string{value, value, url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte("ab"[:rng.IntN(3)] + value))}[rng.IntN(4)]
			v := strings.Repeat("*", 1+rng.IntN(300)) + spelled + strings.Repeat("*", rng.IntN(9))
			depth := 1 + rng.IntN(3)
			for range depth {
				v = quoteOddly(rng, v, 1+rng.IntN(300))
			}
			got := string(checkJSON(t, r, []byte(v)))
			for range depth {
				got = mcp.Unquote(mcp.Raw(got))
			}
			// In base64, the other bytes and the padding may remain.
			if rest, ok := strings.CutSuffix(strings.Trim(got, "*="), "[REDACTED:secret]"); !ok || len(rest) > 2 {
				t.Fatalf("%q as %s became %q", value, v, got)
			}
		}
	}
}
