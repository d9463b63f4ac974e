// Package scheduling makes every decision in Evenkeel. It has no client, logger, environment, clock or randomness:
// time is an argument, and equal input gives equal output.
//
// The admission webhook and the jobs, which run as CronJobs, decide only through this package. Each file here lists
// the entry points and types of one domain, and the code is in a package under internal:
//
//	File          Start at                       Code in    Decides
//	admission.go  Ledger.Admit, AdmitNode        ledger     where a new pod or node belongs
//	              NewForecaster                  forecast   which of a workload's pods would wait for a node
//	lint.go       LintInput.Lint                 lint       what is wrong with a policy, and whom it would not suit
//	placement.go  PlacementSnapshot.Reconcile    rebalance  which running pods to renumber, delete or move
//	nodepools.go  ReconcilePools                 nodepool   how many machines each pool has
//	egress.go     EgressCluster.Reconcile        egress     the capacities that even out Antrea's Egresses
//	lbip.go       Balancer.Reconcile             lbip       each node's load-balancer address
//	typha.go      TyphaRule.Size                 typha      Typha's replicas
//
// Those domains are built from more packages. Each of these imports only those above it:
//
//	plan        what every planner returns: writes, and findings to report to the user (plan.go)
//	sequence    maps slots 0, 1, 2... to groups, so that the first n slots are the right split of n pods
//	window      when a recurring stretch of time is open (window.go)
//	model       what we keep of a node, a pod and a volume
//	resize      how far a pod's requests may be scaled (pod.go)
//	skew        how evenly pods are spread over zones, or other domains
//	fit         whether a pod would run on a node (cluster.go)
//	disruption  whether a pod may be evicted
//	policy      compiles the three kinds of policy, and chooses the one for a pod
//	scaledown   the slots that keep pods split and spread as the last ones go
//	topology    how many of a group's nodes are in each zone, or other domain
//	podpatch    what a placed pod gets, and how that is taken out again
//	nodeindex   whether a group has a node that suits a pod, without a search for each pod
//	podrules    what sending a pod to a group does to its own spread, affinity and anti-affinity
//	marks       the fallbacks that a status lists
//	savings     what a policy's pods request and cost (savings.go)
//	status      a policy's counts and conditions
//
// To follow one pod, start at Admit in internal/ledger/admit.go. A Ledger counts which slots the pods of each policy
// hold. Admit finds the new pod's policy, gives the pod the earliest free slot, reserves that slot until the watch
// delivers the pod, and returns the patch that sends the pod to the slot's group of nodes.
//
// deprecated.go has the names that earlier releases exported.
package scheduling
