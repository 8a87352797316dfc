package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// The load of -policy: a small request, answered with an order of 1 KB as JSON
// in a text block. The tool "guarded" has rules that "order" lacks.
const orderRules = `guard "*__guarded" {
  schema = {
    required   = ["order_id"]
    properties = { order_id = { enum = user.order_ids } }
  }
  check { condition = args.amount > 0 && args.amount <= 500 }
  fields = ["$.id", "$.status", "$.note", "$.customer.name", "$.customer.email", "$.items[*].name", "$.items[*].quantity"]
  redact = ["email", "phone", "card"]
}
`

const (
	orderArguments = `"order_id":"A-2","amount":120.5,`
	orderTool      = `"inputSchema":{"type":"object","properties":{"order_id":{"type":"string"},"amount":{"type":"number"},"text":{"type":"string"}},"required":["order_id"]}}`
)

// orderRest is the order after its id, as the end of a JSON string.
var orderRest = func() string {
	var items []string
	for i, name := range []string{"Electric kettle", "Desk lamp", "USB-C cable, 2 m", "Notebook, ruled", "Fountain pen", "Ink, blue"} {
		items = append(items, fmt.Sprintf(`{"sku":"SKU-%d","name":%q,"quantity":%d,"price":%d.99,"cost":%d.25}`, 48213+i*977, name, 1+i%3, 19+i*7, 8+i*3))
	}
	return strconv.Quote(`","status":"shipped","created":"2030-01-31T09:14:07Z","customer":{"name":"Li Wei","email":"li.wei@example.com",` +
		`"phone":"+44 20 7946 0958","card":"4111 1111 1111 1111","address":"12 Mill Lane, Leeds LS1 4AB"},"items":[` + strings.Join(items, ",") +
		`],"total":337.88,"currency":"GBP","carrier":{"name":"Parcel Post","tracking":"PP204817663GB","weight_g":2840},` +
		`"note":"Leave it with the neighbour at number 14 if nobody is in, or call +44 20 7946 0958 before noon."}`)[1:]
}()

// appendOrder appends the order as a JSON string, with the call's stamp as its id.
func appendOrder(dst, quotedStamp []byte) []byte {
	return append(append(append(dst, `"{\"id\":\"`...), bytes.Trim(quotedStamp, `"`)...), orderRest...)
}

// verifyOrder checks that the reply is this call's order, whole or else filtered and masked.
func verifyOrder(reply, id []byte, guarded bool) error {
	text := valueOf(reply, `"text":`)
	ok := bytes.Equal(valueOf(reply, `"id":`), id) && bytes.HasPrefix(bytes.TrimPrefix(text, []byte(`"{\"id\":\"`)), id) && bytes.HasSuffix(text, []byte(`before noon.\"}"`))
	if !ok || bytes.Contains(text, []byte("cost")) == guarded || bytes.Contains(text, []byte("or call [REDACTED:phone]")) != guarded {
		return fmt.Errorf("wrong reply to call %s: %.1400s", id, reply)
	}
	return nil
}
