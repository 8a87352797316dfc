package rest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

const maxErrorBody = 16 << 10

// imageTypes are those that models read. One of another type would make a
// model's API refuse the whole conversation.
var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// result turns a response into a tool's result. It returns an error only where
// the API itself has not answered in full.
func result(method string, res *http.Response, limit int) (mcp.Object, error) {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", res.StatusCode, http.StatusText(res.StatusCode)))
	switch code := res.StatusCode; {
	case code == http.StatusBadGateway || code == http.StatusServiceUnavailable || code == http.StatusGatewayTimeout:
		return nil, &transport.StatusError{Code: code, Header: http.Header{"Retry-After": res.Header.Values("Retry-After")}}
	case code >= 400 || code < 200:
		return mcp.ToolError(status + headers(res, "Retry-After") + complaint(res, min(limit, maxErrorBody))), nil
	case code >= 300 && code != http.StatusNotModified:
		return mcp.ToolError(status + location(res) + "\nRedirects are not followed."), nil
	}
	var body []byte
	if method != http.MethodHead && res.StatusCode != http.StatusNotModified { // whose lengths are of a body that is not sent
		var err error
		if body, err = mcp.ReadBody(res.Body, res.ContentLength, limit); err != nil {
			return nil, fmt.Errorf("read the response: %w", err)
		}
	}
	if len(body) == 0 {
		if method == http.MethodHead {
			status += headers(res, "Content-Type", "Content-Length", "Last-Modified", "ETag")
		}
		return mcp.ToolResult(mcp.TextContent(status + location(res))), nil
	}
	media, text, ok := decode(res, body)
	if !ok {
		if sniffed := http.DetectContentType(body); slices.Contains(imageTypes, sniffed) {
			return mcp.ToolResult(mcp.Marshal(map[string]string{"type": "image", "mimeType": sniffed, "data": base64.StdEncoding.EncodeToString(body)})), nil
		}
		return mcp.ToolResult(mcp.TextContent(fmt.Sprintf("%s\nThe response is %d bytes of %.100s, which cannot be shown.", status, len(body), media))), nil
	}
	out := mcp.ToolResult(mcp.TextContent(string(text)))
	if object := mcp.Raw(bytes.TrimSpace(text)); isJSON(media) && object.Kind() == '{' {
		if object, err := mcp.Mend(object, maxToolDepth); err == nil {
			out = out.With("structuredContent", object)
		}
	}
	return out, nil
}

// decode returns a body's type and, if it is text, the body in UTF-8.
func decode(res *http.Response, body []byte) (media string, text []byte, ok bool) {
	media, parameters, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	media = cmp.Or(media, "application/octet-stream")
	if encoding := res.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return media + " in " + encoding, nil, false
	}
	if !isJSON(media) && !isText(media) { // servers label much text as something else
		return media, body, utf8.Valid(body) && strings.HasPrefix(http.DetectContentType(body), "text/")
	}
	// JSON is UTF-8 whatever its label says, unless it cannot be.
	if charset, err := htmlindex.Get(parameters["charset"]); err == nil && (!isJSON(media) || !utf8.Valid(body)) {
		if converted, err := charset.NewDecoder().Bytes(body); err == nil {
			body = converted
		}
	}
	return media, bytes.TrimPrefix(body, []byte("\uFEFF")), true
}

// complaint returns the start of an error's body. The status stands even if the body breaks off.
func complaint(res *http.Response, limit int) string {
	body, _ := io.ReadAll(io.LimitReader(res.Body, int64(limit)+utf8.UTFMax))
	if _, text, ok := decode(res, body); ok && len(text) > 0 {
		return "\n" + shorten(string(text), limit)
	}
	return ""
}

func headers(res *http.Response, names ...string) string {
	var lines strings.Builder
	for _, name := range names {
		if value := res.Header.Get(name); value != "" {
			fmt.Fprintf(&lines, "\n%s: %.200s", name, value)
		}
	}
	return lines.String()
}

// location leaves out the query and the user, which often are credentials.
func location(res *http.Response) string {
	u, err := url.Parse(res.Header.Get("Location"))
	if err != nil || u.Host == "" && u.Path == "" {
		return ""
	}
	return fmt.Sprintf("\nLocation: %.500s", &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath})
}
