package egress

import (
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
)

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings",
}

func dropHopByHop(h http.Header) {
	for name := range strings.SplitSeq(strings.Join(h["Connection"], ","), ",") {
		h.Del(strings.TrimSpace(name))
	}
	for _, name := range hopByHop {
		h.Del(name)
	}
}

// forward makes one request to t. Every answer is scrubbed, even if its request
// had no placeholder: a server may remember what it was sent before.
func (j *injector) forward(w http.ResponseWriter, r *http.Request, t target) {
	refuse := func(status int, d Denial) {
		j.denied(d)
		http.Error(w, "gatehouse: "+d.Error(), status)
	}
	// An offer of h2c may be declined in silence; Java makes one unasked.
	upgrade := r.Header.Get("Upgrade")
	switch {
	case !t.isNamedBy(r.Host):
		refuse(http.StatusMisdirectedRequest, t.misnamed("Host header", r.Host))
		return
	case r.Method == http.MethodConnect || upgrade != "" && upgrade != "h2c":
		refuse(http.StatusForbidden, t.denial("a WebSocket or tunnel to a host that is given a credential could not be scrubbed"))
		return
	}
	select {
	case j.requests <- struct{}{}:
		defer func() { <-j.requests }()
	default:
		refuse(http.StatusServiceUnavailable, t.denial("the sandbox has too many requests under way"))
		return
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	response, err := j.transport.RoundTrip(j.outgoing(r, t))
	if err != nil {
		http.Error(w, "gatehouse: "+explain(err, t), http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	body, err := plainBody(response)
	if err != nil {
		refuse(http.StatusBadGateway, t.denial("its answer could not be scrubbed: "+err.Error()))
		return
	}
	dropHopByHop(response.Header)
	w.Header()["Content-Type"] = nil // or one would be guessed
	j.scrubber.copyHeader(w.Header(), response.Header, "")
	w.WriteHeader(response.StatusCode)
	if response.ContentLength != 0 || len(response.Trailer) > 0 { // gRPC tells an answer that is all headers by its one frame
		_ = control.Flush()
	}
	if err := j.scrubber.copy(flushWriter{w, control}, body); err != nil {
		panic(http.ErrAbortHandler) // so that a cut body does not pass for whole
	}
	j.scrubber.copyHeader(w.Header(), response.Trailer, http.TrailerPrefix)
}

func (j *injector) outgoing(r *http.Request, t target) *http.Request {
	out := r.Clone(r.Context())
	out.RequestURI, out.Close, out.Trailer = "", false, r.Trailer
	out.URL.Scheme, out.URL.Host, out.URL.User = "https", t.String(), nil
	if r.ContentLength == 0 {
		out.Body = nil
	}
	dropHopByHop(out.Header)
	if r.Header.Get("Te") == "trailers" {
		out.Header.Set("Te", "trailers")
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header.Set("User-Agent", "") // or Go's would be sent
	}
	// A secret could be fetched a byte at a time. A server is free to ignore
	// Range, so clients cope with the whole.
	for _, name := range []string{"Range", "If-Range", "Request-Range", "Grpc-Accept-Encoding"} {
		out.Header.Del(name)
	}
	out.Header.Set("Accept-Encoding", "identity")
	for _, s := range j.secrets {
		if s.covers(t.name) {
			s.insert(out.Header)
		}
	}
	return out
}

// explain avoids the transport's own words, which may quote the server's.
func explain(err error, t target) string {
	if d, ok := errors.AsType[Denial](err); ok {
		return d.Error()
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return t.String() + " is not trusted: " + bad.Err.Error()
	}
	return "no usable answer from " + t.String()
}

// plainBody undoes what compression a server applied unasked, and takes the
// headers that would no longer be true off the response.
func plainBody(response *http.Response) (body io.Reader, err error) {
	if response.StatusCode == http.StatusPartialContent || response.StatusCode < http.StatusOK {
		return nil, errors.New("it is a part of a file or a change of protocol")
	}
	if response.Request.Method == http.MethodHead || response.StatusCode == http.StatusNotModified || response.ContentLength == 0 {
		return http.NoBody, nil
	}
	switch strings.ToLower(strings.Join(response.Header["Content-Encoding"], ",")) {
	case "", "identity":
		body = response.Body
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(response.Body)
	case "deflate":
		body, err = zlib.NewReader(response.Body)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return nil, errors.New("it is compressed, and not as gzip or deflate")
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.Header.Del("Accept-Ranges")
	return body, nil
}

type flushWriter struct {
	io.Writer
	control *http.ResponseController
}

func (f flushWriter) Write(p []byte) (int, error) {
	n, err := f.Writer.Write(p)
	if err == nil {
		err = f.control.Flush()
	}
	return n, err
}
