// Command release makes what users install: the image, the binaries and the packaged chart.
// It needs only Go, and the same source, version and Go release give the same bytes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/programs"
)

// A release is one version of the source, for some platforms.
type release struct {
	root, out string
	version   string
	platforms []platform
	// results gets a line for each thing made, and progress the rest.
	results, progress io.Writer
}

// A usageError is found before anything is built, and exits 2.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := dispatch(ctx, args, &release{results: stdout, progress: stderr})
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(stderr, "release:", err)
	if errors.As(err, &usageError{}) {
		return 2
	}
	return 1
}

func dispatch(ctx context.Context, args []string, r *release) (err error) {
	if len(args) == 0 || args[0] != "image" && args[0] != "dist" {
		return usageError{errors.New("want the command image or dist; each takes --help")}
	}
	image := args[0] == "image"
	if r.root, err = programs.Root(ctx); err != nil {
		return err
	}
	own, err := chartVersion(r.chart())
	if err != nil {
		return err
	}
	known, err := knownPlatforms(ctx)
	if err != nil {
		return err
	}

	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&r.version, "version", own, "the version of the binary, the image and the chart")
	flags.StringVar(&r.out, "out", filepath.Join(r.root, ".dist"), "the folder to write to")
	platforms := flags.String("platforms", "linux/amd64,linux/arm64", "OS/ARCH, separated by commas")
	// A pointer, so that an unset shell variable is an error and not a tarball.
	var repository *string
	if image {
		flags.Func("push", "push to this `REGISTRY/NAME`, and write no tarball", func(text string) error {
			repository = &text
			return nil
		})
	}
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(r.results)
		flags.PrintDefaults()
		return err
	case err != nil:
		return usageError{fmt.Errorf("%w; see --help", err)}
	case flags.NArg() > 0:
		return usageError{fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))}
	}
	r.platforms, err = parsePlatforms(*platforms, known, image)
	if err := errors.Join(checkVersion(r.version), err); err != nil {
		return usageError{err}
	}

	if repository != nil {
		return r.pushImage(ctx, *repository)
	}
	if err := os.MkdirAll(r.out, 0o750); err != nil {
		return usageError{fmt.Errorf("--out %q: %w", r.out, err)}
	}
	if image {
		return r.saveImage(ctx)
	}
	return r.dist(ctx)
}

func (r *release) chart() string { return filepath.Join(r.root, "charts", "evenkeel") }
