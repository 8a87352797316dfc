package code

import (
	_ "embed"
	"fmt"

	"gatehouse/internal/sandbox"
)

var (
	//go:embed prelude/prelude.py
	pythonPrelude string
	//go:embed prelude/prelude.cjs
	nodePrelude string
)

func pythonSpec(s Settings) sandbox.Spec {
	// Without site, Python starts faster and ignores what the host has installed.
	spec := baseSpec(s, s.PythonPackages, "python3", "-I", "-S", "-B", "-X", "utf8", "-c", pythonPrelude)
	// Otherwise NumPy starts a thread for each of the host's cores.
	spec.Env = map[string]string{"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
	return spec
}

func nodeSpec(s Settings) sandbox.Spec {
	// V8 would size its heap by the host's memory, and be killed for garbage.
	heap := fmt.Sprintf("--max-old-space-size=%d", max(s.Memory>>20, 16))
	// Node will not start if it is refused its OpenSSL settings, as under Landlock.
	return baseSpec(s, s.NodePackages, "node", heap, "--openssl-config=/dev/null", "--no-warnings", "-e", nodePrelude)
}

func baseSpec(s Settings, packages string, command ...string) sandbox.Spec {
	spec := sandbox.Spec{
		Name: "run_code", Command: command, Code: true,
		Isolation: s.Isolation, Memory: s.Memory, Processes: maxThreads, Hidden: s.Hidden,
	}
	if packages != "" {
		spec.Command = append(spec.Command, packages)
		spec.Program = []string{packages}
	}
	return spec
}
