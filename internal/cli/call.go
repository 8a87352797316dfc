package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gatehouse/internal/mcp"
)

func (a *app) call() *cobra.Command {
	return &cobra.Command{
		Use:   "call TOOL [JSON]",
		Short: "Call a tool through the gateway",
		Long:  "Call a tool through the gateway. JSON is its arguments, or - to read them from standard input.\nThe exit status is 1 if the result is an error.",
		Example: `  gatehouse call gateway_status
  gatehouse call files__read_text_file '{"path": "/srv/docs/a.md"}'`,
		Args: takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			arguments, err := readArguments(cmp.Or(append(args[1:], "{}")...))
			if err != nil {
				return err
			}
			var result mcp.Raw
			if err := a.request(cmd.Context(), http.MethodPost, "/tools/"+url.PathEscape(args[0])+"/call", arguments, &result); err != nil {
				return err
			}
			body := mcp.AsObject(result)
			if a.json {
				err = printJSON(result)
			} else {
				printResult(body)
			}
			if err == nil && body.Bool("isError") {
				return errReported
			}
			return err
		},
	}
}

func readArguments(text string) ([]byte, error) {
	if text != "-" {
		return []byte(text), nil
	}
	arguments, err := io.ReadAll(transform.NewReader(os.Stdin, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("read arguments: %w", err)
	}
	return arguments, nil
}

// printText prints text as it is, but to a terminal only what is safe there.
func printText(text string) {
	if isatty.IsTerminal(os.Stdout.Fd()) {
		text = printable(text)
	}
	fmt.Println(text)
}

// printResult prints text as it is, and names the content that is not text.
func printResult(body mcp.Object) {
	content := body.Array("content")
	for _, raw := range content {
		block := mcp.AsObject(raw)
		switch resource := block.Object("resource"); {
		case block.Has("text"):
			printText(block.Text("text"))
		case resource.Has("text"):
			printText(resource.Text("text"))
		default:
			what := cmp.Or(block.Text("uri"), resource.Text("uri"), block.Text("mimeType"))
			say("[%s %s; --json prints it whole]", cell(block.Text("type"), 40), cell(what, 200))
		}
	}
	if structured := body.Get("structuredContent").Clone(); len(content) == 0 && structured != nil {
		_ = structured.Indent(jsontext.WithIndent("  ")) // failing that, it is printed as it came
		printText(string(structured))
	}
	if denial := body.Object("_meta").Object("gatehouse/denial"); denial.Has("audit_id") {
		note("%s; for the cause: gatehouse audit show %s", denial.Text("code"), denial.Text("audit_id"))
	}
}
