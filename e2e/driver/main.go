// Driver makes the gateway the client under test of the MCP conformance suite.
//
//	driver GATEHOUSE SERVER_URL
//
// It starts the gateway in front of the scenario's server, and plays the user:
// it opens the links that it is given, and calls every tool. It prints one line
// for each page and each call, and leaves the verdict to the suite.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
)

const key = "key-of-ana-0123456789"

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: driver GATEHOUSE SERVER_URL")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2], os.Getenv("MCP_CONFORMANCE_SCENARIO"), gjson.Parse(os.Getenv("MCP_CONFORMANCE_CONTEXT"))); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(binary, server, scenario string, context gjson.Result) error {
	home, err := os.MkdirTemp("", "gatehouse-driver-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	path := filepath.Join(home, "gatehouse.hcl")
	if err := os.WriteFile(path, []byte(configure(server, scenario, context)), 0o600); err != nil {
		return err
	}
	gateway := exec.Command(binary, "serve", "--listen", "127.0.0.1:0")
	gateway.Env = []string{"HOME=" + home, "XDG_STATE_HOME=" + home, "GATEHOUSE_CONFIG=" + path, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	output, err := gateway.StdoutPipe()
	if err != nil {
		return err
	}
	gateway.Stderr = gateway.Stdout
	if err := gateway.Start(); err != nil {
		return err
	}
	address, drained := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(drained)
		defer close(address)
		for lines := bufio.NewScanner(io.TeeReader(output, os.Stderr)); lines.Scan(); {
			if _, url, ok := strings.Cut(lines.Text(), "serving MCP at "); ok {
				address <- url
			}
		}
	}()
	if url := <-address; url != "" {
		err = (&user{url: url}).work(context.Get("toolCalls").Array())
	}
	_ = gateway.Process.Signal(syscall.SIGTERM) // it may have ended already
	<-drained
	return errors.Join(err, gateway.Wait())
}

// configure writes what an operator would, given what the scenario tells a client.
func configure(server, scenario string, context gjson.Result) string {
	signIn := ""
	if strings.HasPrefix(scenario, "auth/") {
		settings := map[string]string{
			"client_id":     context.Get("client_id").String(),
			"client_secret": context.Get("client_secret").String(),
			"private_key":   context.Get("private_key_pem").String(),
			"issuer":        context.Get("issuer").String(),
		}
		if scenario == "auth/basic-cimd" {
			settings["client_id"] = "https://conformance-test.local/client-metadata.json"
		} else if strings.HasPrefix(scenario, "auth/client-credentials") {
			settings["grant"], settings["per"] = "client_credentials", "service"
		}
		settings["per"] = cmp.Or(settings["per"], "user")
		lines := []string{`network = ["127.0.0.1:1-65535", "localhost:1-65535"]`}
		for name, value := range settings {
			if value != "" {
				lines = append(lines, fmt.Sprintf("%s = %q", name, value))
			}
		}
		signIn = "oauth {\n" + strings.Join(lines, "\n") + "\n}"
	}
	return fmt.Sprintf(`
drain = "1ms"
role "all" {
  allow "*" {}
  resources "*" {}
  prompts "*" {}
}
user "ana" {
  roles = ["all"]
  key   = %q
}
server "s" {
  url      = %q
  sampling = true
  roots    = true
  %s
}
`, key, server, signIn)
}
