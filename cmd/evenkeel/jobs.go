package main

import (
	"cmp"
	"errors"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/jobs/egress"
	"github.com/evenkeel-k8s/evenkeel/jobs/lbip"
	"github.com/evenkeel-k8s/evenkeel/jobs/placement"
	"github.com/evenkeel-k8s/evenkeel/jobs/typha"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// A jobKind is how to make one job from the environment.
type jobKind struct {
	name string
	// prefix starts the names of its variables.
	prefix string
	build  func(environ []string) (jobs.Job, error)
}

var jobKinds = []jobKind{
	{"lbip", "EVENKEEL_LB_", fromSettings(lbip.New)},
	{"egress", "EVENKEEL_EGRESS_", fromSettings(egress.New)},
	{"typha", "EVENKEEL_TYPHA_", fromSettings(typha.New)},
	{"nodepools", "EVENKEEL_NODEPOOLS_", nodePoolsJob(scheduling.PoolRequest{})},
	{"placement", "EVENKEEL_PLACEMENT_", fromSettings(placement.New)},
}

func fromSettings[T any](build func(T) jobs.Job) func([]string) (jobs.Job, error) {
	return func(environ []string) (jobs.Job, error) {
		settings, err := config.Load[T](environ)
		return build(settings), err
	}
}

func jobNames() []string {
	var names []string
	for _, kind := range jobKinds {
		names = append(names, kind.name)
	}
	return names
}

// load returns the job with its change limit set: its own, else the common one, else its default.
func (k jobKind) load(environ []string, common config.Runner) (jobs.Job, config.Job, error) {
	own, ownErr := config.LoadJob(environ, k.prefix)
	job, err := k.build(environ)
	job.MaxChanges = cmp.Or(int(own.MaxChanges), int(common.MaxChanges), job.MaxChanges)
	return job, own, errors.Join(ownErr, err)
}
