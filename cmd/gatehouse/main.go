// Gatehouse is one authenticated, audited endpoint between AI agents and their MCP servers.
package main

import (
	"gatehouse/internal/cli"
	"os"
)

func main() { os.Exit(cli.Main()) }
