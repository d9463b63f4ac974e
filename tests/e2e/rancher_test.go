package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/rancher"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const rancherSecret, rancherToken = "nobodymustseethis", "token-abcde:" + rancherSecret

// rancherUser is the one that the shipped RoleBinding names.
const rancherUser = "u-abcde"

// A remoteRancher puts a cluster behind /k8s/clusters/local, for a user with the Role that the manual ships.
type remoteRancher struct {
	management      env
	address, caFile string
	// While broken, it answers writes with a page that repeats the request's headers.
	broken      atomic.Bool
	interceptor atomic.Pointer[testcluster.Interceptor]
}

func (r *remoteRancher) intercept(interceptor testcluster.Interceptor) {
	r.interceptor.Store(&interceptor)
}

func hasRancherToken(r *http.Request) bool {
	return r.Header.Get("Authorization") == "Bearer "+rancherToken
}

// remoteRancherJob has the job reach Rancher by the Secret of storeSecret.
func remoteRancherJob(more ...string) []string {
	const values = "jobs.nodepools.secret.name=rancher,jobs.nodepools.secret.caKey=ca.crt"
	return nodePoolsJob(append([]string{"--set", values}, more...)...)
}

// storeSecret has our own keys, and cluster-autoscaler's file.
func (r *remoteRancher) storeSecret(e env) {
	cloudConfig := fmt.Sprintf("url: %s\ntoken: %s\nclusterName: prod\nclusterNamespace: fleet-default\n",
		r.address, rancherToken)
	e.kubectl("create", "secret", "generic", "rancher", "--namespace", testcluster.Namespace,
		"--from-file=ca.crt="+r.caFile, "--from-literal=url="+r.address+"/", "--from-literal=token="+rancherToken+"\n",
		"--from-literal=cloud-config="+cloudConfig)
	e.t.Cleanup(func() { e.kubectl("delete", "secret", "rancher", "--namespace", testcluster.Namespace) })
}

func serveRancher(management env) *remoteRancher {
	remote := &remoteRancher{management: management}
	management.kubectl("apply", "-f", management.example("rancher-role.yaml"))
	management.t.Cleanup(func() {
		management.kubectl("delete", "roles,rolebindings", "--all", "--namespace", rancher.Namespace)
	})

	config := rest.CopyConfig(management.Config)
	config.Impersonate.UserName = rancherUser
	target, err := url.Parse(config.Host)
	management.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	management.must(err)
	guarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch given := r.Header.Get("Authorization"); {
		case !hasRancherToken(r):
			http.Error(w, "who is "+given, http.StatusUnauthorized)
		case remote.broken.Load() && r.Method != http.MethodGet:
			http.Error(w, "refused: "+given, http.StatusForbidden)
		default:
			r.Header.Del("Authorization")
			proxy.ServeHTTP(w, r)
		}
	})
	remote.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	intercepted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*remote.interceptor.Load())(w, r, guarded)
	})
	server := httptest.NewUnstartedServer(http.StripPrefix("/k8s/clusters/local", intercepted))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	management.t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	remote.address, remote.caFile = server.URL, management.file(string(ca))
	return remote
}

func TestRancherAsASecondAPIServerBehindItsProxy(t *testing.T) {
	slow(t)
	runFirst(t)
	e := startRancher(spare(t), brandNew(t), rancherCRDs(t), "v1beta2", rancher.Pool("a", 0, 0, 5))
	remote := serveRancher(e.management)
	// So that a Cluster which is not there can be told from one that is forbidden.
	e.management.kubectl("create", "role", "missing", "--namespace", rancher.Namespace, "--verb=get",
		"--resource=clusters.provisioning.cattle.io", "--resource-name=missing")
	e.management.kubectl("create", "rolebinding", "missing", "--namespace", rancher.Namespace, "--role=missing",
		"--user="+rancherUser)
	address, caFile := remote.address, remote.caFile
	e.install(remoteRancherJob("--set", "logLevel=debug")...)
	remote.storeSecret(e.env)
	e.apply(rancher.Workload("web", "a", 2, "3"))
	e.must(e.AwaitUnschedulable(e.ctx(), e.namespace, 2))

	remote.broken.Store(true)
	expect(t, "an answer that repeats the token",
		strings.Contains(e.run("nodepools", 1).Summary, "refused: Bearer [token]"), true)
	remote.broken.Store(false)
	expect(t, "growth", actions(e.run("nodepools", 0)), "grow a 2")
	e.settle("web")
	e.await("a", 2)

	for variable, want := range map[string]string{
		"TOKEN=token-other:" + rancherSecret: "does not accept the token: it has expired",
		"CA_FILE=":                           "is not trusted; a private CA goes in EVENKEEL_RANCHER_CA_FILE",
		"CLUSTER_NAME=missing":               "there is no Rancher cluster fleet-default/missing at " + address,
		"CLUSTER_NAME=others":                `"u-abcde" cannot get resource "clusters"`,
	} {
		result, code := e.byHand([]string{
			"EVENKEEL_RANCHER_URL=" + address, "EVENKEEL_RANCHER_TOKEN=" + rancherToken,
			"EVENKEEL_RANCHER_CA_FILE=" + caFile, prodByName, "EVENKEEL_RANCHER_" + variable,
		}, "run", "nodepools")
		if code != 1 || !contains(t, result.Summary, want) || strings.Contains(asJSON(result), rancherSecret) {
			t.Errorf("with %s: exit code %d, %s", variable, code, result.Summary)
		}
	}

	// The role in cluster-autoscaler's guide may update the Cluster, but not patch it.
	e.deploy("web", 0, "3")
	e.management.kubectl("patch", "role", "evenkeel-nodepools", "--namespace", rancher.Namespace, "--type=json",
		"-p", `[{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "update"]}]`)
	refused := e.run("nodepools", 1)
	contains(t, refused.Summary, `cannot patch resource "clusters"`)
	contains(t, refused.Summary, "rancher-role.yaml")
	expect(t, "with that role", actions(refused)+e.state("a"), "quantity 2, marked [], cordoned []")
	e.management.kubectl("apply", "-f", e.example("rancher-role.yaml"))

	// From cluster-autoscaler's own file, and in one process.
	e.install(remoteRancherJob("--set", "cron.enabled=true,jobs.placement.enabled=false",
		"--set", "jobs.nodepools.schedule=@every 1s,jobs.nodepools.clusterName=",
		"--set", "jobs.nodepools.secret.configKey=cloud-config")...)
	e.await("a", 0)
	expect(t, "removed", fmt.Sprint(e.rancher.Removed()), "[a-01 a-02]")

	seen := e.Logs(10_000) + e.kubectl("get", "events,configmaps,deployments,pods", "--all-namespaces", "-o", "json") +
		e.helm("get", "all", testcluster.Release)
	expect(t, "the token is in a log, an Event or an object", strings.Contains(seen, rancherSecret), false)
	expect(t, "the failure is", strings.Contains(seen, "Bearer [token]"), true)
}
