package schema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
)

func mustPublish(t *testing.T, text string) *Schema {
	t.Helper()
	s, err := Published(mcp.Raw(text))
	if err != nil {
		t.Fatal(text, err)
	}
	return s
}

func TestWhatOnlyTheServerCanJudgeIsLeftToIt(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, test := range [][3]string{ // a property's schema, a value that passes, and one that does not
		{`{"type":"string","pattern":"^(?!a)"}`, `"a"`, `1`},
		{`{"type":"string","not":{"pattern":"^(?!a)"}}`, `"a"`, `1`},
		{`{"pattern":"^\\w+$"}`, `"网关"`, `"a b"`},
		{`{"pattern":"^[\\u0061]$"}`, `"a"`, `"b"`},
		{`{"type":"string","format":"uri"}`, `"no scheme"`, `null`},
		{`{"minimum":0,"exclusiveMinimum":true}`, `1`, `0`},
		{`{"type":"integer","maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`},
		{`{"minLength":999}`, `"` + long + `"`, `"x"`},
		{`{"type":"number"}`, `1e300`, `1e99999999`},
	} {
		s := mustPublish(t, `{"type":"object","properties":{"x":`+test[0]+`}}`)
		if good, bad := s.Check(mcp.Raw(`{"x":`+test[1]+`}`)), s.Check(mcp.Raw(`{"x":`+test[2]+`}`)); good != nil || bad == nil {
			t.Errorf("%s: got %v and %v", test[0], good, bad)
		}
	}
}

func TestACheckThatWouldNeverEndIsStopped(t *testing.T) {
	var levels []string
	for i := range 60 {
		levels = append(levels, fmt.Sprintf(`"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	const branch = `{"properties":{"a":{"$ref":"#"}},"required":["a"]}`
	for text, value := range map[string]string{
		`{"$ref":"#/$defs/d0","$defs":{` + strings.Join(levels, ",") + `,"d60":{}}}`: `{}`,
		`{"anyOf":[` + branch + `,` + branch + `]}`:                                  strings.Repeat(`{"a":`, 60) + `{}` + strings.Repeat("}", 60),
	} {
		if err := mustPublish(t, text).Check(mcp.Raw(value)); !errors.Is(err, errCostly) {
			t.Errorf("got %v", err)
		}
	}
}

func TestARuleImpliesTypesButNotUnderANegation(t *testing.T) {
	s, err := Rule(mcp.Raw(`{"properties":{"n":{"maximum":5},"to":{"format":"email"},"p":{"not":{"pattern":"^/etc"}},"rows":{"items":{"required":["id"]}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{
		`{"n":5,"to":"a@b.c","p":"/srv","other":{"N":1}}`: "", `{"n":"6"}`: "n: got string", `{"n":5.5}`: "n: it must be at most 5", `{"to":"a"}`: "valid email",
		`{"p":["/etc"]}`: "not allowed", `{"N":6}`: "only by case", `{"rows":[{"id":1,"ID":2}]}`: "only by case",
	} {
		v, _ := mcp.Decode(mcp.Raw(value))
		if err := errors.Join(s.FindTwin(v), s.CheckDecoded(v, len(value))); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestALoosenedSchemaAcceptsWhatFiltersLeave(t *testing.T) {
	const text = `{"type":"object","required":["rows","mail"],"additionalProperties":false,"properties":{` +
		`"required":{"type":"integer","minimum":1,"description":"Kept."},"mail":{"type":"string","pattern":"@"},"twin":{"$ref":"#/properties/one/oneOf/0"},` +
		`"one":{"oneOf":[{"required":["a"]},{"required":["b"]}]},"rows":{"type":"array","minItems":2,"uniqueItems":true,"items":{"$ref":"#/$defs/row"}}},` +
		`"$defs":{"row":{"type":"object","required":["id"]}}}`
	loose := Loosen(mcp.Raw(text))
	s := mustPublish(t, string(loose))
	if err := s.Check(mcp.Raw(`{"required":"[REDACTED:card]","mail":"[REDACTED:email]","one":{},"rows":[{},{}],"[REDACTED:email]":1}`)); err != nil {
		t.Error(err)
	}
	if s.Check(mcp.Raw(`{"rows":[1]}`)) == nil || !strings.Contains(string(loose), "Kept.") {
		t.Errorf("it no longer describes: %s", []byte(loose))
	}
}

func TestAdmitAcceptsTheMemberAndStillRefusesMisfits(t *testing.T) {
	for text, values := range map[string][2]string{ // one that fits, and one that does not
		`{"type":"object","required":["a"],"additionalProperties":false,"properties":{"a":{"$ref":"#/properties/b"},"b":{"type":"string"}}}`: {`{"a":""}`, `{"b":""}`},
		`{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/x","definitions":{"x":{"required":["a"]}}}`:              {`{"a":1}`, `{}`},
		`{"type":"object","additionalProperties":{"type":"number"},"minProperties":2}`:                                                       {`{"a":1,"b":2}`, `{"a":1,"b":""}`},
		`{"type":"object","allOf":[{"properties":{"a":true}}],"unevaluatedProperties":false}`:                                                {`{"a":1}`, `{"b":1}`},
		`{"type":"array","items":{"type":"number"}}`:                                                                                         {`[1]`, `[""]`},
	} {
		s := mustPublish(t, string(Admit(mcp.Raw(text), "m")))
		if err := errors.Join(s.Check(mcp.Raw(`{"m":{}}`)), s.Check(mcp.Raw(values[0]))); err != nil || s.Check(mcp.Raw(values[1])) == nil {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestBreaksDependOnWhoWrites(t *testing.T) {
	for _, test := range [][4]string{ // before, after, and what breaks as input and as output
		{`{"type":"integer"}`, `{"type":"number"}`, ``, `x changes its type from [integer] to [number]`},
		{`{"enum":["a","b"]}`, `{"enum":["a"]}`, `x takes fewer values`, ``},
		{`{"maximum":9}`, `{"maximum":5}`, `x has tighter bounds, or another pattern`, ``},
		{`{"items":{"properties":{"a":{}}}}`, `{"items":{"properties":{"a":{},"b":{}},"required":["a"]}}`, `x[].a is now required`, ``},
		{`{"properties":{"a":{},"b":{}},"required":["a","b"]}`, `{"properties":{"a":{}}}`, `x.b is gone`, `x.a may now be missing;x.b is gone`},
		{`{"$ref":"#"}`, `{"$ref":"#","description":"Recursive."}`, ``, ``},
	} {
		before, after := mustPublish(t, `{"properties":{"x":`+test[0]+`}}`), mustPublish(t, `{"properties":{"x":`+test[1]+`}}`)
		if in, out := strings.Join(Breaks(before, after, false), ";"), strings.Join(Breaks(before, after, true), ";"); in != test[2] || out != test[3] {
			t.Errorf("%s to %s: got %q and %q", test[0], test[1], in, out)
		}
	}
}

func TestADefaultMakesAPropertyOptionalButNotInARule(t *testing.T) {
	const text = `{"required":["a","b"],"properties":{"a":{"default":null},"b":{"required":["c"],"properties":{"c":{"default":0}}}}}`
	s := mustPublish(t, text)
	if err := s.Check(mcp.Raw(`{"b":{}}`)); err != nil || s.Check(mcp.Raw(`{"a":1}`)) == nil {
		t.Errorf("only b should be required: %v", err)
	}
	if rule, err := Rule(mcp.Raw(text)); err != nil || rule.Check(mcp.Raw(`{"b":{"c":1}}`)) == nil {
		t.Errorf("a rule does not require a: %v", err)
	}
}
