package scheduling

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAVolumeOutOfReachMakesAffinityPreferred(t *testing.T) {
	claim := func(text string) Fact {
		c := parse[*corev1.PersistentVolumeClaim]("{" + text + "}")
		c.Namespace, c.Name = "shop", "data"
		return ClaimFact(c)
	}
	volume := func(text string) Fact {
		v := parse[*corev1.PersistentVolume]("{" + text + "}")
		v.Name = "pv"
		return VolumeFact(v)
	}
	inZones := func(zones string) string {
		return "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [" + zones + "]}]}]}}"
	}
	spotWith := func(spec string) Fact {
		return Balancer{}.NodeFact(parse[*corev1.Node]("{metadata: {name: spot, labels: {capacity: spot, zone: a}}, spec: {" + spec + "}}"))
	}
	const bound = "spec: {volumeName: pv}"
	legacyNode := func() Fact { return node("spot", "capacity=spot", corev1.LabelTopologyZone+"=a") }

	// The pod is for spot, whose one node is in zone a.
	for name, c := range map[string]struct {
		facts           []Fact
		selector        string
		required, waits bool
	}{
		"in the group's zone":        {[]Fact{claim(bound), volume("spec: {" + inZones("a") + "}")}, "", true, false},
		"in another zone":            {[]Fact{claim(bound), volume("spec: {" + inZones("b") + "}")}, "", false, false},
		"not where the pod may be":   {[]Fact{claim(bound), volume("spec: {" + inZones("a, b") + "}")}, "zone: b", false, false},
		"usable anywhere":            {[]Fact{claim(bound), volume("")}, "", true, false},
		"not bound yet":              {[]Fact{claim("")}, "", true, false},
		"promised to the claim":      {[]Fact{claim(""), volume("spec: {claimRef: {namespace: shop, name: data}, " + inZones("b") + "}")}, "", false, false},
		"released by an older claim": {[]Fact{claim(""), volume("status: {phase: Released}, spec: {claimRef: {namespace: shop, name: data}, " + inZones("b") + "}")}, "", true, false},
		"being made elsewhere":       {[]Fact{claim("metadata: {annotations: {volume.kubernetes.io/selected-node: on-demand}}")}, "", false, false},
		"zone labels, in reach":      {[]Fact{legacyNode(), claim(bound), volume("metadata: {labels: {failure-domain.beta.kubernetes.io/zone: b__a}}")}, "", true, false},
		"zone labels, out of reach":  {[]Fact{legacyNode(), claim(bound), volume("metadata: {labels: {topology.kubernetes.io/zone: b}}")}, "", false, false},
		"its only node is tainted":   {[]Fact{spotWith("taints: [{key: spot, effect: NoSchedule}]"), claim(bound), volume("spec: {" + inZones("a") + "}")}, "", false, false},
		"its only node is cordoned":  {[]Fact{spotWith("unschedulable: true"), claim(bound), volume("spec: {" + inZones("a") + "}")}, "", false, false},
		"a taint that it tolerates":  {[]Fact{spotWith("taints: [{key: known, effect: NoSchedule}]"), claim(bound), volume("spec: {" + inZones("a") + "}")}, "", true, false},
		"one waiting in reach":       {[]Fact{claim("spec: {storageClassName: local}"), volume("spec: {storageClassName: local, " + inZones("a") + "}")}, "", true, false},
		"all waiting out of reach":   {[]Fact{claim("spec: {storageClassName: local}"), volume("spec: {storageClassName: local, " + inZones("b") + "}")}, "", false, false},
		"one of another class":       {[]Fact{claim("spec: {storageClassName: cloud}"), volume("spec: {storageClassName: local, " + inZones("b") + "}")}, "", true, false},
		"the volume is not seen":     {[]Fact{claim(bound)}, "", false, true},
		"the claim is not seen":      {nil, "", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, append(c.facts, strict("100%"))...)
			got := w.admit(named("db"), withSpec("tolerations: [{key: known, operator: Exists}], nodeSelector: {"+c.selector+"}, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"))
			affinity := got.Spec.Affinity.NodeAffinity
			expect(t, "place", got.place(), "matching/0")
			expect(t, "required", affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil, c.required)
			expect(t, "preferred", len(affinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0, !c.required)
			expect(t, "warned", len(got.Warnings) > 0, !c.required)
			expect(t, "waits", got.waited > 0, c.waits)
		})
	}
}

func TestWhenStrictAffinityIsWeakened(t *testing.T) {
	unbound := func() Fact {
		return ClaimFact(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data"}})
	}
	for name, c := range map[string]struct {
		fact       Fact
		spec, want string
	}{
		"only other nodes suit the pod":      {unbound(), "nodeSelector: {zone: b}", "only nodes outside that group"},
		"a node of the group suits it":       {node("late", "capacity=spot", "zone=b"), "nodeSelector: {zone: b}", ""},
		"no node suits it yet":               {unbound(), "nodeSelector: {zone: c}", ""},
		"the group has no nodes yet":         {node("spot", "zone=a"), "nodeSelector: {zone: b}", ""},
		"its siblings share a pending claim": {unbound(), "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", "not known where its volume will be"},
	} {
		t.Run(name, func(t *testing.T) {
			got := newWorld(t, strict("100%"), c.fact).admit(withSpec(c.spec))
			expect(t, "place", got.place(), "matching/0")
			expect(t, "required", nodeAffinityOf(got.Pod).RequiredDuringSchedulingIgnoredDuringExecution != nil, c.want == "")
			expectText(t, got.Warnings, c.want)
		})
	}
}
