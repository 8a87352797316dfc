package offload

import (
	"bytes"
	"context"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// A search cannot be interrupted, and finding every match can take quadratic
// time, so the text is searched in windows. They overlap, which finds every
// match that is no longer than the overlap.
const (
	windowSize    = 8 << 10
	windowOverlap = 1 << 10
	longestRegexp = 1000 // instructions
	mostMatches   = 100_000
	excerptSide   = 100 // bytes on each side of a match, if its line has them
	excerptMatch  = 300
)

func compilePattern(pattern string) (finder, error) {
	re, err := regexp.Compile(pattern)
	if err == nil {
		re, err = regexp.Compile("(?m)" + pattern)
	}
	if err != nil {
		return nil, advise("The pattern is not RE2 (%.200s). Put a backslash before punctuation; there are no lookarounds or backreferences.",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if tooIntricate(pattern) {
		return nil, advise("The pattern is too intricate. Use a shorter one, with + or * in place of large counts.")
	}
	return func(ctx context.Context, text []byte) (*selection, error) { return findMatches(ctx, re, text) }, nil
}

func tooIntricate(pattern string) bool {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return false
	}
	program, err := syntax.Compile(parsed.Simplify())
	return err != nil || len(program.Inst) > longestRegexp
}

func findMatches(ctx context.Context, re *regexp.Regexp, text []byte) (*selection, error) {
	found, done := &selection{}, 0 // done is the end of the latest match
	for start := 0; start < len(text); start += windowSize {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		from := len(whole(text, max(start-windowOverlap, 0)))
		for _, m := range re.FindAllIndex(whole(text, start+windowSize+windowOverlap)[from:], -1) {
			at, end := from+m[0], from+m[1]
			if at == end || at < max(start, done) || at >= start+windowSize {
				continue
			}
			if found.cut = len(found.spans) == mostMatches; found.cut {
				return found, nil
			}
			found.spans, done = append(found.spans, excerpt(text, at, end)), end
		}
	}
	return found, nil
}

// excerpt widens a match to its line, as far as that is near.
func excerpt(text []byte, at, end int) span {
	from := max(at-excerptSide, 0)
	from += bytes.LastIndexByte(text[from:at], '\n') + 1
	for from < at && !utf8.RuneStart(text[from]) {
		from++
	}
	end = min(end, at+excerptMatch)
	to := min(end+excerptSide, len(text))
	if i := bytes.IndexByte(text[end-1:to], '\n'); i >= 0 {
		to = end - 1 + i
	}
	return span{int64(from), int64(len(whole(text, to)) - from)}
}
