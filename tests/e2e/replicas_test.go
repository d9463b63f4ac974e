package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	certutil "k8s.io/client-go/util/cert"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/kubelet"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const forwardedTotal = "evenkeel_forwarded_total"

func replicas(n int) string { return fmt.Sprint("webhook.replicas=", n) }

// roles waits until one replica leads, and is the one that the Lease names.
func (e env) roles() (leader *corev1.Pod, followers []*corev1.Pod) {
	e.t.Helper()
	e.eventually("one replica to lead", func() error {
		holder := e.kubectl("get", "lease", testcluster.Webhook, "--namespace", testcluster.Namespace, "-o", "jsonpath={.spec.holderIdentity}")
		leader, followers = nil, nil
		for _, pod := range e.webhookPods() {
			leads, err := e.metricOf(pod, "evenkeel_leader")
			switch named := kubelet.Address(pod, intstr.FromString("https")) == holder; {
			case err != nil:
				return err
			case named != (leads == 1):
				return fmt.Errorf("the Lease names %q, and %s reports %d", holder, pod.Status.PodIP, leads)
			case named:
				leader = pod
			default:
				followers = append(followers, pod)
			}
		}
		if leader == nil {
			return fmt.Errorf("the Lease names %q", holder)
		}
		return nil
	})
	return leader, followers
}

// expectSpread checks that calls came to every replica, and that one decided them all.
func (e env) expectSpread(series string, calls int, action func()) {
	e.t.Helper()
	leader, followers := e.roles()
	read := func(pod *corev1.Pod, series string) int {
		n, err := e.metricOf(pod, series)
		e.must(err)
		return n
	}
	decided, forwarded := read(leader, series), map[string]int{}
	for _, pod := range followers {
		forwarded[pod.Name] = read(pod, forwardedTotal)
	}
	action()
	expect(e.t, "calls that the leader decided", read(leader, series)-decided, calls)
	straight := calls
	for _, pod := range followers {
		n := read(pod, forwardedTotal) - forwarded[pod.Name]
		e.t.Logf("%s forwarded %d of %d", pod.Name, n, calls)
		expect(e.t, "a follower forwarded some", n > 0, true)
		straight -= n
	}
	expect(e.t, "some came straight to the leader", straight > 0, true)
}

func (a *app) expectExactBurst(pods int) {
	a.t.Helper()
	a.expectSpread(placedTotal, pods, func() {
		a.deploy("web", int32(pods))
		a.settle("web")
	})
	a.expectSplit(pods, pods*40/100)
	a.expectPrefix()
	a.awaitNoReservations()
}

func TestABurstOverThreeReplicas(t *testing.T) {
	e := spare(t)
	e.install("--set", replicas(3))
	e.app().strict("40%").expectExactBurst(1000)
}

func TestReplicasAreSpreadAndBudgeted(t *testing.T) {
	e := shared(t)
	pods := e.webhookPods()
	expect(t, "replicas", len(pods), 2)
	expect(t, "on one node", pods[0].Spec.NodeName == pods[1].Spec.NodeName, false)
	e.kubectl("wait", "pdb", testcluster.Webhook, "--namespace", testcluster.Namespace, "--for=jsonpath={.status.disruptionsAllowed}=1", "--timeout=3m")
}

func TestALeaseThatIsDeletedOrNamesAStranger(t *testing.T) {
	e := spare(t)
	e.install("--set", replicas(2))
	a := e.app().strict("40%")
	leader, _ := e.roles()

	e.underTraffic(func() {
		// Nothing listens on the leader's next port.
		stranger := net.JoinHostPort(leader.Status.PodIP, fmt.Sprint(leader.Spec.Containers[0].Ports[0].ContainerPort+1))
		e.kubectl("patch", "lease", testcluster.Webhook, "--namespace", testcluster.Namespace, "--type=merge", "-p", `{"spec":{"holderIdentity":"`+stranger+`"}}`)
		e.roles()
		e.kubectl("delete", "lease", testcluster.Webhook, "--namespace", testcluster.Namespace)
	}, a.probe, a.probe)

	// The next leader makes it anew.
	e.scaleWebhook(0)
	e.scaleWebhook(2)
	e.roles()
	a.awaitPolicy(web, "split")
}

// call posts an empty body to a replica, as a caller with that certificate or none.
func (e env) call(pod *corev1.Pod, certificates ...tls.Certificate) error {
	roots, err := certutil.NewPoolFromBytes(e.secret().Data["ca.crt"])
	e.must(err)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: roots, ServerName: testcluster.Webhook + "." + testcluster.Namespace + ".svc", Certificates: certificates,
	}}}
	request, err := http.NewRequestWithContext(e.ctx(), http.MethodPost, "https://"+kubelet.Address(pod, intstr.FromString("https"))+"/mutate-pods", nil)
	e.must(err)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestOnlyTheAPIServerIsAnsweredWhenItsCertificateIsVerified(t *testing.T) {
	shared(t).must(shared(t).call(shared(t).webhookPods()[0]))

	e := spare(t)
	verified := []string{"--set", replicas(2), "--set-file", "webhook.clientCA=" + e.CallerCA()}
	e.install(append(verified, "--set", "webhook.clientNames={another,"+testcluster.CallerName+"}")...)
	a := e.app().strict("40%")
	a.expectExactBurst(50)
	for _, pod := range e.webhookPods() {
		expect(t, "a caller with no certificate is answered", e.call(pod) == nil, false)
	}

	e.install(append(verified, "--set", "webhook.clientNames={another}")...)
	expect(t, "with another name, pods are still created", placeOf(a.create(barePod("late"))), "/")
	e.eventually("the log to name the caller", func() error {
		if !slices.ContainsFunc(e.webhookPods(), func(pod *corev1.Pod) bool {
			return strings.Contains(string(e.read(e.Kubelet.LogPath(pod))), `the caller \"`+testcluster.CallerName+`\" is none of`)
		}) {
			return errors.New("it does not")
		}
		return nil
	})
}
