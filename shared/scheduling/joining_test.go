package scheduling

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// join admits a node written as for client. It returns the node, and its address or else the outcome.
func (w *world) join(b Balancer, text string, dryRun bool) (*corev1.Node, string) {
	sent := corev1.Node{ObjectMeta: client(text).Node}
	answer := w.AdmitNode(NodeRequest{Node: &sent.ObjectMeta, Balancer: b, DryRun: dryRun, Now: w.now})
	var node corev1.Node
	expect(w.t, "error", json.Unmarshal(applyPatch(w.t, mustEncode(sent), answer.Patch), &node), nil)
	return &node, cmp.Or(node.Annotations[addressKey], string(answer.Outcome))
}

func health(memory string) Fact {
	return HealthFact(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "evenkeel-lbip"}, Data: map[string]string{api.MemoryKey: memory}})
}

func TestJoiningNodes(t *testing.T) {
	// Node "old" is on ::a.
	for name, c := range map[string]struct{ memory, nodes, want string }{
		"the least loaded":               {"", "m -, n -, o -", "::b ::a ::b"},
		"a valid address is kept":        {"", "m ::a, n 0::A, o -, p -", "::a ::a ::b ::b"},
		"an unlisted one is not":         {"", "m ::f", "::b"},
		"a retry counts once":            {"", "m -, m -, m ::b, n -", "::b ::b ::b ::a"},
		"a restarted kubelet not at all": {"", "old -, old -, m -, n -", "::a ::a ::b ::a"},
		"not selected, or ignored":       {"", "m - out, n - " + api.IgnoreLabel, "unmatched exempt"},
		"never one that is down":         {`{"down": ["0::b"]}`, "m -, n ::b", "::a ::a"},
		"none if all are":                {`{"down": ["::a", "::b"]}`, "m -", "unplaced"},
		"damaged memory":                 {`{"down": 7}`, "m -", "::b"},
	} {
		t.Run(name, func(t *testing.T) {
			b := balancer(1, 1)
			w := newWorld(t, b.NodeFact(&corev1.Node{ObjectMeta: client("old ::a").Node}), health(c.memory))
			var got []string
			for text := range strings.SplitSeq(c.nodes, ",") {
				w.join(b, "dry -", true)
				_, address := w.join(b, text, false)
				got = append(got, address)
			}
			expect(t, "addresses", strings.Join(got, " "), c.want)
		})
	}
}

func TestANodeThatNeverShowsStopsCounting(t *testing.T) {
	b, w := balancer(1, 1), newWorld(t)
	w.join(b, "m -", false)
	expect(t, "reservations", w.Reservations(), 1)
	w.Expire(w.now.Add(reservationLife))
	_, address := w.join(b, "n -", true)
	expect(t, "the next address", address, "::a")
	expect(t, "entries left", len(w.joining)+len(w.loads), 0)
}

func TestTheJobMovesNoneOfTheNodesThatAdmissionPlaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, w := balancer(drawWeights.Draw(t, "weights")...), newWorld(t)
		var clients []Client
		for i := range rapid.IntRange(1, 40).Draw(t, "nodes") {
			node, _ := w.join(b, fmt.Sprint("n", i, " -"), false)
			if rapid.Bool().Draw(t, "shown") {
				w.Set(b.NodeFact(node))
			}
			clients = append(clients, Client{Node: node.ObjectMeta})
			expect(t, "moves", len(b.Rebalance(clients, nil).Moves), 0)
		}
	})
}

func TestJoiningNodesAreLimitedInNumber(t *testing.T) {
	b, w := balancer(1, 1), newWorld(t)
	for i := range maxReservations + 1 {
		node := client(fmt.Sprintf("n%d -", i)).Node
		expect(t, "outcome", w.AdmitNode(NodeRequest{Node: &node, Balancer: b, Now: w.now}).Outcome, Placed)
	}
	expect(t, "reservations", w.Reservations(), maxReservations)
}
