// Command pii measures the recall and precision of redaction on labelled text.
//
//	go run ./bench/pii [-v] FOLDER
//
// FOLDER holds samples.jsonl, whose lines have a text and its spans, labelled
// with Presidio's entity types and counted in code points. A label counts as
// recalled only if a finding of its kind covers all of it. A finding counts as
// right if it overlaps a label of its kind.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/redact"
)

type sample struct {
	Text  string `json:"text"`
	Spans []struct {
		Type  string `json:"entity_type"`
		Start int    `json:"start_position"`
		End   int    `json:"end_position"`
	} `json:"spans"`
}

var kindOf = map[string]string{
	"CREDIT_CARD": "card", "EMAIL_ADDRESS": "email", "IBAN_CODE": "iban",
	"IP_ADDRESS": "ip", "PHONE_NUMBER": "phone", "US_SSN": "ssn",
}

type tally struct{ labelled, recalled, found, right int }

func main() {
	verbose := flag.Bool("v", false, "print each miss and each wrong finding")
	if flag.Parse(); flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: pii [-v] FOLDER")
		os.Exit(2)
	}
	if err := run(flag.Arg(0), *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "pii:", err)
		os.Exit(1)
	}
}

func run(folder string, verbose bool) error {
	data, err := os.ReadFile(filepath.Join(folder, "samples.jsonl"))
	if err != nil {
		return err
	}
	tallies := map[string]*tally{}
	for _, name := range redact.KindNames {
		tallies[name] = new(tally)
	}
	for line := range bytes.Lines(data) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			return fmt.Errorf("read sample: %w", err)
		}
		for _, mistake := range score(s, tallies) {
			if verbose {
				fmt.Printf("%s in %q\n", mistake, s.Text)
			}
		}
	}
	fmt.Println("| Kind | Labelled | Found | Recall | Precision |\n| --- | --- | --- | --- | --- |")
	for _, name := range redact.KindNames {
		if t := tallies[name]; *t != (tally{}) {
			fmt.Printf("| %s | %d | %d | %s | %s |\n", name, t.labelled, t.found, ratio(t.recalled, t.labelled), ratio(t.right, t.found))
		}
	}
	return nil
}

// score adds one sample to the tallies, and describes the mistakes made on it.
func score(s sample, tallies map[string]*tally) (mistakes []string) {
	found := redact.Rules{Kinds: redact.All}.Find(s.Text)
	for i, f := range found {
		found[i].Start, found[i].End = utf8.RuneCountInString(s.Text[:f.Start]), utf8.RuneCountInString(s.Text[:f.End])
	}
	var labels []redact.Finding
	for _, span := range s.Spans {
		if name, ok := kindOf[span.Type]; ok {
			labels = append(labels, redact.Finding{Start: span.Start, End: span.End, Name: name})
		}
	}
	for _, l := range labels {
		tallies[l.Name].labelled++
		if slices.ContainsFunc(found, func(f redact.Finding) bool { return f.Name == l.Name && f.Start <= l.Start && f.End >= l.End }) {
			tallies[l.Name].recalled++
		} else {
			mistakes = append(mistakes, fmt.Sprintf("missed %s at %d", l.Name, l.Start))
		}
	}
	for _, f := range found {
		tallies[f.Name].found++
		if slices.ContainsFunc(labels, func(l redact.Finding) bool { return f.Name == l.Name && f.Start < l.End && f.End > l.Start }) {
			tallies[f.Name].right++
		} else {
			mistakes = append(mistakes, fmt.Sprintf("wrong %s at %d", f.Name, f.Start))
		}
	}
	return mistakes
}

func ratio(part, whole int) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.3f", float64(part)/float64(whole))
}
