package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"gatehouse/internal/datadir"
	"gatehouse/internal/server"
)

func (a *app) serve() *cobra.Command {
	var opts server.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: "Run the gateway. Changes to the config are picked up as they are saved.\n" +
			"On Ctrl-C or SIGTERM it finishes the calls under way; a second one cancels them.",
		Example: "  gatehouse serve\n  gatehouse serve --config gatehouse.hcl",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Config = a.config; a.dataDir != "" {
				if opts.DataDir, err = filepath.Abs(a.dataDir); err != nil {
					return err
				}
			}
			return a.runGateway(cmd.Context(), opts)
		},
	}
	cmd.Flags().StringVar(&opts.Listen, "listen", "", "address to listen on, in place of the config's")
	return cmd
}

func (a *app) runGateway(ctx context.Context, opts server.Options) error {
	if a.json {
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	}
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	s, err := server.Start(ctx, opts)
	if err != nil {
		return err
	}
	if a.json {
		_ = printJSON(map[string]string{"url": s.URL(), "config": s.Config().Path, "data_dir": string(s.Dir)})
	} else {
		a.welcome(s)
	}
	s.Watch(ctx, reload)

	hurry, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	slog.Info("shutting down")
	return s.Shutdown(hurry)
}

func (a *app) welcome(s *server.Server) {
	cfg := s.Config()
	say("Gatehouse is serving MCP at %s/mcp\n", s.URL())
	if cfg.Path == "" {
		_ = os.MkdirAll(filepath.Dir(s.ConfigPath()), 0o700) // only so that an editor can save there
		say("  Config     none yet; %s is loaded as soon as you write it", s.ConfigPath())
	} else {
		say("  Config     %s", cfg.Path)
	}
	say("  Admin key  %s\n", s.Dir.Path(datadir.AdminKey))

	command := "gatehouse"
	if dir := filepath.Dir(os.Args[0]); filepath.Base(dir) == "exe" || filepath.Ext(os.Args[0]) == "" && isGoCache(dir) {
		command = "go run ./cmd/gatehouse"
	}
	for _, flag := range [][2]string{{"--config", a.config}, {"--data-dir", a.dataDir}} {
		if flag[1] != "" {
			command += fmt.Sprintf(" %s %q", flag[0], flag[1])
		}
	}
	say("Next, in another terminal:\n")
	if len(cfg.Servers) > 0 {
		say("  %s status\n  %[1]s key create USER\n", command)
		return
	}
	say("  %s call gateway_status\n  %[1]s audit list\n", command)
	say(`Then add a server to the config, and someone who may use it:

  server "files" {
    command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "/path/to/folder"]
    sandbox { write = ["/path/to/folder"] }
  }
  role "dev" {
    allow "files__*" {}
  }
  user "me" {
    roles = ["dev"]
  }

and give your MCP client the key that this prints: %s key create me
`, command)
}

// isGoCache reports whether dir is where `go run` keeps a program.
func isGoCache(dir string) bool { return filepath.Base(filepath.Dir(filepath.Dir(dir))) == "go-build" }
