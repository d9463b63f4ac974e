package bench

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/process"
	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

// A workbench has the baseline's binary, and a certificate for webhooks on loopback.
type workbench struct {
	*testing.B
	dir, baseline string
	ca            []byte
	trust         *tls.Config
}

// build returns the path of a program's binary.
func build(b *testing.B, folder string) string {
	binary := filepath.Join(b.TempDir(), filepath.Base(folder))
	must(process.Output(exec.CommandContext(b.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, folder)))
	return binary
}

func buildEvenkeel(b *testing.B) string { return build(b, "../../cmd/evenkeel") }

func newWorkbench(b *testing.B) workbench {
	w := workbench{B: b, baseline: build(b, "./baseline")}
	w.dir = w.issue("baseline", nil)
	w.ca = must(os.ReadFile(filepath.Join(w.dir, "tls.crt")))
	w.trust = &tls.Config{
		RootCAs: must(certutil.NewPoolFromBytes(w.ca)), MinVersion: tls.VersionTLS12, ServerName: "127.0.0.1",
	}
	return w
}

// issue returns a folder with a certificate for the Service and namespace of that name, self-signed if there is no CA.
// It has the kind of key that the webhook issues itself, so that a handshake costs the baseline no more.
func (w workbench) issue(name string, ca *tls.Certificate) (dir string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().AddDate(0, 0, 1),
		IsCA: ca == nil, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{name + "." + name + ".svc"},
	}
	ca = cmp.Or(ca, &tls.Certificate{Leaf: template, PrivateKey: key})
	signed := must(x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey))
	certificate, dir := must(certutil.EncodeCertificates(must(x509.ParseCertificate(signed)))), w.TempDir()
	check(os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600))
	check(os.WriteFile(filepath.Join(dir, "tls.key"), must(keyutil.MarshalPrivateKeyToPEM(key)), 0o600))
	return dir
}

func freeAddress(ctx context.Context) string {
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// A server is a running webhook.
type server struct {
	*process.Process
	address string
}

func (w workbench) start(cmd *exec.Cmd, address, readyURL string) server {
	return server{w.startLogged(cmd, filepath.Join(w.TempDir(), "log"), readyURL), address}
}

func (w workbench) startLogged(cmd *exec.Cmd, log, readyURL string) *process.Process {
	p := must(process.StartLogged(cmd, log))
	w.Cleanup(func() { p.Stop(0) })
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: w.trust, DisableKeepAlives: true}}
	err := testcluster.Eventually(w.Context(), "the process to be ready", func() error {
		response, err := client.Do(must(http.NewRequestWithContext(w.Context(), http.MethodGet, readyURL, nil)))
		if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return err
	})
	if err != nil {
		w.Fatalf("%v\n%s", err, process.Tail(log, 20))
	}
	return p
}

// constantPatch gives the scheduler an affinity to weigh, as ours does.
const constantPatch = `[{"op":"add","path":"/metadata/annotations","value":{"example.com/placed":"true"}},` +
	`{"op":"add","path":"/spec/affinity","value":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":` +
	`{"nodeSelectorTerms":[{"matchExpressions":[{"key":"kubernetes.io/os","operator":"In","values":["linux"]}]}]}}}}]`

func (w workbench) startBaseline() server { return w.startConstant(w.dir, constantPatch) }

func (w workbench) startConstant(certDir, patch string) server {
	address := freeAddress(w.Context())
	cmd := exec.CommandContext(w.Context(), w.baseline, "webhook", address, certDir, patch)
	return w.start(cmd, address, "https://"+address+"/readyz")
}

func (w workbench) startWatcher(c *testcluster.Cluster) *process.Process {
	log := filepath.Join(w.TempDir(), "log")
	p := must(process.StartLogged(exec.CommandContext(w.Context(), w.baseline, "watch", c.Kubeconfig), log))
	check(testcluster.Eventually(w.Context(), "the watch to begin", func() error {
		if said := process.Tail(log, 5); !strings.Contains(said, "watching") {
			return errors.New(said)
		}
		return nil
	}))
	return p
}

func (w workbench) startWebhook(c *testcluster.Cluster, settings ...string) server {
	d := must(c.Client.AppsV1().Deployments(testcluster.Namespace).
		Get(w.Context(), testcluster.Webhook, metav1.GetOptions{}))
	address, health := freeAddress(w.Context()), freeAddress(w.Context())
	cmd := w.command(c, d.Spec.Template.Spec, "EVENKEEL_WEBHOOK_ADDR="+address, "EVENKEEL_PEER_ADDR="+address,
		"EVENKEEL_HEALTH_ADDR="+health, "EVENKEEL_CERT_DIR="+w.dir)
	cmd.Env = append(cmd.Env, settings...)
	return w.start(cmd, address, "http://"+health+"/readyz")
}

// command runs our binary with the arguments, settings, memory limit and rights that the chart gives the pod.
func (w workbench) command(c *testcluster.Cluster, pod corev1.PodSpec, more ...string) *exec.Cmd {
	container := pod.Containers[0]
	cmd := exec.CommandContext(w.Context(), c.Binary, container.Args...)
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.ResourceFieldRef != nil {
			variable.Value = fmt.Sprint(container.Resources.Limits.Memory().Value())
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	kubeconfig := must(c.KubeconfigOf(w.Context(), pod.ServiceAccountName))
	cmd.Env = slices.Concat(cmd.Env, more, []string{"KUBECONFIG=" + kubeconfig})
	return cmd
}

// peakMemory is the most that has been resident, or 0 once the process has ended.
func peakMemory(p *process.Process) int { return procNumber(p, "status", "VmHWM:") << 10 }

// bytesRead counts sockets and files alike.
func bytesRead(p *process.Process) int { return procNumber(p, "io", "rchar:") }

func procNumber(p *process.Process, file, label string) (n int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	_, rest, _ := strings.Cut(string(text), label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// cpuSeconds is what the processes have used so far, in user and kernel mode.
func cpuSeconds(pids ...int) (seconds float64) {
	for _, pid := range pids {
		stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
		// The name may hold spaces. The two are in hundredths of a second.
		for _, ticks := range strings.Fields(stat[strings.LastIndexByte(stat, ')'):])[12:14] {
			seconds += must(strconv.ParseFloat(ticks, 64)) / 100
		}
	}
	return seconds
}
