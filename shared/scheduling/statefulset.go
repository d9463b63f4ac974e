package scheduling

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

type statefulSetFact struct {
	namespace, name string
	uid             types.UID
	start, replicas int
}

// StatefulSetFact keeps a StatefulSet's size and first ordinal.
func StatefulSetFact(set *appsv1.StatefulSet) Fact {
	fact := &statefulSetFact{namespace: set.Namespace, name: set.Name, uid: set.UID, replicas: int(ptr.Deref(set.Spec.Replicas, 1))}
	if set.Spec.Ordinals != nil {
		fact.start = int(set.Spec.Ordinals.Start)
	}
	return fact
}

func (s *statefulSetFact) key() key       { return key{StatefulSets, s.namespace, s.name} }
func (s *statefulSetFact) same(Fact) bool { return false }
func (s *statefulSetFact) enter(*Ledger)  {}
func (s *statefulSetFact) leave(*Ledger)  {}

// ordinalSlot returns the slot of a StatefulSet's pod, which depends on its name alone, so that
// it returns to the same group. current is false if the watch has yet to show the StatefulSet
// as its controller saw it.
func (ns *namespace) ordinalSlot(podName string, o owner) (slot int, current bool, err error) {
	ordinal, err := strconv.Atoi(podName[strings.LastIndexByte(podName, '-')+1:])
	if err != nil {
		return 0, true, fmt.Errorf("the pod of StatefulSet %q has no ordinal in its name", o.name)
	}
	set, ok := ns.facts[StatefulSets][o.name].(*statefulSetFact)
	if !ok || set.uid != o.uid || ordinal < set.start {
		return ordinal, !o.watched, nil
	}
	return ordinal - set.start, true, nil
}
