package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream"
)

func (a *app) inspect() *cobra.Command {
	var in upstream.Inspection
	var env, headers []string
	var arguments string
	var box config.Sandbox
	cmd := &cobra.Command{
		Use:   "inspect [flags] URL | [--] COMMAND [ARG...]",
		Short: "Talk straight to an MCP server, with no gateway, and say which step fails",
		Long: "Connect to an MCP server as the gateway would, list what it offers, and optionally call a tool.\n" +
			"A command is confined and inherits no environment, as under the gateway. Put -- before one that has flags of its own.",
		Example: `  gatehouse inspect https://example.com/mcp --header "Authorization: Bearer $TOKEN"
  gatehouse inspect --call echo --args '{"message": "hi"}' -- npx -y @modelcontextprotocol/server-everything`,
		Args: takes(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if in.Connection, err = connection(args, env, headers); err != nil {
				return err
			}
			if err := a.confine(&in, box); err != nil {
				return err
			}
			if in.Arguments, err = readArguments(arguments); err != nil {
				return err
			}
			if err := mcp.CheckArguments(in.Arguments, config.DefaultLimits.Depth); err != nil {
				return fmt.Errorf("--args: %w", err)
			}
			report := upstream.Inspect(cmd.Context(), in)
			if a.json {
				err = printJSON(report)
			} else {
				err = printReport(report)
			}
			if report.Failed != "" {
				return cmp.Or(err, errReported)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&in.Tool, "call", "", "call this tool")
	flags.StringVar(&arguments, "args", "{}", "the call's arguments, as JSON")
	flags.StringArrayVarP(&env, "env", "e", nil, "NAME=VALUE for a command; may be repeated")
	flags.StringArrayVarP(&headers, "header", "H", nil, `"Name: value" for a URL; may be repeated`)
	flags.StringArrayVar(&box.Read, "read", nil, "a path that a command may read; may be repeated")
	flags.StringArrayVar(&box.Write, "write", nil, "a path that it may write; may be repeated")
	flags.StringArrayVar(&box.Network, "network", nil, "a HOST:PORT that it may reach; may be repeated")
	flags.StringVar(&box.Isolation, "isolation", "", "native, gvisor, landlock or none")
	flags.DurationVar(&in.Timeout, "timeout", 30*time.Second, "how long each step may take")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; if it is the server's flag, put -- before the command", err)
	})
	return cmd
}

// confine gives a command its sandbox, which hides the gateway's own files whatever it may read.
func (a *app) confine(in *upstream.Inspection, box config.Sandbox) (err error) {
	if in.URL != "" {
		return nil
	}
	for _, paths := range [][]string{box.Read, box.Write} {
		for i := 0; i < len(paths) && err == nil; i++ {
			paths[i], err = filepath.Abs(paths[i])
		}
	}
	if src, err := config.Read(a.config); err == nil {
		dir, _ := a.findDataDir() // if the config does not say where it is, no gateway has one
		in.Hidden = slices.DeleteFunc((&config.Config{Settings: config.Settings{DataDir: string(dir)}}).Hidden(src), func(path string) bool { return path == "" })
	}
	here, _ := os.Getwd() // without it, relative paths simply are not found
	if strings.Contains(in.Command[0], "/") && !filepath.IsAbs(in.Command[0]) {
		in.Command[0] = filepath.Join(here, in.Command[0])
	}
	in.Sandbox = box
	in.Dir = in.DefaultDir(here)
	return err
}

var bareAddress = regexp.MustCompile(`^[\w.-]+:\d+(/|$)`)

func connection(args, env, headers []string) (c config.Connection, err error) {
	c.Env, c.Headers = map[string]string{}, map[string]string{}
	for _, pair := range env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return c, fmt.Errorf("--env %s: write it as NAME=VALUE", pair)
		}
		c.Env[name] = value
	}
	for _, line := range headers {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return c, errors.New(`--header: write it as "Name: value"`)
		}
		c.Headers[name] = strings.TrimSpace(value)
	}
	if strings.HasPrefix(args[0], "http://") || strings.HasPrefix(args[0], "https://") {
		if c.URL = args[0]; len(args) > 1 {
			return c, errors.New("a URL takes no arguments; to call a tool, use --call TOOL --args JSON")
		}
		return c, nil
	}
	if bareAddress.MatchString(args[0]) {
		return c, fmt.Errorf("a URL starts with its scheme: http://%s", args[0])
	}
	if _, notFound := exec.LookPath(args[0]); len(args) == 1 && notFound != nil {
		args, err = shellquote.Split(args[0]) // a whole command line in quotes
	}
	if c.Command = args; err == nil && len(args) == 0 {
		err = errors.New("the command is empty")
	}
	return c, err
}

func printReport(r *upstream.Report) error {
	var err error
	for _, step := range r.Steps {
		if step.Error != "" {
			say("%-9s  failed: %s", step.Name, cell(step.Error, 2000))
		} else {
			say("%-9s  ok, %.0f ms: %s", step.Name, step.Duration, cell(step.Summary, 300))
		}
	}
	for _, problem := range r.Problems {
		say("warning: %s", cell(problem, 700))
	}
	if r.Result != nil {
		say("")
		printResult(mcp.AsObject(r.Result))
	} else if len(r.Tools) > 0 {
		say("")
		t := newTable("TOOL", "DESCRIPTION")
		for _, raw := range r.Tools {
			tool := mcp.AsObject(raw)
			t.row(tool.Text("name"), cell(tool.Text("description"), 80))
		}
		err = t.flush()
	}
	printBlocked(r.Blocked)
	if len(r.Stderr) > 0 {
		say("\nThe server's stderr, and notes on the connection:\n  %s", strings.Join(r.Stderr, "\n  "))
	}
	return err
}
