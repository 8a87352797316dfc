package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

const token = "real/Token+0123456789"

func tokenPolicy(port string, root []byte) Policy {
	return Policy{
		Allow: allow("*.test:"+port, "localhost:"+port), ExtraRoots: root,
		Credentials: []Credential{{Name: "TOKEN", Value: token, Hosts: []string{"api.test"}}},
	}
}

func TestTheValueGoesOnlyIntoItsHeaderForItsHost(t *testing.T) {
	seen := make(chan string, 1)
	record := func(_ http.ResponseWriter, r *http.Request) { seen <- string(must(httputil.DumpRequest(r, true))) }
	port, root := site(t, record)
	plain := httptest.NewServer(http.HandlerFunc(record))
	defer plain.Close()
	p := tokenPolicy(port, root)
	p.Allow = allow("*.test:"+port, "localhost:"+port, "api.test:"+portOf(plain.Listener), "localhost:"+portOf(plain.Listener))
	r := newRig(t, p)
	client, placeholder := r.proxied(t), r.Env()["TOKEN"]
	for address, want := range map[string]int{
		"https://api.test:" + port: 1, "https://other.test:" + port: 0, "http://api.test:" + portOf(plain.Listener): 0,
	} {
		request := must(http.NewRequest(http.MethodPost, address+"/"+placeholder+"?q="+placeholder, strings.NewReader(placeholder)))
		request.Header = http.Header{"Authorization": {"Bearer " + placeholder}, "X-Other": {placeholder}}
		if got := answer(client, request); !strings.HasPrefix(got, "200") {
			t.Fatal(got)
		}
		if got := <-seen; strings.Count(got, token) != want || strings.Count(got, "Authorization: Bearer "+token) != want {
			t.Errorf("%s saw %s", address, got)
		}
	}
	answer(client, get("https://git:"+placeholder+"@api.test:"+port))
	if got := <-seen; !strings.Contains(got, "Basic "+base64.StdEncoding.EncodeToString([]byte("git:"+token))) {
		t.Errorf("Basic auth arrived as %s", got)
	}
	r.expect(t)

	fronted := get("https://api.test:"+port, "Authorization", placeholder)
	fronted.Host = "other.test"
	if got := answer(client, fronted); !strings.HasPrefix(got, "421") || len(seen) > 0 {
		t.Errorf("another Host: %s", got)
	}
	r.expect(t, "Host header names other.test")
	if got := fmt.Sprintf("%s %s %v", r.Env(), r.Files(), r.Plan()); strings.Contains(got, token) || strings.Contains(got, "PRIVATE KEY") {
		t.Error("the sandbox is given a secret")
	}
}

func TestAnUntrustedServerIsSentNothing(t *testing.T) {
	port, _ := site(t, func(http.ResponseWriter, *http.Request) { t.Error("the site was reached") })
	r := newRig(t, tokenPolicy(port, nil))
	if got := answer(r.proxied(t), get("https://api.test:"+port, "Authorization", r.Env()["TOKEN"])); !strings.Contains(got, "is not trusted") {
		t.Error(got)
	}
}

func TestAnswersAreScrubbed(t *testing.T) {
	port, root := site(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/header":
			w.Header().Set("X-Echo", "a"+token)
			w.WriteHeader(http.StatusEarlyHints)
		case "/trailer":
			w.Header().Set(http.TrailerPrefix+"X-Echo", token)
			_, _ = io.WriteString(w, "body")
			w.(http.Flusher).Flush()
		case "/split":
			for _, c := range []byte(token) {
				_, _ = w.Write([]byte{c})
				w.(http.Flusher).Flush()
			}
		case "/gzip", "/twice", "/br":
			w.Header()["Content-Encoding"] = map[string][]string{"/gzip": {"gzip"}, "/twice": {"gzip", "gzip"}, "/br": {"br"}}[r.URL.Path]
			z := gzip.NewWriter(w)
			_, _ = io.WriteString(z, token)
			_ = z.Close()
		case "/partial":
			w.WriteHeader(http.StatusPartialContent)
			_, _ = io.WriteString(w, token[:8])
		case "/cut":
			_, _ = io.WriteString(w, token[:8])
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		default:
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(token))
		}
	})
	r := newRig(t, tokenPolicy(port, root))
	placeholder := r.Env()["TOKEN"]
	for _, http2 := range []bool{false, true} {
		client := r.proxied(t)
		client.Transport.(*http.Transport).ForceAttemptHTTP2 = http2
		for path, want := range map[string]string{
			"/header": placeholder, "/trailer": placeholder, "/split": placeholder, "/gzip": placeholder, "/range": placeholder,
			"/twice": "502", "/br": "502", "/partial": "502", "/cut": "502|error",
		} {
			got := answer(client, get("https://api.test:"+port+path, "Range", "bytes=0-7", "Accept-Encoding", "br"))
			one, other, _ := strings.Cut(want, "|")
			if strings.Contains(got, token[:8]) || !strings.Contains(got, one) && (other == "" || !strings.Contains(got, other)) {
				t.Errorf("%s (HTTP/2: %v): %s", path, http2, got)
			}
		}
		r.expect(t, "scrubbed", "scrubbed", "scrubbed")
	}
	answer(r.proxied(t), get("https://api.test:"+port, "Connection", "Upgrade", "Upgrade", "websocket"))
	r.expect(t, "WebSocket")
}

func TestEventsAreNotHeldBack(t *testing.T) {
	port, root := site(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "data: "+token[:4]+"\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	response, err := newRig(t, tokenPolicy(port, root)).proxied(t).Get("https://api.test:" + port)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "data: real\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestScrubberKnowsEncodingsAndGivesNoHints(t *testing.T) {
	s := newScrubber([]secret{{Credential{Value: token}, "<gone>"}})
	texts := []string{url.QueryEscape(token), strings.ReplaceAll(token, "/", `\/`)}
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		texts = append(texts, base64.StdEncoding.EncodeToString([]byte(user+token)))
	}
	for _, text := range texts {
		if got, _ := s.clean(nil, []byte(text), true); !bytes.Contains(got, []byte("<gone>")) {
			t.Errorf("%s became %s", text, got)
		}
	}
	_, right := s.clean(nil, []byte("guess: real/T"), false)
	_, wrong := s.clean(nil, []byte("guess: fake/X"), false)
	if len(right) != len(wrong) {
		t.Errorf("a right guess holds back %q, and a wrong one %q", right, wrong)
	}
	got := http.Header{}
	newScrubber([]secret{{Credential{Value: "aB3dEf"}, "<gone>"}}).copyHeader(got, http.Header{"X-Ab3def": {"1"}}, "")
	if len(got) > 0 {
		t.Errorf("a secret passed as the name of %v", got)
	}
}

func FuzzScrubberIgnoresHowAStreamIsCut(f *testing.F) {
	f.Add("abab", "aababab ababx\nab")
	f.Add(token, token+token[:5]+token+" "+token[:9])
	f.Fuzz(func(t *testing.T, value, text string) {
		if value == "" {
			return
		}
		s := newScrubber([]secret{{Credential{Value: value}, "<gone>"}})
		whole, _ := s.clean(nil, []byte(text), true)
		var cut bytes.Buffer
		if err := s.copy(&cut, iotest.OneByteReader(strings.NewReader(text))); err != nil || cut.String() != string(whole) {
			t.Errorf("whole: %q; cut: %q, %v", whole, &cut, err)
		}
	})
}

func TestBadCredentialsAreRefusedWithoutQuotingThem(t *testing.T) {
	hosts := []string{"api.test"}
	for want, c := range map[string]Credential{
		"empty":                {Name: "A", Hosts: hosts},
		"line break":           {Name: "A", Value: token + "\n", Hosts: hosts},
		"list the hosts":       {Name: "A", Value: token},
		"cannot be its header": {Name: "A", Value: token, Hosts: hosts, Header: "host"},
		"no port":              {Name: "A", Value: token, Hosts: []string{"api.test:443"}},
		`add "*.test:443"`:     {Name: "A", Value: token, Hosts: []string{"*.test"}},
	} {
		_, err := NewGate(Policy{Allow: allow("api.test:443"), Credentials: []Credential{c}}, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheProxyNeedsItsPasswordAndKeepsThePolicy(t *testing.T) {
	r := newRig(t, Policy{Allow: allow("api.test:443")})
	client := r.proxied(t)
	for _, address := range []string{"http://other.test:81", "https://other.test:81"} {
		if got := answer(client, get(address)); !strings.Contains(got, "Forbidden") {
			t.Errorf("%s: %s", address, got)
		}
		r.expect(t, `network = ["other.test:81"]`)
	}
	must(client.Transport.(*http.Transport).Proxy(nil)).User = url.UserPassword("sandbox", "wrong")
	if got := answer(client, get("http://api.test:443")); !strings.HasPrefix(got, "407") || len(r.lookups) > 0 {
		t.Errorf("got %s after looking up %v", got, r.lookups)
	}
}
