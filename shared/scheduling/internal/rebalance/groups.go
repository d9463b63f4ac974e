package rebalance

import (
	"fmt"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/ledger"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/policy"
)

func (p *planner) nodesOfGroups(of *policy.Policy) policy.GroupNodes {
	if of.Problem != "" {
		return policy.GroupNodes{}
	}
	var key strings.Builder
	for _, g := range of.Groups {
		fmt.Fprintln(&key, g.Outside, g.Selector)
	}
	nodes, known := p.groupNodes[key.String()]
	if !known {
		nodes = of.CountNodes(ledger.Nodes(p.snapshot.Ledger))
		p.groupNodes[key.String()] = nodes
	}
	return nodes
}
