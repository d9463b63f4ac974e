// Package placementpolicy holds the PlacementPolicy resource. The format is that of Azure's
// scheduler plugin, so it takes no new fields. The chart's CRD is generated from this file.
//
// +groupName=placement-policy.scheduling.x-k8s.io
// +versionName=v1alpha1
package placementpolicy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Resource is where the API server serves PlacementPolicies.
var Resource = schema.GroupVersionResource{
	Group:    "placement-policy.scheduling.x-k8s.io",
	Version:  "v1alpha1",
	Resource: "placementpolicies",
}

// PlacementPolicy keeps a share of a namespace's pods on, or off, a set of nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=placementpolicies
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.policy.action`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.policy.targetSize`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.enforcementMode`
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.spec.weight`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PlacementPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// Spec says which pods are split, over which nodes, and how.
type Spec struct {
	// Of the policies that match a pod, the one with the highest weight places it.
	// +optional
	Weight int32 `json:"weight,omitempty"`

	// Strict makes a pod wait for a node of its group. BestEffort lets it run elsewhere.
	// +kubebuilder:default=BestEffort
	// +optional
	EnforcementMode Mode `json:"enforcementMode,omitempty"`

	// The pods of this namespace that are counted together. An empty selector takes them all.
	// +required
	PodSelector *Selector `json:"podSelector,omitempty"`

	// The nodes that the target is about.
	// +required
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must have a label or an expression, or no node is left for the other pods"
	NodeSelector *Selector `json:"nodeSelector,omitempty"`

	// How many pods go to, or stay off, those nodes.
	// +required
	Policy *Target `json:"policy,omitempty"`
}

// Status is empty. It exists so that files exported from a cluster apply again.
type Status struct{}

// Mode is how firmly a pod is held to its group.
// +kubebuilder:validation:Enum=BestEffort;Strict
type Mode string

// The modes.
const (
	BestEffort Mode = "BestEffort"
	Strict     Mode = "Strict"
)

// Action is the side of the node selector that the target counts.
// +kubebuilder:validation:Enum=Must;MustNot
type Action string

// The actions.
const (
	Must    Action = "Must"
	MustNot Action = "MustNot"
)

// Target is the size of one side of the split. All other pods go to the other side.
type Target struct {
	// Must puts targetSize pods on the selected nodes. MustNot keeps that many off them.
	// +kubebuilder:default=Must
	// +optional
	Action Action `json:"action,omitempty"`

	// A number of pods, such as 3, or a percentage, such as 40%, which rounds down.
	// +required
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 999999999 : self.matches('^ *([0-9]{1,9}|(100|0?[0-9]{1,2}) *%) *$')",message="must be a number of pods, such as 3, or a whole percentage from 0% to 100%"
	TargetSize *intstr.IntOrString `json:"targetSize,omitempty"`
}

// Selector is a label selector of bounded size.
type Selector struct {
	// Labels that must all be present with these values.
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="every key must be a valid label name"
	// +optional
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`

	// Requirements that must all hold.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is one condition on one label.
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="values must be set for In and NotIn, and only for them"
type Requirement struct {
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	Key string `json:"key"`

	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`

	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	Values []LabelValue `json:"values,omitempty"`
}

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string
