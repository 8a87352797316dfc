package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/store/sql"
)

// Documents keeps the versions of a tenant's own config.
type Documents interface {
	// Apply checks a document, runs its tests, and unless it is a dry run stores it and puts it in force.
	Apply(ctx context.Context, by *call.Caller, change DocumentChange) (*Applied, error)
	Version(ctx context.Context, n int) (*sql.Document, error)
	Versions(ctx context.Context, before, limit int) ([]sql.Document, error)
	// Broken says why the latest version does not load under the operator's config.
	Broken() error
}

// Why a document is not applied.
var (
	ErrRefused  = errors.New("the document is refused, and nothing is changed")
	ErrConflict = errors.New("someone else has applied a document meanwhile")
)

// DocumentChange is a new document.
type DocumentChange struct {
	Text   string `json:"text" doc:"In HCL. It replaces the tenant's whole document."`
	DryRun bool   `json:"dry_run,omitempty"`
	Base   *int   `json:"base,omitempty" doc:"If given, the version that must be in force, or 0 for none."`
}

// Applied is what a document does.
type Applied struct {
	Version  int            `json:"version,omitempty" doc:"Absent for a dry run."`
	Tests    int            `json:"tests" doc:"How many passed."`
	Changes  []AccessChange `json:"changes"`
	Warnings []string       `json:"warnings,omitempty"`
}

// AccessChange is the tools that some users gain and lose. SERVER__* stands for those of a server that is not listed yet.
type AccessChange struct {
	Users []string `json:"users"`
	Gains []string `json:"gains,omitempty"`
	Loses []string `json:"loses,omitempty"`
}

// Document is one version.
type Document struct {
	Version int       `json:"version"`
	Author  string    `json:"author"`
	Time    time.Time `json:"time"`
	Text    string    `json:"text,omitempty"`
}

// DocumentList is a page of versions, newest first, without their text.
type DocumentList struct {
	Documents []Document `json:"documents"`
	More
}

func registerDocuments(api huma.API) {
	apply := operation("apply-document", http.MethodPost, "/documents", "Check the tenant's document, and put it in force")
	apply.MaxBodyBytes = 8 * config.MaxDocument
	register(api, apply, (*Gateway).applyDocument)
	register(api, operation("list-documents", http.MethodGet, "/documents", "List the document's versions"), (*Gateway).listDocuments)
	register(api, operation("get-document", http.MethodGet, "/documents/{version}", "Show a version; 0 is the latest"), (*Gateway).getDocument)
	register(api, operation("restore-document", http.MethodPost, "/documents/{version}/restore", "Apply an earlier version as a new one"), (*Gateway).restoreDocument)
}

func (g *Gateway) applyDocument(ctx context.Context, in *struct{ Body DocumentChange }) (*reply[*Applied], error) {
	applied, err := g.Documents.Apply(ctx, callerOf(ctx), in.Body)
	switch {
	case errors.Is(err, ErrRefused):
		return nil, huma.Error422UnprocessableEntity(err.Error())
	case errors.Is(err, ErrConflict):
		return nil, huma.Error409Conflict(err.Error())
	case err != nil:
		return nil, failed(err)
	}
	return ok(applied), nil
}

func (g *Gateway) listDocuments(ctx context.Context, in *struct{ Paging }) (*reply[DocumentList], error) {
	before, _ := strconv.Atoi(in.After)
	versions, err := g.Documents.Versions(ctx, before, in.Limit)
	if err != nil {
		return nil, failed(err)
	}
	list := DocumentList{Documents: []Document{}}
	for _, d := range versions {
		list.Documents = append(list.Documents, Document(d))
	}
	if len(versions) == in.Limit {
		list.Next = strconv.Itoa(versions[in.Limit-1].Version)
	}
	return ok(list), nil
}

type versionInput struct {
	Version int `path:"version" minimum:"0"`
}

func (g *Gateway) getDocument(ctx context.Context, in *versionInput) (*reply[Document], error) {
	d, err := g.Documents.Version(ctx, in.Version)
	if err != nil {
		return nil, failed(err)
	}
	if d == nil {
		return nil, huma.Error404NotFound(fmt.Sprintf("the tenant's document has no version %d", in.Version))
	}
	return ok(Document(*d)), nil
}

func (g *Gateway) restoreDocument(ctx context.Context, in *struct {
	Version int  `path:"version" minimum:"1"`
	DryRun  bool `query:"dry_run"`
},
) (*reply[*Applied], error) {
	old, err := g.getDocument(ctx, &versionInput{in.Version})
	if err != nil {
		return nil, err
	}
	return g.applyDocument(ctx, &struct{ Body DocumentChange }{DocumentChange{Text: old.Body.Text, DryRun: in.DryRun}})
}
