// Package scheduling makes every decision. It has no client, logger, environment, clock or
// randomness: time is an argument, and equal input gives equal output.
//
// A policy is a sequence that maps slots 0, 1, 2... to groups of nodes, so that every prefix is
// the right split. A [Ledger] is told the [Fact]s of a cluster and counts which slots are held.
// [Ledger.Admit] gives a new pod the earliest slot that is missing, and the patch that sends it there.
// [Survey.Mend] brings running pods back in line, by asking that same function.
//
// [Ledger.AdmitNode] and [Balancer.Rebalance] give nodes their load-balancer address by one rule,
// and [TyphaRule.Size] decides Typha's replicas. [EgressCluster.Plan] recomputes Antrea's schedule
// and chooses the capacities that even it out. A [Fleet] is the cluster as the scheduler sees it, and
// [Fleet.PlanPools] sizes Rancher's pools from it.
package scheduling
