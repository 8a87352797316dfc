package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"gatehouse/internal/api"
	"gatehouse/internal/mcp"
)

func (a *app) secret() *cobra.Command {
	change := func(cmd *cobra.Command, method, name string, body []byte, done string) error {
		var secret api.Secret
		if err := a.request(cmd.Context(), method, "/secrets/"+url.PathEscape(name), body, &secret); err != nil {
			return err
		}
		if a.json {
			return printJSON(secret)
		}
		say(done, secret.Name)
		return nil
	}
	return group("secret", "Store the values that secret() reads",
		&cobra.Command{
			Use:     "set NAME",
			Short:   "Store a secret, read from standard input so that it stays out of the shell's history",
			Example: "  gatehouse secret set github\n  gh auth token | gatehouse secret set github",
			Args:    takes(1, 1),
			RunE: func(cmd *cobra.Command, args []string) error {
				value, err := readSecret()
				if err != nil {
					return err
				}
				return change(cmd, http.MethodPut, args[0], mcp.Marshal(api.SecretValue{Value: value}), "Stored. The config can read it as secret(%q).")
			},
		},
		&cobra.Command{
			Use:     "list",
			Short:   "List the names of the secrets",
			Example: "  gatehouse secret list",
			Args:    takes(0, 0),
			RunE: func(cmd *cobra.Command, _ []string) error {
				list, err := getAll[api.Secret](cmd.Context(), a, "/secrets?", "secrets")
				if err != nil {
					return err
				}
				if a.json {
					return printJSON(list...)
				}
				for _, secret := range list {
					say("%s", secret.Name)
				}
				return nil
			},
		},
		&cobra.Command{
			Use:     "delete NAME",
			Short:   "Delete a secret, and stop the servers that use it",
			Example: "  gatehouse secret delete github",
			Args:    takes(1, 1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return change(cmd, http.MethodDelete, args[0], nil, "Deleted %s.")
			},
		})
}

func readSecret() (string, error) {
	var text []byte
	var err error
	if in := int(os.Stdin.Fd()); term.IsTerminal(in) {
		fmt.Fprint(os.Stderr, "Value: ")
		text, err = term.ReadPassword(in)
		fmt.Fprintln(os.Stderr)
	} else {
		text, err = readArguments("-")
	}
	value := strings.TrimSpace(string(text))
	if err == nil && value == "" {
		err = errors.New("the value is empty; type it, or pipe it in")
	}
	return value, err
}
