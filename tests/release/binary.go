package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// pinned overrides what a machine's own Go settings could change in the binary.
var pinned = []string{"CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0", "GOARM=7"}

// compile returns the static binary. Its flags are those of `task build`, so the two share Go's cache.
func (r *release) compile(ctx context.Context, p platform) ([]byte, error) {
	fmt.Fprintf(r.progress, "building evenkeel %s for %s; the first time takes minutes\n", r.version, p)
	dir, err := os.MkdirTemp("", "evenkeel-binary-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "evenkeel")
	cmd := exec.CommandContext(ctx, "go", "build", "-C", r.root, "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -X main.version="+r.version, "-o", path, "./cmd/evenkeel")
	cmd.Env = append(append(os.Environ(), pinned...), "GOOS="+p.os, "GOARCH="+p.arch)
	cmd.Stderr = r.progress
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("building for %s: %w", p, err)
	}
	return os.ReadFile(path)
}
