package jobs

import (
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/shared/report"
)

func TestTheLargestResultFitsAConfigMap(t *testing.T) {
	// JSON takes six bytes for each of these.
	long := strings.Repeat("<", 300_000)
	object := report.Object{Kind: "Node", Name: strings.Repeat("n", 253)}
	short := abridged(report.Job{
		Summary:  long,
		Changes:  slices.Repeat([]report.Change{{Object: object, From: long, Reason: long}}, 5000),
		Findings: slices.Repeat([]report.Finding{{Object: object, Message: long}}, 5000),
	})
	// The rest is for the details and the memory of 1,000 addresses.
	if size := len(Encode(short)); size > 800<<10 || short.Omitted != 9800 {
		t.Errorf("%d bytes, %d omitted", size, short.Omitted)
	}
}
