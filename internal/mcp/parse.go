package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/utf8"
)

// The names that the gateway reads. Some servers match names without regard to
// case, so a name that differs from one of these only by case could make a
// server see another call than the one that was checked.
var (
	envelopeNames = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramNames    = []string{
		"name", "arguments", "_meta", "uri", "ref", "task", "taskId", "inputResponses", "requestState", "notifications",
	}
	metaNames   = []string{MetaVersion, MetaCapabilities, MetaClientInfo, MetaLogLevel, MetaProgress, MetaRelatedTask, MetaTrace}
	refNames    = []string{"type", "name", "uri"}
	resultNames = []string{"content", "resultType", "isError", "structuredContent", "_meta"}
)

// maxMembers bounds the objects of a client's message that are split into
// members, each of which costs several times its bytes.
const maxMembers = 1024

// ParseClient reads a message from a client, strictly. The message refers to
// data. On failure the message still holds the id, if that much was read.
func ParseClient(data []byte, maxDepth int) (*Message, *Error) { return parse(data, maxDepth, true) }

// ParseServer reads a message from a server. Unlike ParseClient it accepts
// names that differ only by case and half a surrogate pair, and turns bytes
// that are not UTF-8 into U+FFFD.
func ParseServer(data []byte, maxDepth int) (*Message, *Error) {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	return parse(data, maxDepth, false)
}

// CheckArguments holds a tool's arguments, given on their own, to the rules of
// ParseClient.
func CheckArguments(data []byte, maxDepth int) error {
	err := check(data, maxDepth, true)
	if err == nil && Raw(data).Kind() != '{' {
		err = errors.New("the arguments must be a JSON object")
	}
	return err
}

func check(data []byte, maxDepth int, strict bool) error {
	s := newScanner(data, maxDepth, strict)
	defer s.release()
	if _, err := s.value(); err != nil {
		return err
	}
	return s.end()
}

// Mend returns a server's value as the strictest client can read it, for what
// is published beside other servers' values. Broken Unicode becomes U+FFFD.
func Mend(v Raw, maxDepth int) (Raw, error) {
	if check(v, maxDepth, true) == nil {
		return v, nil
	}
	if err := check(v, maxDepth, false); err != nil {
		return nil, err
	}
	mended := v.Clone()
	if err := mended.Format(jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, errDuplicate // two broken names became one
	}
	return mended, nil
}

func newSplitter(v Raw) *scanner {
	s := newScanner(v, math.MaxInt16, false)
	s.splitting = true
	return s
}

// AsObject splits a value. It returns nil for anything but an object.
func AsObject(v Raw) Object {
	if v.Kind() != '{' {
		return nil
	}
	if string(v) == "{}" {
		return Object{}
	}
	s := newSplitter(v)
	defer s.release()
	if o, err := s.split(resultNames); err == nil {
		return o
	}
	return nil
}

// AsArray splits a value. It returns nil for anything but an array.
func AsArray(v Raw) (elements []Raw) {
	s := newSplitter(v)
	defer s.release()
	if s.peek() != '[' || s.array(func(e Raw) { elements = append(elements, e) }) != nil {
		return nil
	}
	return elements
}

// errShape is well-formed JSON that is not the message it should be.
var errShape = errors.New("invalid message")

func shapeError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errShape, fmt.Sprintf(format, args...))
}

func parse(data []byte, maxDepth int, strict bool) (*Message, *Error) {
	m, s := &Message{source: data}, newScanner(data, maxDepth, strict)
	defer s.release()
	switch err := s.message(m); {
	case err == nil:
		return m, nil
	case errors.Is(err, errShape) || errors.Is(err, errTooDeep) || errors.Is(err, errDuplicate):
		return m, Errorf(CodeInvalidRequest, "%v", err)
	default:
		return m, Errorf(CodeParse, "%v", err)
	}
}

func (s *scanner) message(m *Message) error {
	if s.peek() == '[' {
		return shapeError("JSON-RPC batches are not accepted: send one message at a time")
	}
	var version, id, method, failure Raw
	err := s.members(envelopeNames, func(name string) (err error) {
		switch name {
		case "jsonrpc":
			version, err = s.value()
		case "id":
			id, err = s.value()
		case "method":
			method, err = s.value()
		case "params":
			err = s.params(m)
		case "result":
			m.Result, err = s.split(resultNames)
		case "error":
			failure, err = s.value()
		default:
			_, err = s.value()
		}
		return err
	})
	if id.Kind() == '"' && id.IsValid() || id.Kind() == '0' {
		m.ID = id
	}
	if err == nil {
		err = s.end()
	}
	if err != nil {
		return err
	}
	if failure != nil && json.Unmarshal(failure, &m.Error, jsontext.AllowInvalidUTF8(true)) != nil {
		return shapeError(`"error" must be an object with a code and a message`)
	}
	m.Method = Unquote(method)
	switch {
	case string(version) != `"2.0"`:
		return shapeError(`"jsonrpc" must be "2.0"`)
	case id != nil && m.ID == nil && m.Error == nil:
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

func (s *scanner) params(m *Message) error {
	m.Params = make(Object, 0, 2)
	return s.members(paramNames, func(name string) (err error) {
		var v Raw
		switch {
		case name == "_meta":
			m.Meta, err = s.split(metaNames)
			return err
		case name == "ref" && s.strict:
			var ref Object
			ref, err = s.split(refNames)
			v = ref.JSON()
		default:
			v, err = s.value()
		}
		m.Params = append(m.Params, Member{name, v})
		return err
	})
}

// split reads the next value as an Object. It returns nil for null.
func (s *scanner) split(known []string) (Object, error) {
	var o Object
	if s.peek() == '{' {
		o = make(Object, 0, 3)
	}
	err := s.members(known, func(name string) error {
		v, err := s.value()
		o = append(o, Member{name, v})
		return err
	})
	return o, err
}

// members calls each, which must read one value, for every member of the next
// object. Null counts as an empty object.
func (s *scanner) members(known []string, each func(name string) error) error {
	if first, at := s.peek(), s.at; first != '{' {
		if _, err := s.value(); err != nil || first == 'n' {
			return err
		}
		return shapeError("the value at byte %d must be a JSON object", at)
	}
	n := 0
	return s.object(func(spelled []byte) error {
		if n++; s.strict && n > maxMembers {
			return shapeError("an object has more than %d members", maxMembers)
		}
		for _, k := range known {
			if string(spelled) == k {
				return each(k)
			}
		}
		name := string(spelled)
		for _, k := range known {
			if s.strict && strings.EqualFold(name, k) {
				return shapeError("key %q differs from %q only by case", name, k)
			}
		}
		return each(name)
	})
}
