package config

import (
	"crypto/rand"
	"os"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"gatehouse/internal/expr"
)

// loading is what all the bodies of one config share.
type loading struct {
	diags       *hcl.Diagnostics
	context     *hcl.EvalContext
	untrusted   bool              // it is a tenant's document
	held        held              // the credentials that env() and secret() have given, in order
	keys        map[string]string // users' keys, and whose they are
	issuers     []*Issuer
	secretBytes int
	folded      expr.Steps
	secrets     map[string]string
	missing     []string // the secrets that were asked for and are not set
	expressions []*expr.Expr
	postponed   []func()
}

func newLoading() *loading {
	l := &loading{diags: new(hcl.Diagnostics), keys: map[string]string{}}
	l.context = &hcl.EvalContext{Functions: map[string]function.Function{
		"secret": function.New(&function.Spec{
			Params: []function.Parameter{{Name: "name", Type: cty.String}},
			Type:   function.StaticReturnType(cty.String),
			Impl:   l.secret,
		}),
		"env": function.New(&function.Spec{
			Params:   []function.Parameter{{Name: "name", Type: cty.String}},
			VarParam: &function.Parameter{Name: "default", Type: cty.String},
			Type:     function.StaticReturnType(cty.String),
			Impl:     l.env,
		}),
	}}
	return l
}

func (l *loading) env(args []cty.Value, _ cty.Type) (cty.Value, error) {
	if len(args) > 2 {
		return cty.NilVal, function.NewArgErrorf(2, "env takes a name and at most one default")
	}
	name := args[0].AsString()
	if value := os.Getenv(name); value != "" {
		l.held.named(name, "=", value)
		return cty.StringVal(value), nil
	}
	if len(args) == 2 {
		return args[1], nil
	}
	return cty.NilVal, function.NewArgErrorf(0, "the environment variable %s is not set, or is empty", name)
}

// later runs a check once every block has been read.
func (l *loading) later(check func()) { l.postponed = append(l.postponed, check) }

// SecretName is what a stored secret may be called.
var SecretName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

// unknownSecret stands for one that is not at hand. It cannot be guessed, since it may end up as a user's key.
var unknownSecret = "unset-" + strings.ToLower(rand.Text())

func (l *loading) secret(args []cty.Value, _ cty.Type) (cty.Value, error) {
	name := args[0].AsString()
	if !SecretName.MatchString(name) {
		return cty.NilVal, function.NewArgErrorf(0, "a secret's name is letters, digits, dots, dashes and underscores")
	}
	value, found := l.secrets[name]
	if !found {
		if value = unknownSecret + "-" + name; l.secrets != nil {
			l.missing = append(l.missing, name)
		}
	}
	if l.secretBytes += len(value); l.untrusted && l.secretBytes > 4*MaxDocument {
		return cty.NilVal, function.NewArgErrorf(0, "the document reads too many secrets")
	}
	if found {
		l.held.secret(value)
	}
	return cty.StringVal(value), nil
}
