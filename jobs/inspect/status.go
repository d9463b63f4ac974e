package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/evenkeel-k8s/evenkeel/jobs"
	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/cluster"
	"github.com/evenkeel-k8s/evenkeel/shared/report"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

// Status reads the cluster afresh, and goes by a job's stored result where it cannot. What it may not
// read becomes a problem, and spoils nothing else. The dry-run pod goes in the namespace given, if the webhook serves that.
func (v View) Status(ctx context.Context, live cluster.Live, jobNames []string, namespace string) (report.Status, error) {
	s := report.Status{Time: v.Now, Bars: []report.Bar{}, Jobs: []report.LastRun{}, Problems: []string{}}
	webhook, err := cluster.ReadWebhook(ctx, v.Reader, v.Configuration)
	if err != nil {
		return s, err
	}
	fresh := map[string]report.Job{}
	for _, job := range append(slices.Clone(v.Jobs), v.Placement) {
		if _, done := fresh[job.Name]; !done {
			job.MaxChanges = math.MaxInt
			fresh[job.Name] = v.Run(ctx, job)
		}
	}
	for _, name := range jobNames {
		last := v.Last(ctx, name)
		now, configured := fresh[name], slices.ContainsFunc(v.Jobs, func(job jobs.Job) bool { return job.Name == name })
		if configured || last.Result != "" {
			s.Jobs = append(s.Jobs, report.LastRun{Name: name, Result: last.Result, Time: last.Time, Summary: last.Summary})
		}
		if now.Result == report.Failed {
			s.Problems = append(s.Problems, fmt.Sprintf("%s is shown as of its last run: %s", name, now.Summary))
		}
		if len(now.Details) <= len("{}") && (name == "nodepools" || now.Result == report.Failed) {
			now = report.Job{Name: name, Details: last.Details}
		}
		s.Bars = append(s.Bars, barsOf(now)...)
	}
	s.Problems = slices.Concat(s.Problems, missed(fresh["placement"]), v.closedGroups(ctx))

	namespaces := []string{namespace}
	for _, bar := range s.Bars {
		if bar.Section == policies {
			namespaces = append(namespaces, strings.Split(bar.Name, "/")[1])
		}
	}
	s.Webhook = v.webhookStatus(ctx, live, webhook, append(namespaces, metav1.NamespaceDefault))
	return s, nil
}

const policies = "policies"

// anyDetails has what the bars need of every job's details.
type anyDetails struct {
	Policies []scheduling.PolicyStatus `json:"policies"`
	Pools    []scheduling.PoolStatus   `json:"pools"`
}

func decode[T any](details json.RawMessage) (value T) {
	_ = json.Unmarshal(details, &value) // a damaged or cut result gives fewer bars
	return value
}

func barsOf(job report.Job) (bars []report.Bar) {
	switch job.Name {
	case "placement":
		for _, p := range decode[anyDetails](job.Details).Policies {
			for _, g := range p.Groups {
				bars = append(bars, report.Bar{Section: policies, Name: path.Join(strings.ToLower(p.Kind), p.Namespace, p.Name), Part: g.Name, Actual: g.Actual, Wanted: g.Wanted})
			}
		}
	case "lbip":
		return addressBars(job)
	case "egress":
		for _, n := range decode[scheduling.EgressReport](job.Details).Nodes {
			bars = append(bars, report.Bar{Section: "egress", Name: n.Name, Part: fmt.Sprint("capacity ", n.Capacity), Actual: n.Load, Wanted: n.PlannedLoad})
		}
		slices.SortStableFunc(bars, func(a, b report.Bar) int { return cmp.Compare(b.Actual, a.Actual) })
	case "typha":
		if size := decode[scheduling.TyphaSize](job.Details); size.Wanted > 0 {
			bars = append(bars, report.Bar{Section: "typha", Name: "replicas", Actual: size.Current, Wanted: size.Wanted})
		}
	case "nodepools":
		for _, p := range decode[anyDetails](job.Details).Pools {
			if p.LeftAlone == "" {
				bars = append(bars, report.Bar{Section: "pools", Name: p.Name, Part: fmt.Sprintf("%d to %d", p.Min, p.Max), Actual: p.Running, Wanted: p.Target})
			}
		}
	}
	return bars
}

// addressBars works back from the loads that the job's changes would give.
func addressBars(job report.Job) (bars []report.Bar) {
	gains := map[string]int{}
	for _, c := range job.Changes {
		gains[scheduling.ParseIP(c.To).String()]++
		if c.Action != "release" {
			gains[scheduling.ParseIP(c.From).String()]--
		}
	}
	type details struct {
		Addresses []scheduling.Load `json:"addresses"`
	}
	for _, load := range decode[details](job.Details).Addresses {
		bar := report.Bar{Section: "addresses", Name: load.Address, Actual: load.Nodes - gains[scheduling.ParseIP(load.Address).String()], Wanted: load.Nodes}
		if !load.Up {
			bar.Part = "down"
		}
		bars = append(bars, bar)
	}
	return bars
}

// missed names the pods that have no slot, or are not in the group that they were sent to, and what holds policies back.
func missed(placement report.Job) (problems []string) {
	var pods []string
	for _, c := range placement.Changes {
		from, _, _ := strings.Cut(c.From, "/")
		if to, _, _ := strings.Cut(c.To, "/"); c.Action == scheduling.RenumberPod && from != to {
			pods = append(pods, c.Namespace+"/"+c.Name)
		}
	}
	if len(pods) > 0 {
		problems = append(problems, fmt.Sprintf("pods that missed their policy: %d, such as %s", len(pods), strings.Join(pods[:min(len(pods), 3)], ", ")))
	}
	for _, f := range placement.Findings {
		problems = append(problems, f.Label()+": "+f.Message)
	}
	return problems
}

func (v View) closedGroups(ctx context.Context) (problems []string) {
	forecasts, err := v.forecast(ctx)
	if err != nil {
		return []string{"workloads were not checked: " + err.Error()}
	}
	for _, f := range forecasts {
		for _, warning := range f.Warnings {
			problems = append(problems, report.Object{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name}.Label()+": "+warning)
		}
	}
	return problems
}

func (v View) webhookStatus(ctx context.Context, live cluster.Live, webhook cluster.Webhook, namespaces []string) report.Webhook {
	if !webhook.Installed() {
		return report.Webhook{State: report.NotInstalled, Why: "there is no MutatingWebhookConfiguration " + v.Configuration + " with a caBundle"}
	}
	status := report.Webhook{State: report.Unknown, Why: "name a namespace that it serves with --namespace"}
	if i := slices.IndexFunc(namespaces, webhook.Serves); i >= 0 {
		status.State, status.Why = probe(ctx, live, namespaces[i])
	}
	// The serving certificate is in a Secret, which few may read. Anyone who got this far may read its CA.
	expires := func(of string, text []byte) {
		if all, err := certutil.ParseCertsPEM(text); err == nil {
			status.Certificate, status.Expires = of, all[0].NotAfter.UTC()
		}
	}
	expires("the CA", webhook.CABundle)
	type secret struct {
		Data struct {
			Certificate []byte `json:"tls.crt"`
		} `json:"data"`
	}
	for _, suffix := range []string{"-cert", "-tls"} {
		query := cluster.Query{Resource: core("secrets"), Namespace: webhook.Service.Namespace, Name: webhook.Service.Name + suffix}
		_ = cluster.Each(ctx, v.Reader, query, func(s *secret) { expires("the certificate", s.Data.Certificate) }) // only one exists
	}
	return status
}

// probe sends a pod that looks like a copy of a placed one, since the webhook changes that with or without a policy.
func probe(ctx context.Context, live cluster.Live, namespace string) (report.Reach, string) {
	const stale = "probe"
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: "evenkeel-probe-", Namespace: namespace, Annotations: map[string]string{api.AddedAnnotation: "{}", api.SlotAnnotation: stale}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "none", SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}}},
	}
	switch stored, err := live.TryPod(ctx, pod); {
	case err != nil && strings.Contains(err.Error(), `failed calling webhook "pods.evenkeel.io"`):
		return report.Unreached, err.Error()
	case err != nil:
		return report.Unknown, "a dry-run pod was refused: " + err.Error()
	case stored.Annotations[api.SlotAnnotation] == stale:
		return report.Unreached, "a dry-run pod in " + namespace + " came back unchanged, so new pods are not placed"
	}
	return report.Reached, "by a dry-run pod in " + namespace
}
