package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/expr"
	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
	"gatehouse/internal/schema"
)

// World is what conditions can know beside the call.
type World interface {
	Now() time.Time
	Seen(c *call.Caller, label string, within time.Duration) bool
}

// trial is the judging of one call. It is the expr.Env of its conditions.
type trial struct {
	call    *call.Call
	grants  *grants
	world   World
	steps   *[]Step // nil unless the decision is being explained
	args    any
	spent   expr.Steps
	checked int // bytes that schemas have been held to
}

// objection is why a rule refuses a call.
type objection struct{ source, message string }

// judge returns a refusal, or else sets the call's Verdict and returns nil.
func (t *trial) judge() *call.Result {
	c := t.call
	t.grants = c.Caller.Grants.(*grants)
	p := t.grants.planFor(&c.Target)
	c.Rule, c.Verdict = p.Rule, p.whole
	switch {
	case !p.Allowed && c.Target.Exists:
		return call.Hide(call.Forbidden)
	case !p.Allowed:
		return call.Hide(call.NotFound)
	case c.Method != mcp.CallTool || !c.Target.Exists:
		return nil
	case c.Target.Changed:
		return call.DefinitionRefusal(&c.Target)
	}
	if err := t.checkInput(p); err != nil {
		t.note("the tool's inputSchema", "refuses: %v", err)
		return call.Refuse(call.InvalidArguments, "The arguments are not valid: %v. Nothing was done. Correct them and call again.", err)
	}
	t.noteGrants(p)
	asked, no := t.pass(p.guards)
	if no != nil {
		return t.refuse([]*objection{no})
	}
	return t.choose(p, asked)
}

func (t *trial) checkInput(p *plan) (err error) {
	var input *schema.Schema
	if t.call.Target.Input != nil {
		input = t.call.Target.Input()
	}
	raw := t.call.Arguments()
	if p.readsArgs {
		t.args, err = mcp.Decode(raw)
	}
	switch {
	case err != nil || input == nil:
		return err
	case !p.readsArgs:
		return input.Check(raw)
	}
	if err := input.FindTwin(t.args); err != nil {
		return err
	}
	return input.CheckDecoded(t.args, len(raw))
}

// choose finds the roles that permit the call. Asked is what the guards have it wait for.
func (t *trial) choose(p *plan, asked []*config.Approval) *call.Result {
	c := t.call
	masked := c.Target.Changes() && redact.HasMask(c.Arguments())
	var few [4][]*config.Rule
	free := few[:0]
	var objections []*objection
	var awaits [][]*config.Approval
	for _, way := range p.ways {
		more, no := t.pass(way)
		if no == nil && masked && !slices.ContainsFunc(way, func(r *config.Rule) bool { return r.AllowMasks }) {
			t.note(way[0].Source, "refuses: the arguments hold a mask, and allow_masks is not set")
			no = &objection{way[0].Source, "The arguments hold a [REDACTED:…] mask that the gateway put in place of a real value, " +
				"and saving it would destroy that value. Change only the parts that have no mask, or tell the user."}
		}
		switch {
		case no != nil:
			objections = append(objections, no)
		case more != nil:
			awaits = append(awaits, slices.Concat(asked, more))
		default:
			free = append(free, way)
		}
	}
	switch {
	case len(free) == 0 && awaits == nil:
		return t.refuse(objections)
	case len(free) > 0 && len(free) < len(p.ways):
		c.Rule, c.Verdict = free[0][0].Source, terms(p.guards, free)
	}
	if len(free) > 0 {
		if awaits = nil; asked != nil {
			awaits = append(awaits, asked)
		}
	}
	if c.Verdict.Awaits = awaits; awaits != nil {
		c.Rule = awaits[0][0].Source
	}
	return nil
}

func (t *trial) refuse(objections []*objection) *call.Result {
	var messages []string
	for _, o := range objections {
		if !slices.Contains(messages, o.message) && len(messages) < 3 {
			messages = append(messages, o.message)
		}
	}
	t.call.Rule = objections[0].source
	return call.Refuse(call.Forbidden, "%s", strings.Join(messages, " Under another of your roles: "))
}

// pass holds the call to every one of the rules, and returns the approvals that it still needs.
func (t *trial) pass(rules []*config.Rule) (asked []*config.Approval, _ *objection) {
	for _, r := range rules {
		if no := t.fits(r.Schema); no != nil {
			return nil, no
		}
	}
	for _, r := range rules {
		for i := range r.Checks {
			if no := t.check(&r.Checks[i]); no != nil {
				return nil, no
			}
		}
	}
	for _, r := range rules {
		for _, a := range r.Approvals {
			due, err := true, error(nil)
			if a.When != nil {
				due, err = a.When.Holds(t)
			}
			switch {
			case err != nil:
				return nil, t.undecided(a.Source, err)
			case !due:
				t.note(a.Source, "does not apply")
			case r.OnlyLent: // inside a tenant, its admin could stand in for any approver
				t.note(a.Source, "refuses: it is the operator's to give")
				return nil, &objection{a.Source, "The call needs the approval of the gateway's operator, which cannot be asked for from this tenant."}
			case !slices.ContainsFunc(t.call.Approvers, func(c *call.Caller) bool { return c.IsAmong(a.By) }):
				t.note(a.Source, "applies")
				asked = append(asked, a)
			}
		}
	}
	return asked, nil
}

func (t *trial) undecided(source string, err error) *objection {
	t.note(source, "refuses, since it cannot be evaluated: %v", err)
	return &objection{source, fmt.Sprintf("The call is refused, because a rule cannot be checked against it: %v.", err)}
}

func (t *trial) check(check *config.Check) *objection {
	holds, err := check.Condition.Holds(t)
	if holds {
		t.note(check.Source, "holds")
		return nil
	}
	no := &objection{check.Source, ""}
	if err != nil {
		no = t.undecided(check.Source, err)
	} else {
		t.note(check.Source, "refuses")
	}
	if check.Message != nil {
		if text, err := check.Message.Value(t); err == nil {
			no.message = strings.TrimSpace(fmt.Sprintf("%s %.2000s", no.message, text))
		}
	}
	if no.message == "" {
		no.message = "A rule of the gateway does not allow this call. Do not try to get around it; tell the user."
	}
	return no
}

// maxChecked bounds the size of the arguments, times the schemas that they are held to.
const maxChecked = 128 << 20

// ownSchema is a schema with one user's values in it.
type ownSchema struct {
	*schema.Schema
	err error
}

func (t *trial) fits(rule *config.Schema) *objection {
	if rule == nil {
		return nil
	}
	if t.checked += len(t.call.Arguments()); t.checked > maxChecked {
		return t.undecided(rule.Source, expr.ErrCostly)
	}
	s := rule.Fixed
	if s == nil {
		own := t.own(rule)
		if own.err != nil {
			return t.undecided(rule.Source, own.err)
		}
		s = own.Schema
	}
	err := s.FindTwin(t.args)
	if err == nil {
		err = s.CheckDecoded(t.args, len(t.call.Arguments()))
	}
	if err == nil {
		t.note(rule.Source, "holds")
		return nil
	}
	t.note(rule.Source, "refuses: %v", err)
	return &objection{rule.Source, fmt.Sprintf("You may not use these arguments: %v.", err)}
}

func (t *trial) own(rule *config.Schema) *ownSchema {
	if known, ok := t.grants.schemas.Load(rule); ok {
		return known.(*ownSchema)
	}
	own := new(ownSchema)
	v, err := rule.Template.Value(t)
	if own.err = err; err == nil {
		if own.Schema, err = schema.Rule(expr.Encode(v)); err != nil {
			own.err = fmt.Errorf("the user's attributes do not fit in its schema: %w", err)
		}
	}
	if !errors.Is(own.err, expr.ErrCostly) { // which is this call's doing
		t.grants.schemas.Store(rule, own)
	}
	return own
}

func (t *trial) Steps() *expr.Steps { return &t.spent }

func (t *trial) Now() time.Time { return t.world.Now() }

func (t *trial) Seen(label string, within time.Duration) bool {
	return t.world.Seen(t.call.Caller, label, within)
}

func (t *trial) Variable(name string) (_ any, err error) {
	if name == "args" && t.args == nil {
		t.args, err = mcp.Decode(t.call.Arguments())
	}
	if name == "args" {
		return t.args, err
	}
	return t.call.Fact(name), nil
}
