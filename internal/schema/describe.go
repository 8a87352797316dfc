package schema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var english = message.NewPrinter(language.English)

const mostMistakes = 5

// describe turns a validator's tree of errors into a few short sentences.
func describe(err error) error {
	tree, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	mistakes := leaves(tree, nil)
	slices.Sort(mistakes) // the validator visits members in no fixed order
	if mistakes = slices.Compact(mistakes); len(mistakes) > mostMistakes {
		mistakes = append(mistakes[:mostMistakes], "and more")
	}
	return errors.New(strings.Join(mistakes, "; "))
}

func leaves(e *jsonschema.ValidationError, found []string) []string {
	if len(found) > 20*mostMistakes {
		return found
	}
	if _, isChoice := e.ErrorKind.(*kind.AnyOf); isChoice && len(e.Causes) > 0 {
		var ways []string
		for _, cause := range e.Causes[:min(len(e.Causes), mostMistakes)] {
			ways = append(ways, slices.Min(append(leaves(cause, nil), "~")))
		}
		return append(found, fmt.Sprintf("%.600s", strings.Join(slices.Compact(ways), ", or ")))
	}
	for _, cause := range e.Causes {
		found = leaves(cause, found)
	}
	if len(e.Causes) > 0 {
		return found
	}
	var text string
	switch k := e.ErrorKind.(type) {
	case *kind.Pattern: // the library would repeat the value, however long
		text = "it must match " + k.Want
	case *kind.Format:
		text = "it must be a valid " + k.Want
	case *kind.Enum:
		if text = k.LocalizedString(english); len(k.Want) == 0 {
			text = "no value is allowed"
		}
	case *kind.FalseSchema, *kind.Not:
		text = "it is not allowed"
	case *kind.Maximum:
		text = "it must be at most " + decimal(k.Want)
	case *kind.Minimum:
		text = "it must be at least " + decimal(k.Want)
	default:
		text = k.LocalizedString(english)
	}
	if len(e.InstanceLocation) > 0 {
		text = fmt.Sprintf("%.100s: %s", strings.Join(e.InstanceLocation, "."), text)
	}
	if short := fmt.Sprintf("%.400s", text); short != text {
		text = short + "…"
	}
	return append(found, text)
}

func decimal(n *big.Rat) string {
	places, _ := n.FloatPrec()
	return n.FloatString(places)
}
