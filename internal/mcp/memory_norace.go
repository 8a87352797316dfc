//go:build !race

package mcp

const smallestPooled = 4 << 10

func spoil([]byte) {}
