package webhook

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

func storing(result string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: map[string]string{api.ResultKey: result}}
}

func serveResults(t *testing.T, watches ...*resultWatch) *testServer {
	return startServer(t, func(s *testServer) { s.metrics.registry.MustRegister(jobCollector(watches)) })
}

// expectOfEgress compares every series that is about that job.
func (s *testServer) expectOfEgress(when string, want ...string) {
	s.t.Helper()
	var got []string
	for line := range strings.SplitSeq(s.get("/metrics").body, "\n") {
		if strings.HasPrefix(line, "evenkeel_") && strings.Contains(line, "egress") {
			got = append(got, line)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s:\n%s", when, diff)
	}
}

const (
	readable   = `evenkeel_job_result_readable{job_name="egress"} 1`
	unreadable = `evenkeel_job_result_readable{job_name="egress"} 0`
)

func TestJobMetricsFollowTheStoredResult(t *testing.T) {
	egress := &resultWatch{job: api.EgressJob}
	s := serveResults(t, egress)
	s.expectOfEgress("before the first list", unreadable)

	_ = egress.Replace([]any{&corev1.ConfigMap{}}, "")
	s.expectOfEgress("before the first run", readable)

	_ = egress.Update(storing(`{"name": "other", "result": "degraded", "time": "1970-01-01T00:10:00Z", "deferred": 7, "details": {"unassignedCount": 3}}`))
	ofTheRun := []string{
		`evenkeel_egress_unassigned 3`,
		`evenkeel_job_deferred_changes{job_name="egress"} 7`,
		`evenkeel_job_last_result{job_name="egress",result="degraded"} 1`,
		`evenkeel_job_last_result{job_name="egress",result="done"} 0`,
		`evenkeel_job_last_result{job_name="egress",result="failed"} 0`,
		`evenkeel_job_last_result{job_name="egress",result="skipped"} 0`,
		`evenkeel_job_last_run_timestamp_seconds{job_name="egress"} 600`,
	}
	s.expectOfEgress("after a run", append(ofTheRun, readable)...)

	egress.failing.Store(true)
	s.expectOfEgress("while the watch fails", append(ofTheRun, unreadable)...)
	egress.failing.Store(false)

	_ = egress.Update(storing(`{"result": "failed", "time": "1970-01-01T00:15:00Z", "details": {}}`))
	s.expectMetric(`evenkeel_job_last_result{job_name="egress",result="failed"} 1`)
	if strings.Contains(s.get("/metrics").body, "evenkeel_egress_unassigned") {
		t.Error("a run that read nothing gave a count of unassigned Egresses")
	}

	_ = egress.Replace(nil, "")
	s.expectOfEgress("once it is deleted", readable)
}

func TestADamagedResultCostsOnlyItsOwnMetrics(t *testing.T) {
	egress, typha := &resultWatch{job: api.EgressJob}, &resultWatch{job: "typha"}
	s := serveResults(t, egress, typha)
	// Were this count served too, the duplicate would fail the whole scrape.
	_ = typha.Add(storing(`{"result": "done", "time": "2026-06-05T09:00:00Z", "details": {"unassignedCount": 1}}`))
	for _, text := range []string{
		`{"result": "do`, `null`, `[]`, `{"result": "done"}`, `{"result": "done", "time": "yesterday"}`,
		`{"result": "a new label", "time": "2026-06-05T09:00:00Z"}`,
	} {
		_ = egress.Update(storing(text))
		s.expectOfEgress(text, unreadable)
		s.expectMetric(`evenkeel_job_last_result{job_name="typha",result="done"} 1`)
	}
}

func TestReadinessIsAMetric(t *testing.T) {
	s := startServer(t)
	s.expectMetric("evenkeel_ready 1")
	s.setSynced(false)
	s.expectMetric("evenkeel_ready 0")
}
