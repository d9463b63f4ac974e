package testcluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	auditLog    = "audit.log"
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  # The webhook's replicas read and renew their Lease all the time.
  - level: None
    resources: [{group: coordination.k8s.io, resources: [leases], resourceNames: [` + Webhook + `]}]
  - level: Metadata
    userGroups: ["system:serviceaccounts:` + Namespace + `"]
  - level: None
`
)

// A Call is one finished request by one of Evenkeel's ServiceAccounts.
type Call struct {
	Verb   string `json:"verb"`
	URI    string `json:"requestURI"`
	Object struct {
		Resource  string `json:"resource"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"objectRef"`
	Status struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	Began time.Time `json:"requestReceivedTimestamp"`
	Ended time.Time `json:"stageTimestamp"`
}

// Writes reports whether the call asked for a change.
func (c Call) Writes() bool { return !slices.Contains([]string{"get", "list", "watch"}, c.Verb) }

// ElectsLeader reports a call on the webhook's Lease. The replicas make those on a timer, whatever else happens.
func (c Call) ElectsLeader() bool { return c.Object.Resource == "leases" && c.Object.Name == Webhook }

func (c Call) String() string { return fmt.Sprintf("%s %s: %d", c.Verb, c.URI, c.Status.Code) }

// audit holds the calls that have been read from the audit log, so that each line is decoded once.
type audit struct {
	mu     sync.Mutex
	offset int64
	calls  []Call
}

// Calls returns Evenkeel's requests so far, but for those of the webhook's leader election, from the audit log.
func (c *Cluster) Calls() ([]Call, error) {
	c.audit.mu.Lock()
	defer c.audit.mu.Unlock()
	file, err := os.Open(c.path(auditLog))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, c.audit.offset, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	// The last line may be half written.
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var call Call
		if err := json.Unmarshal(line, &call); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		c.audit.calls = append(c.audit.calls, call)
		c.audit.offset += int64(len(line))
	}
	return slices.Clone(c.audit.calls), nil
}
