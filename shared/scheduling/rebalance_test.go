package scheduling

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

const addressKey = "example.com/ip"

// balancer has the addresses ::a, ::b and so on, and selects nodes without the label "out".
func balancer(weights ...int) Balancer {
	selector, err := labels.Parse("!out")
	if err != nil {
		panic(err)
	}
	b := Balancer{Annotation: addressKey, Nodes: selector}
	for i, weight := range weights {
		text := fmt.Sprintf("::%x", 10+i)
		b.Addresses = append(b.Addresses, Address{ParseIP(text), text, weight})
	}
	return b
}

// client reads "name address flags": - is no address, @X a mount from X, and any other flag a label.
func client(text string) Client {
	fields := strings.Fields(text)
	c := Client{Node: metav1.ObjectMeta{Name: fields[0], UID: "uid"}}
	if fields[1] != "-" {
		metav1.SetMetaDataAnnotation(&c.Node, addressKey, fields[1])
	}
	for _, flag := range fields[2:] {
		if address, mount := strings.CutPrefix(flag, "@"); mount {
			c.Mounts = append(c.Mounts, address)
		} else {
			metav1.SetMetaDataLabel(&c.Node, flag, "true")
		}
	}
	return c
}

func TestRebalance(t *testing.T) {
	const ignore = " " + api.IgnoreLabel
	for name, c := range map[string]struct {
		nodes, down    string
		moves, retired string
	}{
		"a tie goes to the lowest address":  {"n -", "", "n ::a the node has no address", ""},
		"even is left alone":                {"m ::b, n ::b, o ::a", "", "", ""},
		"an unlisted address":               {"m ::a, n ::f", "", `n ::b "::f" is not a listed address`, ""},
		"nonsense":                          {"m ::a, n what", "", `n ::b "what" is not a listed address`, ""},
		"another spelling":                  {"m ::a, n 0::000B", "", "n ::b the driver compares addresses as text", ""},
		"the idle one moves":                {"m ::a @::a, n ::a", "", "n ::b its address has more than its share", ""},
		"busy ones never do":                {"m ::a @::a, n ::a @, o ::a @::a", "", "", ""},
		"busy counts where it mounts":       {"m ::b @::a, n -", "", "n ::b the node has no address", ""},
		"pending counts where it will":      {"m ::a @, n -", "", "n ::b the node has no address", ""},
		"pending with no address":           {"m ::a, n - @", "", "n ::b the node has no address", ""},
		"the driver's removal is undone":    {"m ::b @::b, n - @0::b", "", "n ::b the node mounts from this address", ""},
		"a retired mount":                   {"m ::f @::f @::f", "", `m ::a "::f" is not a listed address`, "m ::f"},
		"a retired mount counts nowhere":    {"m ::a @::f, n -", "", "n ::a the node has no address", "m ::f"},
		"not selected":                      {"m ::a out, n - out", "", "m  the node is not selected", ""},
		"not selected, but busy":            {"m ::a out @::a, n -", "", "n ::b the node has no address", ""},
		"ignored ones stay, and count":      {"m ::a" + ignore + ", n -" + ignore + ", o -", "", "o ::b the node has no address", ""},
		"down loses only its idle nodes":    {"m ::a, n ::a @::a, o ::b", "::a", "m ::b its address is down", ""},
		"down is not put back":              {"m - @::a", "::a", "m ::b the node has no address", ""},
		"down, with mounts from elsewhere":  {"m ::a @::b", "::a", "m ::b the node mounts from this address", ""},
		"with all down nothing moves":       {"m ::a, n -, o ::b out, p - @::f", "::a ::b", "", "p ::f"},
		"the most urgent change goes first": {"m ::a out, n - @::a, o -", "", "n ::a the node mounts from this address; o ::b the node has no address; m  the node is not selected", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var clients []Client
			for text := range strings.SplitSeq(c.nodes, ",") {
				clients = append(clients, client(text))
			}
			plan := balancer(1, 1).Rebalance(clients, strings.Fields(c.down))
			var moves, retired []string
			for _, m := range plan.Moves {
				moves = append(moves, m.Node+" "+m.To+" "+m.Reason())
			}
			for _, r := range plan.Retired {
				retired = append(retired, r.Node+" "+r.Address)
			}
			expect(t, "moves", strings.Join(moves, "; "), c.moves)
			expect(t, "retired", strings.Join(retired, "; "), c.retired)
		})
	}
}

// afterMoves applies the real patches.
func afterMoves(t reporter, clients []Client, moves []Move) []Client {
	clients = slices.Clone(clients)
	for _, m := range moves {
		c := &clients[slices.IndexFunc(clients, func(c Client) bool { return c.Node.Name == m.Node })]
		var node corev1.Node
		expect(t, "error", json.Unmarshal(applyPatch(t, mustEncode(corev1.Node{ObjectMeta: c.Node}), m.Patch), &node), nil)
		c.Node = node.ObjectMeta
	}
	return clients
}

func addressesOf(clients []Client) map[string]string {
	addresses := map[string]string{}
	for _, c := range clients {
		addresses[c.Node.Name] = c.Node.Annotations[addressKey]
	}
	return addresses
}

var drawWeights = rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3)

// unevenness is the sum of load²/weight, in twelfths.
func unevenness(b Balancer, loads []int) (sum int) {
	for i, load := range loads {
		sum += load * load * 12 / b.Addresses[i].Weight
	}
	return sum
}

// bruteForce tries every way to give the idle nodes an address. It returns the least unevenness,
// and the fewest moves that reach it.
func bruteForce(b Balancer, busy, idle []int) [2]int {
	best, n := []int{math.MaxInt}, len(b.Addresses)
	for code := range int(math.Pow(float64(n), float64(len(idle)))) {
		loads, moves := slices.Clone(busy), 0
		for _, was := range idle {
			if loads[code%n]++; code%n != was {
				moves++
			}
			code /= n
		}
		if this := []int{unevenness(b, loads), moves}; slices.Compare(this, best) < 0 {
			best = this
		}
	}
	return [2]int(best)
}

func TestTheLoadIsEvenestWithTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := balancer(drawWeights.Draw(t, "weights")...)
		n := len(b.Addresses)
		var clients []Client
		var idle []int // each one's address, or n for an unlisted one
		busy := make([]int, n)
		for i := range rapid.IntRange(0, 8).Draw(t, "nodes") {
			at := rapid.IntRange(0, n).Draw(t, "address")
			text := fmt.Sprintf("n%d ::%x", i, 10+at)
			if at < n && rapid.IntRange(0, 3).Draw(t, "busy") == 3 {
				text += fmt.Sprintf(" @::%x", 10+at)
				busy[at]++
			} else {
				idle = append(idle, at)
			}
			clients = append(clients, client(text))
		}

		plan, loads := b.Rebalance(clients, nil), make([]int, n)
		for _, address := range addressesOf(afterMoves(t, clients, plan.Moves)) {
			loads[b.find(address)]++
		}
		expect(t, "unevenness and moves", [2]int{unevenness(b, loads), len(plan.Moves)}, bruteForce(b, busy, idle))
		for i, load := range plan.Loads {
			expect(t, "reported nodes and busy nodes", [2]int{load.Nodes, load.BusyNodes}, [2]int{loads[i], busy[i]})
		}
	})
}

func TestAnInterruptedRebalanceEndsAsAWholeOneWould(t *testing.T) {
	address := rapid.SampledFrom([]string{"::a", "::b", "::c", "0::A", "::f"})
	rapid.Check(t, func(t *rapid.T) {
		b := balancer(drawWeights.Draw(t, "weights")...)
		down := rapid.SliceOfN(address, 0, 1).Draw(t, "down")
		var clients []Client
		for i := range rapid.IntRange(0, 25).Draw(t, "nodes") {
			flags := rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "", "", "@", "@::a", "@::b", "@::f", "out"}), 0, 2).Draw(t, "flags")
			clients = append(clients, client(fmt.Sprint("n", i, " ", rapid.OneOf(address, rapid.Just("-")).Draw(t, "address"), " ", strings.Join(flags, " "))))
		}
		moves := b.Rebalance(clients, down).Moves
		whole := afterMoves(t, clients, moves)
		expect(t, "moves of a second run", len(b.Rebalance(whole, down).Moves), 0)

		// Writes run side by side, so any of them may have been made. The order of reading may differ too.
		made := slices.DeleteFunc(slices.Clone(moves), func(Move) bool { return rapid.Bool().Draw(t, "lost") })
		partial := rapid.Permutation(afterMoves(t, clients, made)).Draw(t, "order")
		rest := b.Rebalance(partial, down).Moves
		expect(t, "moves in all", len(made)+len(rest), len(moves))
		if got, want := addressesOf(afterMoves(t, partial, rest)), addressesOf(whole); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestARunCutShortHasStillEvenedTheLoad(t *testing.T) {
	var clients []Client
	for i := range 90 {
		clients = append(clients, client(fmt.Sprint("n", i, " -")))
	}
	loads := map[string]int{}
	for _, m := range balancer(1, 2).Rebalance(clients, nil).Moves[:30] {
		loads[m.To]++
	}
	expect(t, "loads", fmt.Sprint(loads), "map[::a:10 ::b:20]")
}
