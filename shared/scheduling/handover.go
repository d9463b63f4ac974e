package scheduling

import (
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A Handover is what one ledger knows and the watches cannot tell another: its reservations.
// It goes by age, so that the two clocks need not agree.
type Handover struct {
	Pods  []reservedPod  `json:"pods,omitempty"`
	Nodes []reservedNode `json:"nodes,omitempty"`
}

type reservedPod struct {
	Token      token         `json:"token"`
	Age        time.Duration `json:"age"`
	Namespace  string        `json:"namespace"`
	Name       string        `json:"name,omitempty"`
	Owner      reservedOwner `json:"owner"`
	PolicyKind Kind          `json:"policyKind"`
	Policy     string        `json:"policy"`
	Group      string        `json:"group"`
	Slot       int           `json:"slot"`
}

type reservedOwner struct {
	Class    ownerKind `json:"class"`
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	UID      types.UID `json:"uid"`
	Watched  bool      `json:"watched"`
	Workload string    `json:"workload"`
}

type reservedNode struct {
	Name    string        `json:"name"`
	Age     time.Duration `json:"age"`
	Address netip.Addr    `json:"address"`
}

// HandOver lists the open reservations, oldest first. They stay open here too.
func (l *Ledger) HandOver(now time.Time) Handover {
	var h Handover
	for e := l.byAge.Front(); e != nil; e = e.Next() {
		r, _ := e.Value.(*reservation)
		o := r.owner
		h.Pods = append(h.Pods, reservedPod{
			Token: r.token, Age: now.Sub(r.made), Namespace: r.policy.namespace, Name: r.name,
			Owner:      reservedOwner{o.kind, o.kindName, o.name, o.uid, o.watched, o.workload},
			PolicyKind: r.policy.kind, Policy: r.policy.name, Group: r.group, Slot: r.slot,
		})
	}
	for name, node := range l.joining {
		h.Nodes = append(h.Nodes, reservedNode{name, now.Sub(node.admitted), node.address})
	}
	return h
}

// TakeOver adds another ledger's reservations, but for those whose objects have shown here already.
func (l *Ledger) TakeOver(h Handover, now time.Time) {
	shown := map[*namespace]map[token]bool{}
	for _, p := range h.Pods {
		ns := l.namespaces[p.Namespace]
		if ns == nil || p.Token == 0 || p.Slot < 0 || p.Slot >= maxSlots || l.reservations[p.Token] != nil {
			continue
		}
		if shown[ns] == nil {
			shown[ns] = ns.tokens()
		}
		if shown[ns][p.Token] {
			continue
		}
		o := p.Owner
		l.reserve(&reservation{
			token: p.Token, made: now.Add(-p.Age), namespace: ns, name: p.Name,
			owner:  owner{o.Class, o.Kind, o.Name, o.UID, o.Watched, o.Workload},
			policy: key{p.PolicyKind, p.Namespace, p.Policy}, group: p.Group, slot: p.Slot,
		})
	}
	for _, n := range h.Nodes {
		l.startJoining(n.Name, n.Address, now.Add(-n.Age))
	}
}

func (ns *namespace) tokens() map[token]bool {
	tokens := make(map[token]bool, len(ns.facts[Pods]))
	for name := range ns.facts[Pods] {
		tokens[ns.pod(name).token] = true
	}
	return tokens
}
