package egress

import (
	"encoding/json"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/config"
)

func TestTheUnassignedAreCountedEvenWhereDetailsAreCut(t *testing.T) {
	egress := func(name, address string) fields {
		return fields{"metadata": fields{"name": name}, "spec": fields{"egressIP": address, "externalIPPool": "all"}}
	}
	labels := fields{"kubernetes.io/os": "linux"}
	reader := lists{
		"v1/nodes":                {{"metadata": fields{"name": "only", "labels": labels}, "status": fields{"conditions": []fields{{"type": "Ready", "status": "True"}}}}},
		"v1beta1/externalippools": {{"metadata": fields{"name": "all"}, "spec": fields{"nodeSelector": fields{"matchLabels": labels}}}},
		"v1beta1/egresses":        {egress("a", "192.0.2.1"), egress("b", "192.0.2.2"), egress("c", "192.0.2.3")},
	}
	for capacity, want := range map[config.Count]float64{1: 2, 3: 0} {
		snapshot, err := New(config.Egress{Mode: "observe", DefaultCapacity: capacity}).Read(t.Context(), reader)
		if err != nil {
			t.Fatal(err)
		}
		plan := snapshot.Plan(jobs.Round{})
		for _, text := range []json.RawMessage{plan.Details, plan.Brief} {
			var got fields
			if err := json.Unmarshal(text, &got); err != nil || got["unassignedCount"] != want {
				t.Errorf("at capacity %d, want %v unassigned in %s: %v", capacity, want, text, err)
			}
		}
	}
}
