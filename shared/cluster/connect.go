// Package cluster is the door to Kubernetes: it finds the cluster, reads from it and patches it.
package cluster

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Connect finds the cluster as kubectl does: from the given file, else KUBECONFIG, the user's
// home or the pod. Either argument may be empty.
func Connect(kubeconfig, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: pass --kubeconfig, set %s, or run in a pod", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// At the default of 5 requests a second, paging through a large cluster takes minutes.
	config.QPS, config.Burst = 50, 100
	return config, nil
}
