package scheduling

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// An Address is one server behind the load balancer.
type Address struct {
	IP netip.Addr
	// Text is what is written on nodes. The driver compares it with its own list as text.
	Text   string
	Weight int
}

// A Balancer spreads nodes over addresses, through an annotation that a CSI driver reads.
type Balancer struct {
	// Addresses are sorted by IP, which is how ties break.
	Addresses  []Address
	Annotation string
	Nodes      labels.Selector
}

// ParseIP reads an address so that all spellings of it are equal. It is the zero Addr for anything else.
func ParseIP(text string) netip.Addr {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}
	}
	return ip.Unmap()
}

// find returns the index of the address in any spelling, or -1.
func (b Balancer) find(text string) int {
	i, listed := slices.BinarySearchFunc(b.Addresses, ParseIP(text), func(a Address, ip netip.Addr) int { return a.IP.Compare(ip) })
	if !listed {
		return -1
	}
	return i
}

func (b Balancer) selects(nodeLabels map[string]string) bool {
	return !ignored(nodeLabels) && b.Nodes.Matches(labels.Set(nodeLabels))
}

func ignored(objectLabels map[string]string) bool { return objectLabels[api.IgnoreLabel] == "true" }

// up marks the addresses that are not in the list of those down.
func (b Balancer) up(down []string) []bool {
	up := slices.Repeat([]bool{true}, len(b.Addresses))
	for _, text := range down {
		if i := b.find(text); i >= 0 {
			up[i] = false
		}
	}
	return up
}

// compareLoads orders two addresses by what one more node would add to the sum of load²/weight.
// Loads are even when that sum is least: within one of each other at equal weights.
func (b Balancer) compareLoads(i, loadI, j, loadJ int) int {
	return cmp.Compare((2*loadI+1)*b.Addresses[j].Weight, (2*loadJ+1)*b.Addresses[i].Weight)
}

// leastLoaded returns the address for one more node, or -1 if none is up. Among equals it prefers
// one whose load is below what it has now (nil for no such wish), since that saves a move.
func (b Balancer) leastLoaded(loads, now []int, up []bool) int {
	keeps := func(i int) bool { return now != nil && loads[i] < now[i] }
	best := -1
	for i := range b.Addresses {
		if up[i] && (best < 0 || cmp.Or(b.compareLoads(i, loads[i], best, loads[best]), trueFirst(keeps(i), keeps(best))) < 0) {
			best = i
		}
	}
	return best
}
