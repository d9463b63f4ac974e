package placement_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/tests/scenario"
)

func TestMovesThatNeverBeganAreNotTakenForMissed(t *testing.T) {
	for _, strategy := range []string{"RollingUpdate", "Recreate"} {
		for limit := 1; limit <= 12; limit++ {
			s := newSimulation(t)
			s.Do(`split {rebalance: true}
				add deployment web {spec: {strategy: {type: %s}}}
				deploy web 48 on=on-demand
				set EVENKEEL_MAX_CHANGES=%d`, strategy, limit)
			s.Run()
			s.Do("set EVENKEEL_MAX_CHANGES=500")
			for range 3 {
				if run := s.runAMinute(); len(run.Plan.Findings) > 0 {
					t.Fatalf("%s, after a run of %d changes:\n%s", strategy, limit, run)
				}
			}
			if got := s.podsByNode(); got != "on-demand 24, spot 24" {
				t.Errorf("%s, after a run of %d changes: the pods are on %s", strategy, limit, got)
			}
		}
	}
}

func TestMovesThatMissAreNoticedThoughTheLimitLeftOthers(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split {rebalance: true, mode: Preferred}
		scheduler-favours node=on-demand
		deploy web 48
		set EVENKEEL_MAX_CHANGES=7
		run`)
	if run := s.runAMinute(); !strings.Contains(run.String(), "MoveMissed") || run.Count("evict") > 0 {
		t.Errorf("the next run:\n%s", run)
	}
}

func TestAProbeThatWasNotMadeIsDueAgainAtOnce(t *testing.T) {
	s := newSimulation(t)
	s.Do(`node spot room=0
		split {rebalance: true, fallbackAfter: 2m}
		deploy web 4 on=on-demand
		refuse evict
		run
		accept-writes`)
	if run := s.runAMinute(); run.Count("evict") != 1 {
		t.Errorf("the next run:\n%s", run)
	}
}

func TestReleasesComeInGrowingBatchesAndEvictionsUnderABudgetInTurn(t *testing.T) {
	// A + marks a write that is made beside its neighbour.
	const releases = "r r r+ r r+ r+ r+ r r+ r+"
	for budget, want := range map[string]string{
		"{matchLabels: {app: other}}": "e e+ e+ e+ e+ e+ e+ e+ e+ e+ " + releases,
		"{matchLabels: {app: web}}":   "e e e e e e e e e e " + releases,
	} {
		s := newSimulation(t)
		s.Do(`split {rebalance: true}
			add deployment web {}
			add pdb b {spec: {selector: %s}, status: {observedGeneration: 1, disruptionsAllowed: 10}}
			deploy web 40 on=on-demand
			run`, budget)
		var got []string
		for _, w := range s.runAMinute().Writes {
			if w.Action == "evict" || w.Action == "release" {
				got = append(got, w.Action[:1]+map[bool]string{true: "+"}[w.Parallel])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with a budget for %s: %s", budget, got)
		}
	}
}

func TestAReleaseThatFailsAmongOthersIsNoMiss(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split {rebalance: true}
		add deployment web {}
		deploy web 48 on=on-demand`)
	others := func(w scenario.Write) bool { return w.Action != "release" }
	ninth := slices.DeleteFunc(s.Preview().Writes, others)[8].Object.Name
	s.RefusesSuccessor = func(string) bool { // which is asked after the plan is made
		s.Patch("pod", ninth, `{"metadata": {"labels": {"pod-template-hash": "2"}}}`)
		return false
	}
	run := s.Run()
	s.RefusesSuccessor = nil
	s.Patch("pod", ninth, `{"metadata": {"labels": {"pod-template-hash": "1"}}}`)
	if run.Count("release") != 11 {
		t.Fatalf("the first run:\n%s", run)
	}
	if run := s.runAMinute(); len(run.Plan.Findings) > 0 || run.Count("release") != 12 {
		t.Errorf("the next run:\n%s", run)
	}
}
