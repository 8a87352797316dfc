package rest

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

const (
	maxName        = 64
	maxDescription = 2000
)

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// identifier makes text a name that every model's API accepts for a tool.
func identifier(text string) string { return spell(text, "_-") }

// argumentName is identifier for arguments, which may also hold dots.
func argumentName(text string) string { return spell(text, "_-.") }

func spell(text, punctuation string) string {
	name := strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(punctuation, r) }), "_")
	if len(name) > maxName {
		return withDigest(name, text)
	}
	return name
}

// withDigest tells name from its twins by a suffix that depends only on what it stands for.
func withDigest(name, meaning string) string {
	sum := sha256.Sum256([]byte(meaning))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return name[:min(len(name), maxName-len(suffix))] + suffix
}

// generatedName makes get_pets_by_id of GET /pets/{id}.
func generatedName(method, path string) string {
	return identifier(strings.ToLower(method) + strings.ReplaceAll(path, "{", "/by/"))
}

// shorten trims text, and cuts it to about limit bytes.
func shorten(text string, limit int) string {
	if text = strings.TrimSpace(text); len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
