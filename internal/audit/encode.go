package audit

import (
	"bytes"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// appendJSON encodes a record for the journal, within its bounds. It is spelled
// out because every call pays for it; a test holds it to the struct's tags.
func (r *Record) appendJSON(dst []byte) []byte {
	text := func(prefix, value string) { dst = mcp.AppendQuote(append(dst, prefix...), value) }
	optional := func(prefix, value string) {
		if value != "" {
			text(prefix, value)
		}
	}
	number := func(prefix string, n int) {
		if n != 0 {
			dst = strconv.AppendInt(append(dst, prefix...), int64(n), 10)
		}
	}
	text(`{"id":`, r.ID)
	text(`,"tenant":`, r.Tenant)
	text(`,"user":`, r.User)
	text(`,"tool":`, cut(r.Tool, maxText))
	text(`,"outcome":`, r.Outcome)
	text(`,"trace_id":`, r.Trace)
	dst = append(r.Time.AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	text(`,"method":`, cut(r.Method, maxText))
	optional(`,"key_id":`, r.Key)
	optional(`,"server":`, cut(r.Server, maxText))
	optional(`,"risk":`, r.Risk)
	optional(`,"rule":`, cut(r.Rule, maxText))
	optional(`,"approval_id":`, r.Approval)
	optional(`,"detail":`, cut(r.Detail, maxText))
	dst = strconv.AppendFloat(append(dst, `,"duration_ms":`...), r.Duration, 'f', -1, 64)
	optional(`,"arguments":`, r.Arguments)
	number(`,"arguments_bytes":`, r.ArgumentsSize)
	optional(`,"result":`, r.Result)
	number(`,"result_bytes":`, r.ResultSize)
	optional(`,"result_sha256":`, r.ResultHash)
	number(`,"count":`, r.Count)
	return append(dst, '}')
}

// entryDecoder reads the leading fields of journal lines.
type entryDecoder struct {
	dec  jsontext.Decoder
	buf  bytes.Buffer
	last sql.Entry
}

// decode reports false for a line that is not a record.
func (d *entryDecoder) decode(line []byte, at place) (sql.Entry, bool) {
	d.buf = *bytes.NewBuffer(line)
	d.dec.Reset(&d.buf, jsontext.AllowDuplicateNames(true))
	open, err := d.dec.ReadToken()
	ok := err == nil && open.Kind() == '{' && bytes.HasSuffix(line, []byte(hashSuffix))
	// next reuses the previous line's string, which is usually the same.
	next := func(previous string) string {
		var v mcp.Raw
		if ok = ok && d.dec.SkipValue() == nil; ok {
			v, err = d.dec.ReadValue()
		}
		if ok = ok && err == nil && v.Kind() == '"'; ok && string(v[1:len(v)-1]) == previous && bytes.IndexByte(v, '\\') < 0 {
			return previous
		}
		return mcp.Unquote(v)
	}
	id, badID := call.ParseID(next(""))
	e := sql.Entry{ID: id, Place: int64(at)}
	e.Tenant, e.User, e.Tool, e.Outcome, e.Trace = next(d.last.Tenant), next(d.last.User), next(d.last.Tool), next(d.last.Outcome), next("")
	if idInTrace(e.Trace) == id {
		e.Trace = ""
	}
	d.last = e
	return e, ok && badID == nil
}
