apiVersion: v2
name: evenkeel
description: Keeps a Kubernetes cluster balanced beside the stock scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
# The CRD validates with CEL, which is stable from 1.29. The -0 lets vendors' versions through.
kubeVersion: ">=1.29.0-0"
