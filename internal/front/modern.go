package front

import (
	"net/http"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// era reports whether the request is modern, and checks that its headers, its
// _meta and its body agree.
func (r *request) era() (modern bool, _ *mcp.Error) {
	header, declared := r.http.Header.Get(mcp.HeaderVersion), r.Meta.Text(mcp.MetaVersion)
	switch {
	case declared == "" && (header == "" || mcp.IsLegacy(header) || r.Method == mcp.Initialize):
		return false, nil
	case declared == "" && header != mcp.Modern:
		return false, unsupportedVersion(header)
	case !r.IsRequest():
		return true, nil
	case declared == "":
		return true, mcp.Errorf(mcp.CodeInvalidParams, "params._meta lacks %q", mcp.MetaVersion)
	case header != declared:
		return true, mismatch(mcp.HeaderVersion)
	case mcp.IsLegacy(declared):
		return false, nil
	case declared != mcp.Modern:
		return true, unsupportedVersion(declared)
	case r.Meta.Get(mcp.MetaCapabilities).Kind() != '{':
		return true, mcp.Errorf(mcp.CodeInvalidParams, "params._meta lacks the object %q", mcp.MetaCapabilities)
	case !r.headerIs(mcp.HeaderMethod, r.Method):
		return true, mismatch(mcp.HeaderMethod)
	}
	if name, required := mcp.Subject(r.Method, r.Params); required && !r.headerIs(mcp.HeaderName, name) {
		return true, mismatch(mcp.HeaderName)
	}
	if r.Meta.Has(mcp.MetaLogLevel) && mcp.Severity(r.Meta.Text(mcp.MetaLogLevel)) < 0 {
		return true, mcp.Errorf(mcp.CodeInvalidParams, "%q is not a log level", mcp.MetaLogLevel)
	}
	return true, nil
}

func (r *request) headerIs(name, want string) bool {
	values := r.http.Header[name]
	if len(values) != 1 {
		return false
	}
	got, ok := mcp.DecodeHeader(values[0])
	return ok && got == want
}

func mismatch(header string) *mcp.Error {
	return mcp.Errorf(mcp.CodeHeaderMismatch, "Header mismatch: %s is missing, or does not match the body", header)
}

func unsupportedVersion(requested string) *mcp.Error {
	return &mcp.Error{
		Code: mcp.CodeUnsupportedVersion, Message: "Unsupported protocol version",
		Data: mcp.Marshal(map[string]any{"supported": mcp.Versions, "requested": requested}),
	}
}

// checkMirrors compares the Mcp-Param headers with the arguments, but only for
// a tool that the caller may know of.
func (r *request) checkMirrors(c *call.Call) *mcp.Error {
	if r.Method != mcp.CallTool {
		return nil
	}
	c.Target = r.e.Pool.Lookup(c)
	for _, m := range c.Target.Mirrors {
		if !m.Agrees(r.http.Header.Values(m.Header), r.Params.Get("arguments")) && r.caller.Grants.Decide(&c.Target).Allowed {
			return mismatch(m.Header)
		}
	}
	return nil
}

func (r *request) serveModern() {
	switch {
	case r.IsResponse():
		r.reject(http.StatusBadRequest, mcp.Errorf(mcp.CodeInvalidRequest, "a client of this protocol version sends no responses"))
	case !r.IsRequest():
		r.accept()
	case r.Method == mcp.Discover:
		r.reply(cacheable(r.introduction().With("supportedVersions", mcp.Marshal(mcp.Versions))))
	case r.Method == mcp.Listen:
		r.listen()
	case r.Method == mcp.GetTask || r.Method == mcp.UpdateTask || r.Method == mcp.CancelTask:
		if err := r.needTasks(); err != nil {
			r.fail(err)
		} else {
			r.serveTask()
		}
	default:
		r.serveEitherEra()
	}
}

func (r *request) needTasks() *mcp.Error {
	if r.client().Tasks {
		return nil
	}
	return mcp.MissingCapability("extensions", mcp.Object{{Name: mcp.ExtensionTasks, Value: mcp.Raw("{}")}}.JSON())
}

var private = mcp.Quote("private")

// cacheable completes one of the gateway's own results. It may change at any
// moment, and differs by who asks.
func cacheable(result mcp.Object) mcp.Object {
	return result.With("ttlMs", mcp.Raw("0")).With("cacheScope", private).WithMeta(mcp.MetaServerInfo, mcp.Self)
}
