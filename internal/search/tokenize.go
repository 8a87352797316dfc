package search

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

// longestWord keeps hashes and base64, which nobody types, from filling an index.
const longestWord = 64

// Tokenize returns the terms of a text, in order and with repeats. Terms hold
// only letters, marks and digits, so they can be joined by spaces.
//
// Case, width and accents are folded, and English words are stemmed. An
// identifier gives its parts, and where only case or digits divide them the
// whole as well, so that "github" finds "GitHub". Chinese, Japanese, Korean
// and Thai give each character and each pair of neighbours.
func Tokenize(text string) (terms []string) {
	words(text, func(word string) { terms = appendTerms(terms, word) })
	return terms
}

// words calls each for every run of letters and digits, and for every character
// and pair in the scripts that do not mark where a word ends.
func words(text string, each func(word string)) {
	if !isASCII(text) {
		text = norm.NFKC.String(strings.Map(dropInvisible, text))
	}
	start, previous := -1, -1 // of the open word, and of the unspaced character just before
	for i, r := range text {
		unspaced := isUnspaced(r)
		inWord := !unspaced && (unicode.IsLetter(r) || unicode.IsDigit(r) || start >= 0 && r >= utf8.RuneSelf && unicode.IsMark(r))
		if start >= 0 && !inWord {
			each(text[start:i])
			start = -1
		} else if start < 0 && inWord {
			start = i
		}
		if !unspaced {
			previous = -1
			continue
		}
		end := i + utf8.RuneLen(r)
		if previous >= 0 {
			each(text[previous:end])
		}
		each(text[i:end])
		previous = i
	}
	if start >= 0 {
		each(text[start:])
	}
}

// dropInvisible removes what can stand inside a word without ending it.
func dropInvisible(r rune) rune {
	if r == '\u00AD' || r == '\u200C' || r == '\u200D' || r == '\u2060' || r >= '\uFE00' && r <= '\uFE0F' {
		return -1
	}
	return r
}

func isUnspaced(r rune) bool {
	if r < 0x0E00 {
		return false
	}
	return r >= 0x4E00 && r <= 0x9FFF || r == 'ー' ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai) && unicode.In(r, unicode.L, unicode.M, unicode.Nl)
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// appendTerms appends the terms of one of the words that words found.
func appendTerms(terms []string, word string) []string {
	if len(word) > 4*longestWord {
		return terms
	}
	if first, _ := utf8.DecodeRuneInString(word); isUnspaced(first) {
		return append(terms, word)
	}
	runes, start := []rune(word), 0
	for i := 1; i <= len(runes); i++ {
		if i == len(runes) && start > 0 || i < len(runes) && startsPart(runes, i) {
			if i-start > 1 && i-start <= longestWord { // the "s" of "s3" means nothing alone
				terms = append(terms, normalize(string(runes[start:i])))
			}
			start = i
		}
	}
	if len(runes) <= longestWord {
		terms = append(terms, normalize(word))
	}
	return terms
}

func startsPart(word []rune, i int) bool {
	before, here, rest := word[i-1], word[i], word[i+1:]
	switch {
	case unicode.IsDigit(before) != unicode.IsDigit(here):
		return true
	case !unicode.IsUpper(here):
		return false
	case unicode.IsUpper(before): // HTTPServer has two parts, and URLs has one
		plural := len(rest) > 0 && rest[0] == 's' && (len(rest) == 1 || !unicode.IsLower(rest[1]))
		return len(rest) > 0 && unicode.IsLower(rest[0]) && !plural
	}
	return true
}

func normalize(word string) string {
	if word = strings.ToLower(word); !isASCII(word) {
		word = norm.NFC.String(strings.Map(dropAccent, norm.NFD.String(strings.ReplaceAll(word, "ß", "ss"))))
		if !isASCII(word) {
			return word
		}
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// dropAccent leaves alone the marks of scripts in which they are vowels.
func dropAccent(r rune) rune {
	switch {
	case r >= 0x0300 && r <= 0x036F:
		return -1
	case r == 'ς':
		return 'σ'
	}
	return r
}
