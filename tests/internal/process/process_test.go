//go:build linux

package process

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
)

// The child holds a pipe for as long as it lives, so the pipe's end proves its death.
func TestAChildDiesWithAKilledParent(t *testing.T) {
	if os.Getenv("BE_THE_PARENT") != "" {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "echo started; exec sleep 3600")
		cmd.Stdout = os.Stdout
		child, err := Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		<-child.Done()
		return
	}

	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), "BE_THE_PARENT=1"), input
	parent, err := Start(cmd)
	_ = input.Close()
	if err != nil {
		t.Fatal(err)
	}
	reader := bufio.NewReader(output)
	if line, err := reader.ReadString('\n'); line != "started\n" {
		t.Fatalf("read %q, %v", line, err)
	}

	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if code := parent.ExitCode(); code != 137 {
		t.Errorf("the parent's exit code is %d, want 137", code)
	}
	if _, err := io.ReadAll(reader); err != nil {
		t.Error(err)
	}
}
