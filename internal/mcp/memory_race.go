//go:build race

package mcp

const smallestPooled = 1

func spoil(b []byte) {
	for i := range b {
		b[i] = '#'
	}
}
