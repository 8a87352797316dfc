package expr

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gatehouse/internal/mcp"
)

type given string

func (g given) Variable(name string) (any, error) {
	if name == "user" {
		return mcp.Decode(mcp.Raw(`{"ids":["a","b"],"most":10}`))
	}
	return mcp.Decode(mcp.Raw(g))
}
func (given) Steps() *Steps  { return new(Steps) }
func (given) Now() time.Time { return time.Date(2030, 1, 31, 23, 0, 0, 0, time.UTC) }
func (given) Seen(label string, within time.Duration) bool {
	return label == "private" && within >= time.Hour
}

func compileText(t *testing.T, text string, want Type) (*Expr, hcl.Diagnostics) {
	t.Helper()
	syntax, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(text, diags)
	}
	scope := Scope{Variables: map[string]map[string]Type{"args": nil, "user": nil}, Seen: true, Now: true, Suggest: func(string, []string) string { return "" }}
	return Compile(syntax, scope, want)
}

func TestConditions(t *testing.T) {
	// Each argument is the value of args.x, under the outcome that it must have.
	for text, outcomes := range map[string]struct{ yes, no, undecided string }{
		`args.x <= user.most`:                                        {`10|1e1|-0|9.99`, `10.0000000000000000001|1e300`, `"5"|null|true|[1]|1e1000`},
		`args.x != "admin"`:                                          {`"Admin"`, `"admin"|"\u0061dmin"`, `1|["admin"]|null`},
		`args.x == null`:                                             {`null`, `0|""`, ``},
		`args.x * 3 == 0.3 && args.x % 1 > 0`:                        {`0.1`, `0.2`, `"0.1"`},
		`1 / args.x > 0`:                                             {`2`, `-2`, `0`},
		`!contains(user.ids, args.x)`:                                {`"c"`, `"a"`, `["a"]|1|null`},
		`try(args.x.n, 0) < 5`:                                       {`{}|{"n":1}|null`, `{"n":5}`, `{"N":9}|{"n":1,"N":9}|{"n":"9"}|"{\"n\":9}"`},
		`!can(args.x.force)`:                                         {`{}`, `{"force":false}`, `{"FORCE":true}|[]`},
		`lookup(args.x, "n", 0) == 0`:                                {`{}`, `{"n":1}`, `{"N":1}`},
		`args.x == { a = [1] }`:                                      {`{"a":[1.0]}`, `{"a":[1],"b":1}|{"a":[]}|{}`, `{"A":[1]}|{"a":["1"]}`},
		`sum(args.x[*].n) <= 10`:                                     {`[]|[{"n":4},{"n":6}]`, `[{"n":11}]`, `[{}]|[{"n":"1"}]|{"n":1}`},
		`max(args.x) < 3 && min(0, args.x) == 0`:                     {`[1,2]`, `[3]|[-1]`, `[]`},
		`length(args.x) == 2`:                                        {`"网关"|[1,2]|{"a":1,"b":2}`, `"abc"`, `22`},
		`args.x[1] == "b" ? true : false`:                            {`["a","b"]`, `["a","a"]`, `["b"]|"ab"`},
		`"id-${args.x}" == "id-1.5"`:                                 {`1.50|"1.5"`, `true`, `null|[]`},
		`matches(args.x, "a|b+")`:                                    {`"a"|"bb"`, `"ab"|"a\n"`, `1`},
		`can(regex("^A-", upper(args.x)))`:                           {`"a-1"`, `"b-1"`, `1`},
		`tonumber(split("-", args.x)[1]) < 5`:                        {`"A-4"`, `"A-5"`, `"A"|"A-0x1"|"A-1e99999"`},
		`days_between("2030-01-01", args.x) <= 30`:                   {`"2030-01-31"|"2030-01-31T07:00:00+08:00"`, `"2030-01-31 00:00:01"|"0001-01-01"|"9999-01-01"`, `"31/01/2030"|"2030-02-30"|20300101`},
		`now - time(args.x) < duration("2d")`:                        {`"2030-01-30"`, `"2030-01-29"|"0001-01-01"`, `"yesterday"`},
		`hour(now, args.x) < 9 && weekday(now, args.x) == "friday"`:  {`"Asia/Shanghai"`, `"UTC"`, `"Mars"|"../x"`},
		`seen("private") && !seen("private", "1m") && args.x`:        {`true`, `false`, `"true"|1`},
		`anytrue([for k, v in args.x : k == "a" if v > 0])`:          {`{"a":1}`, `{"a":0}|{}`, `{"a":"1"}|1`},
		`alltrue([for r in args.x : alltrue([for n in r : n > 0])])`: {`[[1],[]]`, `[[1],[0]]`, `[1]`},
		`alltrue([for to in args.x : email_domain(to) == "acme.com"])`: {
			`["a@acme.com","Li <b@ACME.com>"]`, `["a@acme.com","b@acme.com.evil.test"]|["a@xacme.com"]`,
			`["a@evil.test,b@acme.com"]|["\"a@evil.test\"@acme.com"]|["a%evil.test@acme.com"]|["a@acme.com\nBcc: x"]|["acme.com"]|"a@acme.com"|["a@аcme.com"]`,
		},
		`in_domain(url_host(args.x), "acme.com")`: {
			`"https://acme.com/x"|"HTTP://A.ACME.COM.:8/"`, `"https://evil.test/acme.com"|"https://xacme.com"|"https://evil.test#.acme.com"|"http://[::1]/"`,
			`"https://acme.com@evil.test"|"https://evil.test\\.acme.com"|"acme.com"|"//acme.com"|"http://2130706433"|"http://0x7f.1"|"https://evil.test。acme.com"|" https://acme.com"`,
		},
		`in_cidr(args.x, "10.0.0.0/8")`: {`"10.1.2.3"|"::ffff:10.0.0.1"`, `"11.0.0.1"`, `"010.0.0.1"|"host"`},
		`inside(args.x, "/srv/docs/")`: {
			`"/srv/docs"|"/srv//docs/./a..b"|"/srv/docs/100%"`, `"/srv/docs2"|"/srv"`,
			`"/srv/docs/../x"|"/srv/docs/..\\x"|"docs"|"~/x"|"/srv/docs/%2e%2e/x"|"/srv/docs/a\u0000"|""|"file:///srv/docs/a"`,
		},
	} {
		e, diags := compileText(t, text, Bool)
		if diags.HasErrors() {
			t.Errorf("%s: %v", text, diags)
			continue
		}
		if _, err := e.Holds(given(`{}`)); err == nil && !strings.Contains(text, "try(") && !strings.Contains(text, "can(") {
			t.Errorf("%s can be decided without its argument", text)
		}
		for want, values := range map[string]string{"true false": outcomes.yes, "false false": outcomes.no, "false true": outcomes.undecided} {
			for _, x := range strings.FieldsFunc(values, func(r rune) bool { return r == '|' }) {
				if holds, err := e.Holds(given(`{"x":` + x + `}`)); fmt.Sprint(holds, err != nil) != want {
					t.Errorf("%s with %s: got %v, %v", text, x, holds, err)
				}
			}
		}
	}
}

func TestMistakesAreFoundWithoutACall(t *testing.T) {
	for text, want := range map[string]string{
		`"5" == 5`: "Wrong type", `length(args.x)`: "Wrong type", `now > 5`: "Wrong type", `now - 30 > now`: "Wrong type", `!"a"`: "Wrong type",
		`nope(1)`: "Unknown function", `lower()`: "Wrong number", `amount > 1`: "Unknown name", `1 / 0 > args.x`: "divided by zero",
		`matches(args.x, "(")`: "Invalid pattern", `matches(args.x, args.y)`: "its cost is known", `seen(args.x)`: "checked at load",
		`duration("30 days") > now - now`: "not a duration", `hour(now, "Mars") > 1`: "time zone", `in_cidr(args.x, "10/8")`: "range",
		`inside(args.x, "../a")`: `".."`, `args.x < 1e99999`: "out of range", `env("HOME") == ""`: "Unknown function",
		`anytrue([for a in args.x : anytrue([for b in args.y : a == b])])`: "Unbounded cost",
	} {
		if _, diags := compileText(t, text, Bool); !strings.Contains(diags.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, diags, want)
		}
	}
}

func TestAnEvaluationStopsWhenItsStepsAreSpent(t *testing.T) {
	list := "[" + strings.Repeat(`"a",`, 5000) + `"b"]`
	e, _ := compileText(t, `try(alltrue([for a in args.x : !contains(args.x, "c")]), true)`, Bool)
	if holds, err := e.Holds(given(`{"x":` + list + `}`)); holds || !errors.Is(err, ErrCostly) {
		t.Errorf("got %v, %v", holds, err)
	}
}

func TestEqualValuesAreSpelledAlike(t *testing.T) {
	e, _ := compileText(t, `{ b = args.x, a = "${user.ids}" }`, Any)
	for _, x := range []string{"1200", "1.2e3", "1200.00"} {
		if v, err := e.Value(given(`{"x":` + x + `}`)); err != nil || string(Encode(v)) != `{"a":["a","b"],"b":1200}` {
			t.Errorf("%s: got %s, %v", x, []byte(Encode(v)), err)
		}
	}
}
