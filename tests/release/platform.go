package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

func knownPlatforms(ctx context.Context) ([]string, error) {
	list, err := exec.CommandContext(ctx, "go", "tool", "dist", "list").Output()
	if err != nil {
		return nil, fmt.Errorf("asking Go for its platforms: %w", err)
	}
	return strings.Fields(string(list)), nil
}

// parsePlatforms sorts them, so that their order does not change the image's digest.
func parsePlatforms(list string, known []string, forImage bool) ([]platform, error) {
	names := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	slices.Sort(names)
	var platforms []platform
	for _, name := range slices.Compact(names) {
		system, arch, _ := strings.Cut(name, "/")
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("platform %q is not an OS/ARCH from `go tool dist list`, such as linux/arm64", name)
		}
		if forImage && system != "linux" {
			return nil, fmt.Errorf("platform %q: the image is for linux only", name)
		}
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}
