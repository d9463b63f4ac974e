package testcluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

const (
	auditLog    = "audit.log"
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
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
	} `json:"objectRef"`
	Status struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
}

// Writes reports whether the call asked for a change.
func (c Call) Writes() bool { return !slices.Contains([]string{"get", "list", "watch"}, c.Verb) }

func (c Call) String() string { return fmt.Sprintf("%s %s: %d", c.Verb, c.URI, c.Status.Code) }

// Calls returns Evenkeel's requests so far, from the API server's own audit log.
func (c *Cluster) Calls() ([]Call, error) {
	text, err := os.ReadFile(c.path(auditLog))
	if err != nil {
		return nil, err
	}
	var calls []Call
	// The last line may be half written.
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var call Call
		if err := json.Unmarshal(line, &call); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		calls = append(calls, call)
	}
	return calls, nil
}
