package oauth

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

const maxForm = 64 << 10

// ServeHTTP serves everything under /connect/. It needs no key, and leaves the
// checks of Host and Origin to its caller.
func (o *Office) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	protect(w.Header())
	isLink := r.URL.Path != callbackPath && r.URL.Path != documentPath
	switch {
	case r.Method != http.MethodGet && (r.Method != http.MethodPost || !isLink):
		if w.Header().Set("Allow", "GET"); isLink {
			w.Header().Set("Allow", "GET, POST")
		}
		notice(w, http.StatusMethodNotAllowed, "Open this page in a browser", "It does not answer requests of that kind.")
	case isLink:
		o.serveLink(w, r)
	case r.URL.Path == callbackPath:
		o.serveCallback(w, r)
	default:
		m := describeClient(o.BaseURL())
		m.ID = o.BaseURL() + documentPath
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(m) //nolint:errchkjson // only the connection can fail
	}
}

// serveLink shows the form, and acts on it. A bare GET changes nothing, since
// chat programs fetch the links that they see.
func (o *Office) serveLink(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	s, ok := o.links.find(strings.TrimPrefix(r.URL.Path, linkPath), o.now())
	o.mu.Unlock()
	if !ok {
		notice(w, http.StatusNotFound, "This link has expired", "It was used already, or is too old. Ask your assistant to connect again for a new one.")
		return
	}
	s, err := s.latest()
	if err != nil {
		failed(w, err)
		return
	}
	if s.up.unattended() {
		notice(w, http.StatusOK, "Nothing to connect", "Gatehouse signs in to "+s.server+" by itself.")
		return
	}
	if r.Body = http.MaxBytesReader(w, r.Body, maxForm); r.ParseForm() != nil {
		s.form(w, http.StatusBadRequest, "The form could not be read.")
		return
	}
	key := strings.TrimSpace(r.PostForm.Get("key"))
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); key == "" && strings.EqualFold(scheme, "Bearer") {
		key = strings.TrimSpace(token)
	}
	identified := key != ""
	switch {
	case identified && !s.belongsTo(r.Context(), key):
		s.form(w, http.StatusForbidden, "That is not the Gatehouse key of the person this link is for.")
	case r.Method == http.MethodGet && (!identified || s.up.takesKey()):
		s.form(w, http.StatusOK, "")
	case s.up.takesKey():
		if g, err := s.keyGrant(r.PostForm.Get("api_key")); err != nil {
			s.form(w, http.StatusBadRequest, "The API key was not accepted: "+err.Error()+".")
		} else {
			s.conclude(r.Context(), w, g, identified)
		}
	default:
		f, state, address, err := s.begin(r.Context(), identified)
		if err != nil {
			failed(w, err)
			return
		}
		http.SetCookie(w, o.cookie(state, f.browser, int(flowLife.Seconds())))
		w.Header().Set("Location", address)
		w.WriteHeader(http.StatusSeeOther)
	}
}

func (s *Source) belongsTo(ctx context.Context, key string) bool {
	tenant, user, admin, err := s.broker.office.Identify(ctx, key)
	if err != nil || tenant != s.broker.tenant {
		return false
	}
	if s.user == "" {
		return admin
	}
	return user == s.user
}

// cookie ties a flow to its browser. Each flow has its own, so that several can
// run at once. Under https the __Host- prefix keeps sibling domains from planting one.
func (o *Office) cookie(state, value string, seconds int) *http.Cookie {
	c := &http.Cookie{Name: "gatehouse-" + state[:8], Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if base := o.BaseURL(); strings.HasPrefix(base, "https://") {
		c.Name, c.Secure = "__Host-"+c.Name, true
	} else {
		c.Path = pathOf(base) + callbackPath
	}
	return c
}

func (o *Office) serveCallback(w http.ResponseWriter, r *http.Request) {
	answer := r.URL.Query()
	f, ok := o.takeFlow(answer.Get("state"))
	if !ok {
		notice(w, http.StatusBadRequest, "This sign-in has expired", "It was finished already, or took too long. Open the link again.")
		return
	}
	spent := o.cookie(answer.Get("state"), "", -1)
	http.SetCookie(w, spent)
	if c, err := r.Cookie(spent.Name); err != nil || subtle.ConstantTimeCompare([]byte(c.Value), []byte(f.browser)) != 1 {
		notice(w, http.StatusForbidden, "Nothing was connected", "This sign-in began in another browser, or cookies are blocked. Open your own link in this one.")
		return
	}
	if err := f.finish(r.Context(), answer); err != nil {
		failed(w, err)
		return
	}
	f.source.conclude(r.Context(), w, f.grant, f.identified)
}

// conclude connects someone who showed their key, and gives anyone else a code.
func (s *Source) conclude(ctx context.Context, w http.ResponseWriter, g *grant, identified bool) {
	switch {
	case !identified:
		render(w, http.StatusOK, page{Title: "One more step", Server: s.server, User: s.user, Code: s.park(g)})
	case s.connect(ctx, g) != nil:
		notice(w, http.StatusInternalServerError, "Nothing was connected", "Gatehouse could not store the credentials. Open the link again.")
	default:
		notice(w, http.StatusOK, "Connected to "+s.server, "You can close this page and go back to your assistant.")
	}
}

func failed(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if r, ok := errors.AsType[*refusal](err); ok && r.code == "access_denied" {
		status = http.StatusForbidden
	} else if errors.Is(err, errRepointed) {
		status = http.StatusConflict
	}
	render(w, status, page{Title: "Nothing was connected", Text: "Open the link to try again. If this keeps happening, show your admin the reason:", Reason: err.Error()})
}
