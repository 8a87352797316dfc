package fields

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"testing"

	"github.com/theory/jsonpath"

	"gatehouse/internal/mcp"
)

func TestAnIDDoesNotMatchItsNeighbors(t *testing.T) {
	const doc = `{"me":9007199254740993,"r":[9007199254740992,9007199254740993,9007199254740994,18446744073709551615,0.1,0.10000000000000000001]}`
	for filter, want := range map[string]string{
		"@==9007199254740993":                   "9007199254740993",
		"9007199254740992 == @":                 "9007199254740992",
		"@==$.me":                               "9007199254740993",
		"@==9.007199254740993e15":               "9007199254740993",
		"@>1 && !(@>=9007199254740993)":         "9007199254740992",
		"@>$.me && @!=18446744073709551614.0":   "9007199254740994,18446744073709551615",
		"@<=0.1":                                "0.1",
		"@<1 && $.r[?@==9007199254740995]":      "",
		"count($.r[?@==$.me])==1 && @>0.1&&@<1": "0.10000000000000000001",
	} {
		if got, _ := (Filter{{list(t, "$.r[?"+filter+"]")}}).Apply(mcp.Raw(doc), 10); string(got) != `{"r":[`+want+`]}` {
			t.Errorf("%s: got %s", filter, []byte(got))
		}
	}
	for _, bad := range []string{"$[?@==18446744073709551615]", "$[?compare(@,'==',1)]", "$[?@==number('x')]", "$[?@.*==1]", "$[?@==]"} {
		if _, err := ParsePath(bad); err == nil {
			t.Errorf("%s is accepted", bad)
		}
	}
}

func TestNumbersAreOrderedAsFractionsAre(t *testing.T) {
	numbers := []string{"0", "-0", "0.0e5", "1", "1.0", "10e-1", "0.01E+2", "-1", "-1.5", "-10", "0.05", "0.5", "12", "120", "119.99", "1e400", "2e400", "-1e400", "1e-400"}
	for _, a := range numbers {
		for _, b := range numbers {
			x, _ := new(big.Rat).SetString(a)
			y, _ := new(big.Rat).SetString(b)
			if got, ok := compareNumbers(json.Number(a), json.Number(b)); !ok || cmp.Compare(got, 0) != x.Cmp(y) {
				t.Errorf("%s against %s: got %d", a, b, got)
			}
		}
	}
}

func TestOtherComparisonsMeanWhatTheyDid(t *testing.T) {
	doc, _ := mcp.Decode(mcp.Raw(`[{"a":1,"b":1.0},{"a":"x==']","b":[1,2]},{"a":null},{"a":true,"键":-2},{"a":[1],"b":[1]},{"a":{"k":1},"b":{"k":2}},{"<":3},"ab"]`))
	for _, filter := range []string{
		`@.a==@.b`, `@.a != @.b`, `@.a==null`, `true==@.a`, `@.a=="x==']"`, `@.a=='x==\']'`, `@['<']>2`, `@.键<-1`, `@>'a'`, "\n@ .a\t==\r1 ",
		`length(@.b)==2`, `length(@.a)==length(@.b)`, `value(@..k)==1`, `value(@.b[0])>=1`, `count(@.b[?@>1])>0`, `(@.a==1||(@.a==true))&&!(@.b==1)`,
		`@.a==1,?@.a==null,0`, `!match(@.a,'x.*')&&@.a!=1`, `@.b[?@<2]`, `1==1`, `@.b[-1]==2`,
	} {
		text := fmt.Sprintf("$[?%s]", filter)
		plain, plainErr := jsonpath.Parse(text)
		exact, err := ParsePath(text)
		if plainErr != nil || err != nil {
			t.Errorf("%s: %v, %v", text, plainErr, err)
		} else if got, want := exact.Select(doc), plain.Select(doc); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
