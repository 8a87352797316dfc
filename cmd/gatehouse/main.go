// Gatehouse is one authenticated, audited endpoint between AI agents and their MCP servers.
package main

import (
	"os"

	"gatehouse/internal/cli"
)

func main() { os.Exit(cli.Main()) }
