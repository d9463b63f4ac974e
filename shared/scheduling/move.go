package scheduling

import "fmt"

// MoveKind says why a node's annotation changes. Kinds are in order of urgency.
type MoveKind int

// The kinds.
const (
	// Restore puts back the address that a busy node mounts from.
	Restore MoveKind = iota
	// Assign gives an address to a node without a listed one.
	Assign
	// Evacuate takes a node off an address that is down.
	Evacuate
	// Respell writes the same address the way that the driver knows it.
	Respell
	// Balance moves an idle node to even the load.
	Balance
	// Release takes the annotation off an idle node that is not selected.
	Release
)

// A Move is a change to one node's annotation.
type Move struct {
	Kind           MoveKind
	Node, From, To string
	// Patch applies only if the node's annotation and labels are still as they were read.
	Patch []byte

	// to is the address's index, and load what it has before this node.
	to, load int
}

// Reason says why, for people.
func (m Move) Reason() string {
	if m.Kind == Assign && m.From != "" {
		return fmt.Sprintf("%q is not a listed address", m.From)
	}
	return [...]string{
		Restore:  "the node mounts from this address",
		Assign:   "the node has no address",
		Evacuate: "its address is down",
		Respell:  "the driver compares addresses as text",
		Balance:  "its address has more than its share",
		Release:  "the node is not selected",
	}[m.Kind]
}

// A Load is what one address carries once the moves are made.
type Load struct {
	Address string `json:"address"`
	Weight  int    `json:"weight"`
	Up      bool   `json:"up"`
	Nodes   int    `json:"nodes"`
	// BusyNodes are those of the nodes that have mounts. Evening out nodes does not even out these.
	BusyNodes int `json:"busyNodes"`
}

// A RetiredMount is a node that still mounts from an address that is no longer listed.
type RetiredMount struct{ Node, Address string }

// A Rebalance is the plan for all nodes.
type Rebalance struct {
	Moves   []Move
	Loads   []Load
	Retired []RetiredMount
}
