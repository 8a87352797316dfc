package mcp

import (
	"runtime/debug"
	"slices"
)

// Protocol versions.
const (
	Modern       = "2026-07-28"
	LatestLegacy = "2025-11-25"
)

// Versions lists every version that Gatehouse speaks, newest first.
var Versions = []string{Modern, LatestLegacy, "2025-06-18", "2025-03-26", "2024-11-05"}

// IsLegacy reports whether version is a known one that starts with initialize.
func IsLegacy(version string) bool { return slices.Contains(Versions[1:], version) }

// Methods.
const (
	Discover    = "server/discover"
	Initialize  = "initialize"
	Ping        = "ping"
	SetLevel    = "logging/setLevel"
	CallTool    = "tools/call"
	GetPrompt   = "prompts/get"
	Read        = "resources/read"
	Subscribe   = "resources/subscribe"
	Unsubscribe = "resources/unsubscribe"
	Complete    = "completion/complete"
	Listen      = "subscriptions/listen"
	Elicit      = "elicitation/create"
	Sample      = "sampling/createMessage"
	ListRoots   = "roots/list"
	GetTask     = "tasks/get"
	UpdateTask  = "tasks/update"
	CancelTask  = "tasks/cancel"
	TaskResult  = "tasks/result"
	ListTasks   = "tasks/list"

	Initialized     = "notifications/initialized"
	Cancelled       = "notifications/cancelled"
	Progress        = "notifications/progress"
	Log             = "notifications/message"
	Updated         = "notifications/resources/updated"
	Acknowledged    = "notifications/subscriptions/acknowledged"
	ElicitationDone = "notifications/elicitation/complete"
)

// Keys of _meta.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaRelatedTask  = "io.modelcontextprotocol/related-task"
	MetaProgress     = "progressToken"
	MetaTrace        = "traceparent"
)

// Extensions.
const (
	ExtensionTasks = "io.modelcontextprotocol/tasks"
	ExtensionApps  = "io.modelcontextprotocol/ui"
)

// Kind is one of the four things that a server lists.
type Kind int

// The kinds, which index the arrays that hold something for each.
const (
	Tools Kind = iota
	Prompts
	Resources
	Templates
	Kinds
)

// Listing says how one Kind appears on the wire.
type Listing struct {
	Method     string // the request that lists it
	Field      string // the array in the result
	Key        string // the member that identifies an entry
	Capability string
	Changed    string // the notification of a change
	Filter     string // the member of a listen request that asks for Changed
}

// Listings describes each Kind.
var Listings = [Kinds]Listing{
	Tools:     {"tools/list", "tools", "name", "tools", "notifications/tools/list_changed", "toolsListChanged"},
	Prompts:   {"prompts/list", "prompts", "name", "prompts", "notifications/prompts/list_changed", "promptsListChanged"},
	Resources: {"resources/list", "resources", "uri", "resources", "notifications/resources/list_changed", "resourcesListChanged"},
	Templates: {"resources/templates/list", "resourceTemplates", "uriTemplate", "resources", "notifications/resources/list_changed", "resourcesListChanged"},
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Severity orders log levels from 0 for debug. It is -1 for an unknown level.
func Severity(level string) int { return slices.Index(logLevels, level) }

// CapabilityFor names the client capability that a server's question needs,
// or returns "" if the method is not a question.
func CapabilityFor(method string) string {
	switch method {
	case Elicit:
		return "elicitation"
	case Sample:
		return "sampling"
	case ListRoots:
		return "roots"
	}
	return ""
}

// CanAnswer returns an error unless a client with these capabilities may be
// asked the question.
func CanAnswer(capabilities Object, method string, params Object) *Error {
	name := CapabilityFor(method)
	settings := capabilities.Object(name)
	need := ""
	switch {
	case name == "":
		return Errorf(CodeMethodNotFound, "a client cannot be asked %.100q", method)
	case method == Elicit && params.Text("mode") == "url":
		need = "url"
	case method == Elicit && settings.Has("url"):
		need = "form" // an empty object means forms only
	case method == Sample && params.Has("tools"):
		need = "tools"
	}
	if need != "" && !settings.Has(need) {
		return MissingCapability(name, Object{{need, Raw("{}")}}.JSON())
	}
	if settings == nil {
		return MissingCapability(name, Raw("{}"))
	}
	return nil
}

// Build is the version of this binary.
var Build = func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}()

// Self is how Gatehouse names itself to clients and to servers.
var Self = Object{{"name", Quote("gatehouse")}, {"version", Quote(Build)}}.JSON()
