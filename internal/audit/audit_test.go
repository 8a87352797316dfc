package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheEncoderWritesEveryField(t *testing.T) {
	var want Record
	v := reflect.ValueOf(&want).Elem()
	for i := range v.NumField() {
		switch f := v.Field(i); f.Kind() {
		case reflect.String:
			f.SetString(fmt.Sprint("\"é\n", i))
		case reflect.Int:
			f.SetInt(int64(i))
		case reflect.Float64:
			f.SetFloat(0.125)
		default:
			f.Set(reflect.ValueOf(time.Unix(1e9, 5).UTC()))
		}
	}
	want.Hash = "" // the journal's to add
	var got Record
	if err := json.Unmarshal(want.appendJSON(nil), &got, json.RejectUnknownMembers(true)); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func journalFiles(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "audit", "*.jsonl")))
}

// chainLength checks the chain as the manual describes it.
func chainLength(t *testing.T, dir string) (n int) {
	t.Helper()
	previous := ""
	for _, path := range journalFiles(dir) {
		for line := range strings.Lines(string(must(os.ReadFile(path)))) {
			i := strings.LastIndex(line, `,"hash":"`)
			if !strings.HasSuffix(line, "\n") {
				continue
			}
			previous = fmt.Sprintf("%x", sha256.Sum256([]byte(previous+line[:i])))
			if n++; line[i:] != `,"hash":"`+previous+"\"}\n" {
				t.Fatalf("record %d breaks the chain: %s", n, line)
			}
		}
	}
	return n
}

func TestTheChainHoldsAcrossFilesRestartsAndATornTail(t *testing.T) {
	dir, total := t.TempDir(), 0
	for _, tail := range []string{`{"id":"torn","tenant":"t`, strings.Repeat("\x00", 3*maxLine), ""} {
		l := must(Open(t.Context(), dir))
		l.journal.mu.Lock()
		l.journal.segmentSize = 4 << 10
		l.journal.mu.Unlock()
		var writers sync.WaitGroup
		for range 8 {
			total += 20
			writers.Go(func() {
				for range 20 {
					if err := l.Write(Record{Tenant: "t", Outcome: OK, Detail: `,"hash":"` + "\n"}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		if got := len(must(l.List(t.Context(), Query{Tenant: "t", Limit: 1000}))); got != total {
			t.Errorf("listed %d records, want %d", got, total)
		}
		if got := must(l.List(t.Context(), Query{Tenant: "other", Limit: 1000})); len(got) > 0 {
			t.Errorf("another tenant got %d records", len(got))
		}
		check(t, l.Close())
		files := journalFiles(dir)
		last := files[len(files)-1]
		check(t, os.WriteFile(last, append(must(os.ReadFile(last)), tail...), 0o600))
	}
	if got := chainLength(t, dir); got != total || len(journalFiles(dir)) < 10 {
		t.Errorf("the chain has %d records in %d files, want %d in many", got, len(journalFiles(dir)), total)
	}
}

func TestPagesMissAndRepeatNothing(t *testing.T) {
	l := must(Open(t.Context(), t.TempDir()))
	defer func() { check(t, l.Close()) }()
	for i := range 100 {
		check(t, l.Write(Record{Tenant: "t", User: fmt.Sprint("u", i%2), Outcome: OK, Detail: fmt.Sprint(i)}))
	}
	next := 99
	for q := (Query{Tenant: "t", User: "u1", Outcome: OK, Limit: 7}); ; {
		page := must(l.List(t.Context(), q))
		if len(page) == 0 {
			break
		}
		for _, r := range page {
			if r.Detail != fmt.Sprint(next) {
				t.Fatalf("got record %s, want %d", r.Detail, next)
			}
			next, q.Before = next-2, must(call.ParseID(r.ID))
		}
	}
	if next != -1 {
		t.Errorf("the pages ended before record %d", next)
	}
}

func TestAShortenedJournalIsNoticed(t *testing.T) {
	dir := t.TempDir()
	l := must(Open(t.Context(), dir))
	check(t, errors.Join(l.Write(Record{}), l.Close(), os.Truncate(journalFiles(dir)[0], 0)))
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "records were removed") {
		t.Errorf("got %v", err)
	}
}

func newCall(risk config.Risk) *call.Call {
	c := &call.Call{Caller: &call.Caller{Tenant: "t"}, Method: mcp.CallTool, Peer: call.Deaf{}}
	c.Target.Exists, c.Target.Risk = true, risk
	return c
}

func TestOnlyACallThatChangesSomethingIsSyncedBeforeItGoes(t *testing.T) {
	dir := t.TempDir()
	j := must(openJournal(filepath.Join(dir, "audit")))
	l := &Log{journal: j} // with no workers, nothing is synced unless the test does it
	forwarded := make(chan bool, 1)
	path := call.Chain(func(context.Context, *call.Call) *call.Result {
		forwarded <- true
		return &call.Result{Body: mcp.Object{}}
	}, l.Stage, l.Commit)

	path(t.Context(), newCall(config.RiskRead))
	if <-forwarded; chainLength(t, dir) != 1 {
		t.Fatal("a read returned before its record was written")
	}
	done := make(chan *call.Result)
	go func() { done <- path(t.Context(), newCall(config.RiskWrite)) }()
	select {
	case <-j.urgent:
	case <-forwarded:
		t.Fatal("a write was forwarded with no sync")
	}
	if len(forwarded) > 0 || !bytes.Contains(must(os.ReadFile(journalFiles(dir)[0])), []byte(`"outcome":"started"`)) {
		t.Fatal("a write did not wait behind its record")
	}
	must(j.sync())
	if res := <-done; res.Denial != nil || chainLength(t, dir) != 3 {
		t.Errorf("got %+v, and %d records", res.Denial, chainLength(t, dir))
	}
}

func TestAResultThatCannotBeRecordedIsWithheld(t *testing.T) {
	for risk, want := range map[config.Risk]call.Code{config.RiskRead: call.Unavailable, config.RiskWrite: call.OutcomeUnknown} {
		l := must(Open(t.Context(), t.TempDir()))
		res := call.Chain(func(context.Context, *call.Call) *call.Result {
			check(t, l.Close())
			return &call.Result{Body: mcp.Object{}}
		}, l.Stage, l.Commit)(t.Context(), newCall(risk))
		if res.Body != nil || res.Denial.Code != want {
			t.Errorf("%s: got %+v", risk, res)
		}
	}
}
