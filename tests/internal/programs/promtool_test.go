//go:build linux

package programs

import (
	"path/filepath"
	"testing"
)

func TestPromtoolInAGivenFolderIsNotBuilt(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(AssetsVariable, dir)
	// Without Go, any attempt to build fails.
	t.Setenv("PATH", "")
	if got, err := FindPromtool(t.Context(), t.Logf); err == nil {
		t.Errorf("with no promtool and no Go: got %q", got)
	}
	if err := writePrograms(dir, promtool); err != nil {
		t.Fatal(err)
	}
	if got, err := FindPromtool(t.Context(), t.Logf); err != nil || got != filepath.Join(dir, promtool) {
		t.Errorf("got %q, %v", got, err)
	}
}
