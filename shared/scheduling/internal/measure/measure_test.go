package measure

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/api/podsplit"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/rebalance"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/status"
)

var now = time.Unix(1_000_000, 0)

func policyWith(namespace, name, state string, groups ...podsplit.GroupStatus) status.PolicyStatus {
	p := status.PolicyStatus{Kind: "PodSplit", Namespace: namespace, Name: name}
	if namespace == "" {
		p.Kind = "ClusterPodSplit"
	}
	p.Groups, p.Conditions = groups, []metav1.Condition{{Type: "Valid"}, {Type: "Balanced", Reason: state}}
	return p
}

func mark(group string, left time.Duration) podsplit.Fallback {
	return podsplit.Fallback{Group: group, Until: metav1.NewTime(now.Add(left))}
}

func TestAPolicysNamespacesAreSummedAndItsMovesGoOn(t *testing.T) {
	const name = "clusterpodsplit/default"
	p := policyWith("", "default", "FallingBack", podsplit.GroupStatus{
		Name: "spot", Nodes: 1, Wanted: 9, Actual: 2, Pending: 7,
		Requests: podsplit.Requests{
			CPU: resource.MustParse("300m"), Memory: resource.MustParse("1Ki"), Cost: "0.00",
		},
		WantedRequests: podsplit.Requests{CPU: resource.MustParse("2")},
	})
	p.Savings = &podsplit.Savings{Saving: "1.50", WantedSaving: "7.25"}
	p.Fallbacks = []podsplit.Fallback{mark("spot", time.Second), mark("spot", 0), mark("other", time.Hour)}
	part := rebalance.Activity{
		Policy: corev1.ObjectReference{Kind: p.Kind, Name: p.Name}, Missing: 2, Waiting: map[string]int{"spot": 3},
	}
	last := api.PlacementMetrics{Policies: []api.PolicyMetrics{
		{Name: name, Moves: map[api.MoveOutcome]int{api.MoveEvicted: 5, api.MoveUndone: -1, "unknown": 1}},
		{Name: "podsplit/shop/deleted", Moves: map[api.MoveOutcome]int{api.MoveEvicted: 1}},
	}}
	got := Measurement{[]status.PolicyStatus{p}, []rebalance.Activity{part, part}, now}.Metrics(last, []Move{
		{name, api.MoveEvicted}, {name, api.MoveFailed},
		{"podsplit/shop/deleted", api.MoveUndone}, {"", api.MoveUndone},
	})
	want := api.PlacementMetrics{Policies: []api.PolicyMetrics{{
		Name: name, State: "FallingBack", Misplaced: 4, Saving: new(1.5), WantedSaving: new(7.25),
		Moves: map[api.MoveOutcome]int{api.MoveEvicted: 6, api.MoveFailed: 1},
		Groups: []api.GroupMetrics{{
			Name: "spot", Nodes: 1, Wanted: 9, Actual: 2, Pending: 7, Waiting: 6, Unavailable: 1, Fallback: true,
			Requests:       api.RequestMetrics{CPU: 0.3, Memory: 1024, Cost: new(0.0)},
			WantedRequests: api.RequestMetrics{CPU: 2},
		}},
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFallbackLastsUntilItsGroupHasItsPodsBack(t *testing.T) {
	type run struct {
		state          string
		actual, wanted int
		marked, want   bool
	}
	for about, c := range map[string]struct {
		overflowing []string
		runs        []run
	}{
		"by weight": {nil, []run{
			{"Balanced", 4, 4, false, false}, {"FallingBack", 0, 4, true, true}, {"Blocked", 0, 4, false, true},
			{"Rebalancing", 3, 4, false, true}, {"Balanced", 4, 4, false, false}, {"Unbalanced", 3, 4, false, false},
		}},
		"with a pod that never moves": {nil, []run{
			{"Blocked", 3, 4, false, false}, {"FallingBack", 0, 4, true, true}, {"Rebalancing", 2, 4, false, true},
			{"Blocked", 3, 4, false, false}, {"Blocked", 2, 4, false, false},
		}},
		"with a fallbackTo": {[]string{"spot"}, []run{
			{"FallingBack", 2, 2, true, false}, {"FallingBack", 0, 0, true, true}, {"FallingBack", 0, 0, false, true},
			{"Rebalancing", 1, 4, false, false}, {"FallingBack", 0, 0, true, true}, {"NoPods", 0, 0, false, false},
		}},
	} {
		var last api.PlacementMetrics
		for i, r := range c.runs {
			spot := podsplit.GroupStatus{Name: "spot", Actual: r.actual, Wanted: r.wanted}
			p := policyWith("shop", "web", r.state, spot)
			if r.marked {
				p.Fallbacks = []podsplit.Fallback{mark("spot", time.Minute)}
			}
			activity := rebalance.Activity{
				Policy:      corev1.ObjectReference{Kind: p.Kind, Namespace: "shop", Name: "web"},
				Overflowing: c.overflowing,
			}
			last = Measurement{[]status.PolicyStatus{p}, []rebalance.Activity{activity}, now}.Metrics(last, nil)
			if got := last.Policies[0].Groups[0].Fallback; got != r.want {
				t.Errorf("%s, run %d: got %t", about, i, got)
			}
		}
	}
}

// crowd has policies with the longest names, of which the nth has n pods in each group. One in ten is in audit.
func crowd(policies, groups int) (m Measurement, moves []Move, acting int) {
	requests := podsplit.Requests{
		CPU: resource.MustParse("123456789m"), Memory: resource.MustParse("123456789Mi"), Cost: "123456789.25",
	}
	for n := 1; n <= policies; n++ {
		p := policyWith(strings.Repeat("n", 63), fmt.Sprintf("%0253d", n), "WaitingForWindow")
		p.Savings = &podsplit.Savings{Saving: "123456789.25", WantedSaving: "123456789.25"}
		for g := range groups {
			p.Groups = append(p.Groups, podsplit.GroupStatus{
				Name: fmt.Sprintf("%063d", g), Nodes: 5000, Wanted: n, Actual: n, Pending: 150_000,
				Requests: requests, WantedRequests: requests,
			})
		}
		if n%10 == 0 {
			p.Audit = &podsplit.Audit{}
		} else {
			acting += n * groups
			for _, outcome := range api.MoveOutcomes() {
				moves = append(moves, Move{Label(p.Kind, p.Namespace, p.Name), outcome})
			}
		}
		m.Policies = append(m.Policies, p)
	}
	return m, moves, acting
}

func TestPoliciesPastTheLimitsAreSummedSoThatTotalsStayRight(t *testing.T) {
	for _, c := range []struct{ policies, groups, kept int }{{199, 3, 200}, {1000, 3, 200}, {1000, 16, 38}} {
		m, moves, pods := crowd(c.policies, c.groups)
		m.Policies = append(m.Policies, policyWith("", "small", "NoPods"))
		got := m.Metrics(api.PlacementMetrics{}, moves)
		if len(got.Policies) != c.kept+min(got.Omitted, 1) || got.Omitted != c.policies+1-c.kept ||
			got.Policies[0].Name != "clusterpodsplit/small" || got.Policies[1].Groups[0].Wanted != c.policies {
			t.Errorf("%v: %d policies, %d omitted, first %s", c, len(got.Policies), got.Omitted, got.Policies[0].Name)
		}
		acting, evicted, saving := len(moves)/len(api.MoveOutcomes()), 0, 0.0
		for _, p := range got.Policies[1:] {
			if !p.Audit {
				pods, evicted, saving = pods-wanted(p), evicted+p.Moves[api.MoveEvicted], saving+*p.Saving
			}
		}
		if pods != 0 || evicted != acting || math.Abs(saving-123456789.25*float64(acting)) > 0.01 {
			t.Errorf("%v: %d pods lost; %d policies have %d moves and save %f", c, pods, acting, evicted, saving)
		}
		if text, err := json.Marshal(got); err != nil || len(text) > 1<<20/3 {
			t.Errorf("%v: %d bytes, %v", c, len(text), err)
		}
	}
}
