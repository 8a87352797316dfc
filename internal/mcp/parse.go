package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// JavaScript servers that cut a string inside a surrogate pair send half of
// it. Their clients accept that, so what a server sends is read leniently.
var lenient = jsontext.AllowInvalidUTF8(true)

// The names that the gateway reads. Some servers match names without regard to
// case, so a name that differs from one of these only by case could make a
// server see another call than the one that was checked.
var (
	envelopeNames = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramNames    = []string{
		"name", "arguments", "_meta", "uri", "ref", "task", "taskId", "inputResponses", "requestState", "notifications",
	}
	metaNames = []string{MetaVersion, MetaCapabilities, MetaClientInfo, MetaLogLevel, MetaProgress, MetaRelatedTask, MetaTrace}
	refNames  = []string{"type", "name", "uri"}
	// commonNames only spares an allocation for each.
	commonNames = []string{"content", "resultType", "isError", "structuredContent", "_meta"}
)

// maxMembers bounds the objects of a client's message that are split into
// members, each of which costs several times its bytes.
const maxMembers = 1024

// ParseClient reads a message from a client, strictly. The message refers to
// data. On failure the message still holds the id, if that much was read.
func ParseClient(data []byte, maxDepth int) (*Message, *Error) {
	return parse(data, maxDepth, true)
}

// ParseServer reads a message from a server. It is ParseClient but for
// accepting broken Unicode inside strings.
func ParseServer(data []byte, maxDepth int) (*Message, *Error) {
	return parse(data, maxDepth, false)
}

// CheckArguments holds a tool's arguments, given on their own, to the rules of
// ParseClient.
func CheckArguments(data []byte, maxDepth int) error {
	if tooDeep(data, maxDepth) {
		return errors.New(depthError(maxDepth).Message)
	}
	p := newParser(data, true)
	defer p.release()
	v, err := p.value()
	if err == nil {
		err = p.end()
	}
	if err != nil {
		return fmt.Errorf("the arguments are malformed JSON: %s", describe(err))
	}
	if v.Kind() != '{' {
		return errors.New("the arguments must be a JSON object")
	}
	return nil
}

// AsObject splits a value that was already parsed. It returns nil for anything
// but an object.
func AsObject(v Raw) Object {
	if v.Kind() != '{' {
		return nil
	}
	if len(v) == len("{}") {
		return Object{}
	}
	p := newParser(v, false)
	defer p.release()
	o, _ := p.object(commonNames)
	return o
}

func depthError(maxDepth int) *Error {
	return Errorf(CodeInvalidRequest, "JSON is nested more than %d levels deep", maxDepth)
}

func parse(data []byte, maxDepth int, strict bool) (*Message, *Error) {
	m := new(Message)
	if Raw(data).Kind() == '[' {
		return m, Errorf(CodeInvalidRequest, "JSON-RPC batches are not accepted: send one message at a time")
	}
	if tooDeep(data, maxDepth) {
		return m, depthError(maxDepth)
	}
	p := newParser(data, strict)
	defer p.release()
	err := p.message(m)
	if err == nil {
		return m, nil
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return m, Errorf(CodeInvalidRequest, "ambiguous JSON: %s", describe(err))
	}
	if invalid, ok := errors.AsType[shapeError](err); ok {
		return m, Errorf(CodeInvalidRequest, "invalid message: %s", invalid)
	}
	return m, Errorf(CodeParse, "malformed JSON: %s", describe(err))
}

func describe(err error) string {
	return fmt.Sprintf("%.300s", strings.TrimPrefix(err.Error(), "jsontext: "))
}

// shapeError is well-formed JSON that is not the message it should be.
type shapeError string

func (e shapeError) Error() string { return string(e) }

type parser struct {
	dec    jsontext.Decoder
	buf    bytes.Buffer // the decoder reads a bytes.Buffer in place
	data   []byte
	strict bool
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func newParser(data []byte, strict bool) *parser {
	p := parsers.Get().(*parser)
	p.data, p.strict, p.buf = data, strict, *bytes.NewBuffer(data)
	p.dec.Reset(&p.buf, jsontext.AllowInvalidUTF8(!strict))
	return p
}

func (p *parser) release() {
	p.data, p.buf = nil, bytes.Buffer{}
	p.dec.Reset(&p.buf)
	parsers.Put(p)
}

func (p *parser) message(m *Message) error {
	var version, method, failure Raw
	err := p.members(envelopeNames, func(name string) (err error) {
		switch name {
		case "jsonrpc":
			version, err = p.value()
		case "id":
			m.ID, err = p.value()
		case "method":
			method, err = p.value()
		case "params":
			err = p.params(m)
		case "result":
			m.Result, err = p.object(commonNames)
		case "error":
			failure, err = p.value()
		default:
			err = p.dec.SkipValue()
		}
		return err
	})
	validID := m.ID.Kind() == '"' || m.ID.Kind() == '0'
	hadID := m.ID != nil
	if !validID {
		m.ID = nil
	}
	if err == nil {
		err = p.end()
	}
	if err != nil {
		return err
	}
	if failure != nil && (json.Unmarshal(failure, &m.Error, lenient) != nil) {
		return shapeError(`"error" must be an object with a code and a message`)
	}
	m.Method = Unquote(method)
	switch {
	case string(version) != `"2.0"`:
		return shapeError(`"jsonrpc" must be "2.0"`)
	case hadID && !validID && m.Error == nil:
		return shapeError(`"id" must be a string or a number`)
	case method != nil && m.Method == "":
		return shapeError(`"method" must be a string`)
	case count(method != nil, m.Result != nil, m.Error != nil) != 1:
		return shapeError(`it must have exactly one of "method", "result" and "error"`)
	}
	return nil
}

func count(conditions ...bool) (n int) {
	for _, c := range conditions {
		if c {
			n++
		}
	}
	return n
}

func (p *parser) params(m *Message) error {
	m.Params = make(Object, 0, 2)
	return p.members(paramNames, func(name string) (err error) {
		var v Raw
		switch {
		case name == "_meta":
			m.Meta, err = p.object(metaNames)
			return err
		case name == "ref" && p.strict:
			var ref Object
			ref, err = p.object(refNames)
			v = ref.JSON()
		default:
			v, err = p.value()
		}
		m.Params = append(m.Params, Member{name, v})
		return err
	})
}

// object splits the next value. It returns nil for null.
func (p *parser) object(known []string) (Object, error) {
	var o Object
	if p.dec.PeekKind() == '{' {
		o = make(Object, 0, 4)
	}
	err := p.members(known, func(name string) error {
		v, err := p.value()
		o = append(o, Member{name, v})
		return err
	})
	return o, err
}

// members calls each, which must consume one value, for every member of the
// next object. Null counts as an empty object.
func (p *parser) members(known []string, each func(name string) error) error {
	open, err := p.dec.ReadToken()
	if err != nil || open.Kind() == 'n' {
		return err
	}
	if open.Kind() != '{' {
		return shapeError(fmt.Sprintf("expected a JSON object at %.100q", "/"+strings.TrimPrefix(string(p.dec.StackPointer()), "/")))
	}
	for n := 0; p.dec.PeekKind() != '}'; n++ {
		if p.strict && known != nil && n == maxMembers {
			return shapeError(fmt.Sprintf("an object has more than %d members", maxMembers))
		}
		name, err := p.name(known)
		if err == nil {
			err = each(name)
		}
		if err != nil {
			return err
		}
	}
	_, err = p.dec.ReadToken()
	return err
}

func (p *parser) name(known []string) (string, error) {
	quoted, err := p.dec.ReadValue()
	if err != nil {
		return "", err
	}
	for _, k := range known {
		if string(quoted[1:len(quoted)-1]) == k {
			return k, nil
		}
	}
	name := Unquote(quoted)
	for _, k := range known {
		if p.strict && name != k && strings.EqualFold(name, k) {
			return "", shapeError(fmt.Sprintf("key %q differs from %q only by case", name, k))
		}
	}
	return name, nil
}

// value validates the next value and returns its place in the input.
func (p *parser) value() (Raw, error) {
	v, err := p.dec.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(p.dec.InputOffset())
	return p.data[end-len(v) : end : end], nil
}

func (p *parser) end() error {
	if len(bytes.TrimLeft(p.data[p.dec.InputOffset():], " \t\r\n")) > 0 {
		return errors.New("unexpected text after the JSON value")
	}
	return nil
}
