package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/jobs/inspect"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
)

// sourceFlags say which cluster to look at, real or supposed.
type sourceFlags struct {
	files, with, withoutNames, withoutSelectors []string
	at, namespace                               string
}

func addSourceFlags(cmd *cobra.Command) *sourceFlags {
	f, flags := &sourceFlags{}, cmd.Flags()
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "a file, a folder or - to read in place of the live cluster; repeatable")
	flags.StringArrayVar(&f.with, "with", nil, "a file, a folder or - with objects to suppose applied; repeatable")
	flags.StringSliceVar(&f.withoutNames, "without-node", nil, "a node to suppose lost; repeatable")
	flags.StringArrayVar(&f.withoutSelectors, "without-nodes", nil, "a label selector for nodes to suppose lost; repeatable")
	flags.StringVar(&f.at, "at", "", "the time to plan for: 2026-01-31T08:00:00+01:00, or from now, as +2h")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace of a pod, and of objects in files that name none (default: the context's; with -f, default)")
	return f
}

func (f *sourceFlags) time(now time.Time) (time.Time, error) {
	text := strings.TrimSpace(f.at)
	if d, err := time.ParseDuration(text); err == nil || text == "" {
		return now.Add(d), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
			return at, nil
		}
	}
	return now, fmt.Errorf("--at %q is neither a time with its zone, such as 2026-01-31T08:00:00+01:00, nor one from now, such as +2h", f.at)
}

// read warns of files with nothing in them, which is how a failed command at the other end of a pipe looks.
func (f *sourceFlags) read(cmd *cobra.Command, paths []string) (*cluster.Files, error) {
	files, err := cluster.ReadFiles(paths, cmd.InOrStdin(), f.namespace)
	if err == nil && files.Empty() {
		cmd.PrintErrf("evenkeel: warning: there is no object of a kind that we use in %q\n", paths)
	}
	return files, err
}

// base returns the files or the live cluster, and settles the namespace.
func (f *sourceFlags) base(cmd *cobra.Command, in *invocation) (reader cluster.Reader, live cluster.Live, err error) {
	if len(f.files) > 0 {
		f.namespace = cmp.Or(f.namespace, metav1.NamespaceDefault)
		reader, err = f.read(cmd, f.files)
		return reader, live, err
	}
	connection, err := cluster.Connect(in.kubeconfig, in.context)
	if err != nil {
		return nil, live, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(connection)
	if err != nil {
		return nil, live, err
	}
	f.namespace, live = cmp.Or(f.namespace, cluster.Namespace(in.kubeconfig, in.context)), cluster.NewLive(client.RESTClient())
	return live, live, nil
}

// suppose lays the what-ifs over a reader. They happen now, so --at looks at what follows from them.
func (f *sourceFlags) suppose(cmd *cobra.Command, reader cluster.Reader, proposed *cluster.Files, now time.Time) (cluster.Reader, error) {
	if proposed != nil {
		reader = cluster.With(reader, proposed, now)
	}
	var selectors []labels.Selector
	for _, text := range f.withoutSelectors {
		var selector config.Selector
		if err := selector.UnmarshalText([]byte(text)); err != nil {
			return nil, fmt.Errorf("--without-nodes: %w", err)
		}
		selectors = append(selectors, labels.NewSelector().Add(selector...))
	}
	if len(f.withoutNames)+len(selectors) == 0 {
		return reader, nil
	}
	var names []string
	for _, name := range f.withoutNames {
		names = append(names, strings.TrimPrefix(name, "node/")) // as kubectl -o name prints it
	}
	return cluster.Without(cmd.Context(), reader, names, selectors, now)
}

// open returns a view with the named jobs, or else those that are configured. The live cluster is the zero one with -f.
func (f *sourceFlags) open(cmd *cobra.Command, in *invocation, named []string) (view inspect.View, live cluster.Live, err error) {
	now := time.Now().UTC()
	if view.Now, err = f.time(now); err != nil {
		return view, live, err
	}
	if slices.Contains(f.files, "-") && slices.Contains(f.with, "-") {
		return view, live, errors.New("only one of -f and --with can read standard input")
	}
	if view.Reader, live, err = f.base(cmd, in); err != nil {
		return view, live, err
	}
	var proposed *cluster.Files
	if len(f.with) > 0 {
		if proposed, err = f.read(cmd, f.with); err != nil {
			return view, live, err
		}
	}
	if view.Reader, err = f.suppose(cmd, view.Reader, proposed, now); err != nil {
		return view, live, err
	}
	view.Supposed = len(f.with)+len(f.withoutNames)+len(f.withoutSelectors) > 0

	release := view.Reader
	// An upgrade also removes the jobs and settings that the new values lack.
	if proposed != nil && inspect.HasChart(cmd.Context(), proposed) {
		release = proposed
	}
	err = f.addJobs(cmd.Context(), &view, release, in, named)
	return view, live, err
}

// addJobs takes settings from the chart's objects in release, under the user's variables.
func (f *sourceFlags) addJobs(ctx context.Context, view *inspect.View, release cluster.Reader, in *invocation, named []string) error {
	installed, usesSecret, err := inspect.Installed(ctx, release)
	if err != nil {
		return failed(err)
	}
	environ := slices.Concat(installed, in.environ)
	reach, reachErr := config.Load[config.Reach](environ)
	view.Settings, err = config.Load[config.Runner](environ)
	view.Configuration = string(reach.Configuration)
	errs := []error{err, reachErr}
	for _, kind := range jobKinds {
		job, _, err := kind.load(environ, view.Settings)
		if kind.name == "placement" {
			view.Placement = job
		}
		if len(named) > 0 && !slices.Contains(named, kind.name) || len(named) == 0 && !kind.configured(environ, len(installed) > 0) {
			continue
		}
		if usesSecret && kind.name == "nodepools" && !sets(in.environ, "EVENKEEL_RANCHER_") && (len(f.files) == 0 || err != nil) {
			job, err = skipped(job, "it reaches Rancher through a Secret; set EVENKEEL_RANCHER_URL and EVENKEEL_RANCHER_TOKEN to plan it"), nil
		}
		view.Jobs, errs = append(view.Jobs, job), append(errs, err)
	}
	return errors.Join(errs...)
}

func sets(environ []string, prefix string) bool {
	return slices.ContainsFunc(environ, func(variable string) bool {
		return strings.HasPrefix(variable, prefix) && !strings.HasSuffix(variable, "=")
	})
}

// configured goes by the job's variables. Before an installation, the jobs that need none count too.
func (k jobKind) configured(environ []string, installed bool) bool {
	if k.name == "nodepools" && sets(environ, "EVENKEEL_RANCHER_") {
		return true
	}
	return sets(environ, k.prefix) || !installed && k.name != "nodepools" && k.name != "lbip"
}

func skipped(job jobs.Job, why string) jobs.Job {
	job.Read = func(context.Context, cluster.Reader) (jobs.Snapshot, error) {
		return jobs.Plan{Result: report.Skipped, Summary: why}, nil
	}
	return job
}
