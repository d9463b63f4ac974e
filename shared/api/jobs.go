package api

// JobObjectName is the name of a job's Lease and of the ConfigMap with its last result. It does not
// depend on the Helm release, so that a run by hand finds the same two.
func JobObjectName(job string) string { return "evenkeel-" + job }

// The keys of a job's ConfigMap. Both hold JSON.
const (
	// ResultKey is the last run's report.
	ResultKey = "result.json"
	// MemoryKey is what the job keeps from one run to the next.
	MemoryKey = "memory.json"
)

// LBJob is the job whose memory node admission reads.
const LBJob = "lbip"

// LBMemory is that job's memory.
type LBMemory struct {
	// Down lists the addresses that failed their probes.
	Down []string `json:"down,omitempty"`
}

// Labels that mark a virtual node on AKS.
const (
	// AKSClusterLabel is on every node of an AKS cluster.
	AKSClusterLabel = "kubernetes.azure.com/cluster"
	// NodeTypeLabel is "virtual-kubelet" on a virtual node.
	NodeTypeLabel = "type"
)
