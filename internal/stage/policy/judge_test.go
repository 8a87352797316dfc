package policy

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
)

// userOf loads the roles a and b, and any guards, and returns a user who has both.
func userOf(t testing.TB, a, b, guards string) *call.Caller {
	text := fmt.Sprintf("server \"s\" { url = \"http://s\" }\nrole \"a\" {\n%s\n}\nrole \"b\" {\n%s\n}\n%s\nuser \"u\" { roles = [\"a\", \"b\"] }", a, b, guards)
	cfg, err := config.Load(config.Source{Files: []config.File{{Path: "g.hcl", Text: text}}})
	if err != nil {
		t.Fatal(err)
	}
	return new(Compile(cfg).Caller(cfg.User("u")))
}

func callOf(user *call.Caller, tool, arguments string) *call.Call {
	return &call.Call{
		Caller: user, Method: mcp.CallTool, Params: mcp.Object{{Name: "arguments", Value: mcp.Raw(arguments)}},
		Target: call.Target{Kind: mcp.Tools, Server: "s", Name: tool, Full: "s__" + tool, Exists: true},
	}
}

func TestRolesCombine(t *testing.T) {
	user := userOf(t, `
allow "s__*" { redact = ["email", "phone"] }
allow "s__t" {
  check { condition = args.n < 10 }
  fields = ["$.a"]
}`, `
allow "s__t" {
  check { condition = args.n < 1000 }
  approval { when = args.n > 5 }
  fields = ["$.b"]
  redact = ["phone", "ip"]
}`, `guard "s__t" { redact = ["card"] }`)
	for n, want := range map[int]string{
		1:    "allow [$.a], and [$.b] [phone card]",
		7:    "allow [$.a] [email phone card]", // what waits for approval is not shown without it
		50:   "approval",
		5000: "deny",
	} {
		e := Explain(callOf(user, "t", fmt.Sprintf(`{"n":%d}`, n)), supposed{})
		if got := fmt.Sprint(e.Decision, " ", e.Fields, " ", e.Redact); !strings.HasPrefix(got, want) {
			t.Errorf("%d: got %s", n, got)
		}
	}
	approved := callOf(user, "t", `{"n":50}`)
	approved.Approvers = []*call.Caller{{Admin: true}}
	if e := Explain(approved, supposed{}); e.Decision != "allow" || e.Fields != "[$.b]" {
		t.Errorf("once approved: got %+v", e)
	}
}

// block is a rule that a property test can add a check to.
type block struct{ head, body string }

func render(blocks []block) (text string) {
	for _, b := range blocks {
		text += b.head + " {\n" + b.body + "}\n"
	}
	return text
}

func TestAddingADenyOrACheckNeverGrantsMore(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	pattern := func() string { return pick(`"*"`, `"s__*"`, `"s__x"`, `"s__y"`, `"*x"`) }
	check := func() string {
		return "check { condition = " + pick("args.n < 2", "args.n != 1", "args.m", "true", "user.none") + " }\n"
	}
	body := func() string {
		return pick("", "", check()) + pick("", "", "approval { when = args.n > 1 }\n") +
			pick("", `fields = ["$.a"]`+"\n", `fields = ["$.a", "$.b"]`+"\n") + pick("", `redact = ["email"]`+"\n", `redact = ["ip"]`+"\n")
	}
	lost := 0
	for range 300 {
		var before [3][]block // two roles, and the guards
		for i := range before {
			for range 1 + r.IntN(2) - i/2 {
				before[i] = append(before[i], block{[]string{"allow ", "allow ", "guard "}[i] + pattern(), body()})
			}
		}
		after, i := before, r.IntN(3)
		if after[i] = slices.Clone(before[i]); i < 2 && r.IntN(2) == 0 {
			after[i] = append(after[i], block{"deny " + pattern(), ""})
		} else if len(after[i]) == 0 {
			after[i] = append(after[i], block{"guard " + pattern(), check()})
		} else {
			after[i][r.IntN(len(after[i]))].body += check()
		}
		var users [2]*call.Caller
		for j, rules := range [][3][]block{before, after} {
			users[j] = userOf(t, render(rules[0]), render(rules[1]), render(rules[2]))
		}
		for _, arguments := range []string{`{}`, `{"n":0}`, `{"n":1,"m":true}`, `{"n":3,"m":true}`, `{"n":"0"}`} {
			for _, tool := range []string{"x", "y"} {
				had, has := powers(callOf(users[0], tool, arguments)), powers(callOf(users[1], tool, arguments))
				if slices.ContainsFunc(has, func(power string) bool { return !slices.Contains(had, power) }) {
					t.Fatalf("%s %s had %v and has %v:\n%v\n%v", tool, arguments, had, has, before, after)
				}
				lost += len(had) - len(has)
			}
		}
	}
	if lost < 300 {
		t.Errorf("only %d powers were lost, which proves little", lost)
	}
}

// powers lists what the caller can do and see, with nobody's approval and with one.
func powers(c *call.Call) (all []string) {
	for _, approvers := range [][]*call.Caller{nil, {{Admin: true}}} {
		if c.Approvers = approvers; Explain(c, supposed{}).Decision != "allow" {
			continue
		}
		seen := mcp.Raw(`{"a":1,"b":1,"c":1}`)
		if c.Verdict.Fields != nil {
			seen, _ = c.Verdict.Fields.Apply(seen, 5)
		}
		names := []string{"call"}
		for _, m := range mcp.AsObject(seen) {
			names = append(names, m.Name)
		}
		for _, kind := range []redact.Kinds{redact.Email, redact.IP} {
			if c.Verdict.Redact.Kinds&kind == 0 {
				names = append(names, fmt.Sprint("unmasked ", kind))
			}
		}
		for _, name := range names {
			all = append(all, fmt.Sprint(name, " with ", len(approvers)))
		}
	}
	return all
}

func BenchmarkDecision(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		var allows, guards strings.Builder
		for i := range n / 5 {
			_, _ = fmt.Fprintf(&allows, "allow \"s__t%d\" {\ncheck { condition = args.n < 500 }\n}\nallow \"s__w%[1]d_*\" {}\nallow \"*_%[1]d\" {}\ndeny \"s__d%[1]d*\" {}\n", i)
			_, _ = fmt.Fprintf(&guards, "guard \"s__t%d\" { redact = [\"card\"] }\n", i)
		}
		c := callOf(userOf(b, allows.String(), "", guards.String()), "t1", `{"n":5}`)
		judge := Stage(supposed{})(func(context.Context, *call.Call) *call.Result { return nil })
		b.Run(fmt.Sprint(n, " rules"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if refusal := judge(b.Context(), c); refusal != nil {
					b.Fatal(refusal.Denial)
				}
			}
		})
	}
}
