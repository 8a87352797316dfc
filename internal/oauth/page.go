package oauth

import (
	"crypto/rand"
	_ "embed"
	"html/template"
	"net/http"
	"sync"
)

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

// page is what page.html shows: a form, a code, or else a notice.
type page struct {
	Title, Text, Reason  string
	Server, Origin, User string
	Form, TakesKey       bool
	Hint, Problem        string
	Code                 string
	Nonce                string
}

// The policy has no form-action, which browsers would also apply to the redirect to the issuer.
const contentPolicy = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"

func protect(h http.Header) {
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
}

func render(w http.ResponseWriter, status int, p page) {
	p.Nonce = rand.Text()
	w.Header().Set("Content-Security-Policy", contentPolicy+"; style-src 'nonce-"+p.Nonce+"'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, p) // only the connection can fail
}

func notice(w http.ResponseWriter, status int, title, text string) {
	render(w, status, page{Title: title, Text: text})
}

func (s *Source) form(w http.ResponseWriter, status int, problem string) {
	// Under no-referrer a browser posts with "Origin: null", which the gateway
	// refuses. This policy too sends nothing to any other site.
	w.Header().Set("Referrer-Policy", "same-origin")
	render(w, status, page{
		Title: "Connect to " + s.server, Server: s.server, Origin: s.origin, User: s.user,
		Form: true, TakesKey: s.up.takesKey(), Hint: s.up.SignIn.KeyHint, Problem: problem,
	})
}
