package sandbox

import (
	"io"
	"os"
	"os/exec"
	"testing"
)

// BenchmarkStart times a start until the program's first answer. What a sandbox
// adds is its difference from "bare".
func BenchmarkStart(b *testing.B) {
	d := newTree(b, "read/file", "write/.git/config", "write/.git/hooks/sample")
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			cmd := exec.Command("cat")
			in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
			check(b, cmd.Start())
			echo(b, in, out)
			b.StopTimer()
			_, _ = in.Close(), cmd.Wait()
			b.StartTimer()
		}
	})
	server := Spec{Read: []string{d.at("read")}, Write: []string{d.at("write")}, Hidden: []string{d.at("data")}, Home: d.at("data/home")}
	for _, name := range []string{"none", "native", "code", "landlock", "gvisor"} {
		spec := server
		if spec.Isolation = Isolation(name); name == "code" {
			spec = Spec{Code: true}
		}
		spec.Command, spec.Stderr = []string{"cat"}, os.Stderr
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p, err := Start(b.Context(), spec)
				if err != nil {
					b.Skip(err)
				}
				echo(b, p.Stdin, p.Stdout)
				b.StopTimer()
				p.Kill()
				_ = p.Stdout.Close()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkCall times a line there and back, with a program that does nothing else.
func BenchmarkCall(b *testing.B) {
	for _, iso := range []Isolation{None, Native} {
		b.Run(string(iso), func(b *testing.B) {
			r := start(b, Spec{Command: []string{"cat"}, Isolation: iso})
			for b.Loop() {
				echo(b, r.Stdin, r.Stdout)
			}
		})
	}
}

func echo(b *testing.B, in io.Writer, out io.Reader) {
	line := []byte("ping\n")
	must(in.Write(line))
	_, err := io.ReadFull(out, line)
	check(b, err)
}
