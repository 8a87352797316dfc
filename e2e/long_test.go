//go:build long

package e2e

import (
	"math/rand/v2"
	"testing"

	"gatehouse/e2e/fake"
)

func TestCrashLoop(t *testing.T) {
	g, f := crashableGateway(t)
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; round < 40 && !t.Failed(); round++ {
		crashUnderLoad(t, g, f, round, 1+random.Int64N(600))
	}
}

func TestReloadLoop(t *testing.T) { reloadUnderLoad(t, 120) }

func TestFailoverLoop(t *testing.T) {
	for _, o := range []fake.Options{{}, {Modern: true}} {
		failOver(t, o, 8)
	}
}
