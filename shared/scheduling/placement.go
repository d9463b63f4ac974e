package scheduling

import (
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/rebalance"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/status"
)

// A PlacementSnapshot, its settings and the last run's memory give a PlacementPlan.
type (
	PlacementSnapshot = rebalance.Snapshot
	PlacementSettings = rebalance.Settings
	PlacementPlan     = rebalance.Plan
	PolicyStatus      = status.PolicyStatus

	PlacementMemory = rebalance.Memory
	MoveRecord      = rebalance.MoveRecord
	RefusalRecord   = rebalance.RefusalRecord
	ProbeRecord     = rebalance.ProbeRecord
)

// NewPlacementSnapshot returns an empty one.
func NewPlacementSnapshot() *PlacementSnapshot { return rebalance.NewSnapshot() }
