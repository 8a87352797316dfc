package oauthtest

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// personHeader stands in for a login at the Issuer.
const personHeader = "X-Person"

// Browser keeps cookies and follows redirects.
type Browser struct {
	// StopAt is a path to which no redirect is followed.
	StopAt string

	person string
	client http.Client
}

// NewBrowser returns the browser of someone who is logged in at every Issuer.
func NewBrowser(person string) *Browser {
	jar, _ := cookiejar.New(nil) // it cannot fail
	b := &Browser{person: person}
	b.client = http.Client{Jar: jar, Timeout: time.Minute, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if r.URL.Path == b.StopAt {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	return b
}

// Page is where a browser ended. If it got no answer, Status is zero and Text says why.
type Page struct {
	Status int
	Header http.Header
	Text   string
}

// Code returns the one-time code on the page, if there is one.
func (p Page) Code() string {
	return strings.TrimPrefix(regexp.MustCompile(`id="code">[^<]+`).FindString(p.Text), `id="code">`)
}

// Says reports whether the page shows the text.
func (p Page) Says(text string) bool { return strings.Contains(html.UnescapeString(p.Text), text) }

// Open gets a page, with a key in the Authorization header unless it is empty.
func (b *Browser) Open(address, key string) Page {
	return b.do(http.MethodGet, address, "", key)
}

// Submit posts a link's form.
func (b *Browser) Submit(address, key, apiKey string) Page {
	return b.do(http.MethodPost, address, url.Values{"key": {key}, "api_key": {apiKey}}.Encode(), "")
}

func (b *Browser) do(method, address, form, key string) Page {
	req, err := http.NewRequest(method, address, strings.NewReader(form))
	if err != nil {
		return Page{Text: err.Error()}
	}
	if req.Header.Set(personHeader, b.person); key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	if method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Origin", req.URL.Scheme+"://"+req.URL.Host)
	}
	res, err := b.client.Do(req)
	if err != nil {
		return Page{Text: err.Error()}
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return Page{res.StatusCode, res.Header, string(text)}
}
