package main

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExitCodes(t *testing.T) {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := `apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: "https://` + taken.Addr().String() + `"}}]`
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	webhook := []string{"webhook", "--kubeconfig", kubeconfig}

	for name, c := range map[string]struct {
		args, environ []string
		code          int
		output        []string
	}{
		"version":            {[]string{"version"}, nil, 0, []string{"evenkeel dev\n"}},
		"an unknown command": {[]string{"wehbook"}, nil, 2, []string{"unknown command", "webhook"}},
		"an unknown flag":    {[]string{"webhook", "--port=1"}, nil, 2, []string{"unknown flag: --port"}},
		"a wrong context":    {append(webhook, "--context", "nope"), nil, 2, []string{`"nope"`}},
		"all problems at once": {
			[]string{"webhook", "--kubeconfig", kubeconfig + "-missing"}, []string{"EVENKEEL_HEALTH_ADDR=x"},
			2, []string{"EVENKEEL_HEALTH_ADDR", "kubeconfig-missing"},
		},
		"no certificate": {webhook, []string{"EVENKEEL_CERT_DIR=" + t.TempDir()}, 2, []string{"EVENKEEL_CERT_DIR", "tls.crt"}},
		"a port in use":  {webhook, []string{"EVENKEEL_WEBHOOK_ADDR=" + taken.Addr().String()}, 1, []string{"the webhook address", "in use"}},
	} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			if code := execute(t.Context(), c.args, c.environ, &stdout, &stderr); code != c.code {
				t.Errorf("exit code %d, want %d", code, c.code)
			}
			output := stderr.String()
			if c.code == 0 {
				output = stdout.String()
			}
			for _, want := range c.output {
				if !strings.Contains(output, want) {
					t.Errorf("%q is not in:\n%s", want, output)
				}
			}
		})
	}
}
