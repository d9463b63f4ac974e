package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/tests/scenario"
)

const (
	maxDrawnPods = 20
	safeToEvict  = `{"metadata": {"annotations": {"` + api.SafeToEvictAnnotation + `": "true"}}}`
)

// A drawn simulation has two Deployments whose pods are anywhere, under a PodSplit of two to four groups.
type drawn struct {
	*simulation
	perWorkload bool
	// sequence is the group to which admission sends each pod of a workload that starts from none.
	sequence []string
}

func draw(t *rapid.T, scope, fields string) drawn {
	var groups, nodes []string
	for i := range rapid.IntRange(2, 4).Draw(t, "groups") {
		base := rapid.SampledFrom([]int{0, 0, 1, 3}).Draw(t, "base")
		text := fmt.Sprintf("base: %d, weight: %d", base, rapid.IntRange(max(0, 1-i), 5).Draw(t, "weight"))
		if i > 0 && rapid.Bool().Draw(t, "capped") {
			text += fmt.Sprint(", max: ", base+rapid.IntRange(0, 3).Draw(t, "room"))
		}
		groups, nodes = append(groups, group(fmt.Sprint("g", i), text)), append(nodes, fmt.Sprint("g", i))
	}
	nodes = append(nodes, "stray")
	d := drawn{simulation: newSimulation(t), perWorkload: scope == "Workload"}
	d.Do("delete node *\nnode %s", strings.Join(nodes, "\nnode "))
	d.Do("split {scope: %s, %s, groups: [%s]}", scope, fields, strings.Join(groups, ", "))

	places := rapid.SliceOfN(rapid.SampledFrom(append(nodes, "")), 1, maxDrawnPods).Draw(t, "nodes")
	d.Do("deploy sample %d", len(places))
	for _, pod := range d.pods() {
		d.sequence = append(d.sequence, pod.Annotations[api.GroupAnnotation])
	}
	d.Do("delete pod shop/*\ndelete replicaset sample-1")
	for _, node := range places {
		d.Do("deploy %s 1 on=%s", rapid.SampledFrom([]string{"web", "web", "api"}).Draw(t, "workload"), node)
	}
	d.Do("patch pod shop/* %s", safeToEvict) // so that a workload's only pod moves too
	return d
}

// lacking is how many pods the groups lack. It goes by admission and by where the pods are, not by the job's count.
func (d drawn) lacking() (n int) {
	nodes := map[string][]string{}
	for _, pod := range d.pods() {
		var together string
		if d.perWorkload {
			together = ownerName(pod)
		}
		nodes[together] = append(nodes[together], pod.Spec.NodeName)
	}
	for _, taken := range nodes {
		short := map[string]int{}
		for i, node := range taken {
			short[d.sequence[i]]++
			short[node]--
		}
		for _, missing := range short {
			n += max(0, missing)
		}
	}
	return n
}

func TestAfterRenumberingAScaleDownNeverLeavesASplitFurtherOff(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := draw(t, "Workload", "fallbackAfter: 2m")
		if run := d.Run(); run.Count("evict") > 0 {
			t.Fatalf("pods go with rebalancing off:\n%s", run)
		}
		if run := d.Run(); len(run.Writes) > run.Count("status") {
			t.Fatalf("a second run writes to pods:\n%s", run)
		}
		before := d.lacking()
		for size := d.replicas("web") - 1; size >= 0; size-- {
			d.scaleDown("web", size)
			now := d.lacking()
			if now > before {
				t.Fatalf("at %d pods the groups lack %d, and lacked %d", size, now, before)
			}
			before = now
		}
	})
}

func TestRebalancingEvictsTheFewestAndAtMostAQuarterAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := draw(t, rapid.SampledFrom([]string{"Workload", "Namespace"}).Draw(t, "scope"), "rebalance: true")
		lacked, evicted := d.lacking(), 0
		for range lacked {
			run, each := d.Run(), map[string]int{}
			for _, pod := range run.Removed {
				name := strings.TrimSuffix(ownerName(pod), "-1")
				if each[name]++; each[name] > max(1, d.replicas(name)/4) {
					t.Fatalf("over a quarter of %s goes at once:\n%s", name, run)
				}
			}
			evicted += run.Count("evict")
		}
		if d.lacking() != 0 || evicted != lacked {
			t.Fatalf("the groups lacked %d, and lack %d after %d evictions", lacked, d.lacking(), evicted)
		}
		d.Do("run\nwait 1m")
		if run := d.Run(); len(run.Writes) > 0 {
			t.Fatalf("it has not settled:\n%s", run)
		}
	})
}

// runAMinute runs the job, and lets the minute until its next run pass.
func (s *simulation) runAMinute() *scenario.Run {
	run := s.Run()
	s.Now = s.Now.Add(time.Minute)
	return run
}

func TestWithSpotAwayOnlyASingleProbeGoesOnUntilAnAutoscalerAnswers(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split {fallbackAfter: 2m, rebalance: true}
		deploy web 8
		deploy api 4
		lose-node spot
		wait 2m`)
	var minutes []int
	for minute := range 330 {
		minutes = append(minutes, slices.Repeat([]int{minute}, s.runAMinute().Count("evict"))...)
	}
	if want := []int{5, 12, 24, 46, 88, 150, 212, 274}; !slices.Equal(minutes, want) {
		t.Fatalf("a pod is evicted at the minutes %v, want %v", minutes, want)
	}
	if got := s.podsByNode(); got != "on-demand 12" {
		t.Fatalf("with spot away, the pods are on %s", got)
	}

	// An autoscaler adds room for one pod whenever one waits.
	room := 0
	for range 90 {
		if s.runAMinute(); len(s.podsOn("")) > 0 {
			room++
			s.Do("node spot room=%d", room)
		}
	}
	if got := s.podsByNode(); got != "on-demand 6, spot 6" {
		t.Errorf("with an autoscaler, the pods are on %s", got)
	}
}

func TestAPodThatFitsNowhereTriesOtherGroupsLessAndLessOften(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split {fallbackAfter: 2m, rebalance: true}
		node on-demand room=0
		node spot room=0
		deploy web 1`)
	var deletions [2]int
	for minute := range 600 {
		deletions[minute/300] += s.runAMinute().Count("delete")
	}
	if deletions[0] == 0 || deletions[1] > 5 {
		t.Errorf("deletions in the first and second five hours: %v", deletions)
	}
}

func TestAGroupThatFailedOnceIsSoonAskedAgain(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split {fallbackAfter: 2m}
		node on-demand room=0
		deploy web 2
		wait 2m
		run-for 10m
		lose-node spot`)
	for minute := 0; s.pods()[0].Annotations[api.GroupAnnotation] != "on-demand"; minute++ {
		if run := s.runAMinute(); minute == 10 {
			t.Fatalf("after ten minutes, no pod has been sent to on-demand:\n%s", run)
		}
	}
}

func TestAMissedMoveIsRememberedWhileTheEvictedPodIsStillTerminating(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split groups=spot {rebalance: true, mode: Preferred}
		scheduler-favours node=on-demand
		pods 1 owner=StatefulSet/db name=db-0 %s`, safeToEvict)
	evictions := 0
	for range 30 {
		if s.Run().Count("evict") > 0 {
			evictions++
			s.Do(`patch pod db-0 {metadata: {deletionTimestamp: %q}}
				wait 10m
				run
				patch pod db-0 {metadata: {deletionTimestamp: null}}`, s.Now.Format(time.RFC3339))
		}
		s.Do("wait 1m")
	}
	if evictions != 3 {
		t.Errorf("the pod was evicted %d times, want 3", evictions)
	}
}

func TestMovesThatMissAreNotRepeatedWhileAnAutoscalerChangesTheSize(t *testing.T) {
	for name, c := range map[string]struct{ spot, want int }{"far off": {0, 5 + 3}, "off only at 21": {10, 1 + 3}} {
		s := newSimulation(t)
		s.Do(`split groups=spot,on-demand {rebalance: true, mode: Preferred}
			scheduler-favours node=on-demand
			deploy web %d on=spot
			deploy web %d on=on-demand`, c.spot, 20-c.spot)
		evictions := 0
		for range 30 {
			s.Do("deploy web 1")
			evictions += s.runAMinute().Count("evict")
			s.Do("scale-down web 20")
			evictions += s.runAMinute().Count("evict")
		}
		// After the first round, one pod is tried each time that the wait of 5, 10 and 20 minutes is over.
		if evictions != c.want {
			t.Errorf("%s: %d evictions in an hour, want %d", name, evictions, c.want)
		}
	}
}

func TestANeighboursNewPodsDoNotPassForSuccessors(t *testing.T) {
	s := newSimulation(t)
	s.Do(`split {scope: Namespace, mode: Preferred, rebalance: true}
		scheduler-favours node=on-demand
		deploy web 16 on=on-demand
		deploy api 2 on=spot`)
	evictions := 0
	for range 10 {
		evictions += s.runAMinute().Count("evict")
		s.Do("deploy api 1 on=spot")
		evictions += s.runAMinute().Count("evict") + s.runAMinute().Count("evict")
		s.Do("scale-down api 2\nwait 3m")
	}
	// A quarter, and then one pod after each of the waits of 5, 10 and 20 minutes.
	if evictions != 4+3 {
		t.Errorf("%d evictions in an hour, want 7", evictions)
	}
}
