package scheduling

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// A Rancher is the provisioning Cluster object, and its Machines.
type Rancher struct {
	Cluster metav1.ObjectMeta
	// Pools are all of them, in the object's order.
	Pools    []MachinePool
	Machines []Machine
	// Updating says that Rancher is changing the cluster's machines, as in an upgrade.
	Updating bool
	// Rival names another autoscaler that is at work.
	Rival string
}

// A MachinePool is one entry of spec.rkeConfig.machinePools.
type MachinePool struct {
	Name string
	// Entry is its JSON as it was read. A patch applies only while that is unchanged.
	Entry    json.RawMessage
	Quantity int
	// LeftAlone says why it does not take part. Invalid says that this is a mistake of the operator's.
	LeftAlone string
	Invalid   bool

	Min, Max int
	Windows  []Window
	// Labels, Taints and Resources describe a node when the pool has none.
	Labels    map[string]string
	Taints    []corev1.Taint
	Resources corev1.ResourceList
}

// A Machine is what matters of Cluster API's. Any field may be empty.
type Machine struct {
	metav1.ObjectMeta
	Phase, ProviderID string
	// HadNode says that it has joined at some time.
	HadNode bool
}

// MachineState sums up a Machine and its node.
type MachineState string

const (
	machineCreating MachineState = "creating"
	machineRunning  MachineState = "running"
	machineDeleting MachineState = "deleting"
	machineFailed   MachineState = "failed"
)

// A member is a Machine with its node, which may be nil.
type member struct {
	*Machine
	host  *host
	state MachineState
	// victim says that the quantity has been lowered for it, and leaving that it is on its way there.
	victim, leaving bool
	// late says that it has not joined in time.
	late bool
}

// object has no API version, since it may be in another cluster.
func (m *member) object() corev1.ObjectReference {
	return corev1.ObjectReference{Kind: "Machine", Namespace: m.Namespace, Name: m.Name}
}

func (m *member) mark() (marked, ours bool) {
	value, marked := m.Annotations[api.DeleteMachineAnnotation]
	return marked, value == api.OurMark
}

// joined is generous, since a Machine that never joined is removed without a drain.
func (m *member) joined() bool {
	return m.host != nil || m.HadNode || m.Phase == "Running" || m.Phase == "Updating"
}

// stillborn reports one whose node registered, but was not ready in time and never has been.
func (m *member) stillborn() bool {
	return m.state == machineFailed && m.host != nil && m.host.neverReady
}

func (m *member) set() string {
	if owner := metav1.GetControllerOfNoCopy(m); owner != nil {
		return owner.Name
	}
	return m.Labels[api.MachineSetLabel]
}

// A poolState is a pool while a plan is made.
type poolState struct {
	*MachinePool
	index   int
	record  api.PoolRecord
	members []*member
	// least and most are the bounds now.
	least, most int
	window      string

	// standing counts the Machines that are not deleting, victims included. missing counts those that the quantity asks for beyond them.
	standing, missing int
	// coming counts the nodes that are on their way.
	coming int
	// stalled says that the quantity has gone unfilled, with no change, for too long.
	stalled bool

	// template is a new node, or nil.
	template *host
	// noGrowth and noShrink say why not. A removal is called off for noShrink, and only waits for unsettled.
	noGrowth, noShrink, unsettled string
	// target is the quantity after this plan.
	target int
	// wanted says that pods wait for a node which it may not add.
	wanted bool
	// fenced says that this plan voids any decrement in flight.
	fenced bool
}

func (p *poolPlanner) poolObject(pool *poolState) corev1.ObjectReference {
	return corev1.ObjectReference{Kind: "MachinePool", Namespace: p.rancher.Cluster.Namespace, Name: pool.Name}
}

func (s *poolState) count(test func(*member) bool) (n int) {
	for _, m := range s.members {
		if test(m) {
			n++
		}
	}
	return n
}

// matchMachines finds each Machine's node: by the node's annotation, else its provider ID, else its name.
func (p *poolPlanner) matchMachines() {
	byMachine, byProvider, byName := map[string]*host{}, map[string]*host{}, map[string]*host{}
	for _, h := range p.hosts {
		if machine := h.node.Annotations[api.NodeMachineAnnotation]; machine != "" {
			byMachine[machine] = h
		} else {
			byProvider[h.node.Spec.ProviderID], byName[h.name()] = h, h
		}
	}
	delete(byProvider, "")
	for _, machine := range sortedPointers(p.rancher.Machines, func(a, b *Machine) int { return cmp.Compare(a.Name, b.Name) }) {
		m := &member{Machine: machine, host: cmp.Or(byMachine[machine.Name], byProvider[machine.ProviderID], byName[machine.Name])}
		p.members = append(p.members, m)
		if other := p.memberOn[m.host]; other != nil {
			// A mark on the wrong one would remove a machine that nobody drained.
			p.contested[m.host] = true
		} else if m.host != nil {
			p.memberOn[m.host] = m
		}
	}
}

func (p *poolPlanner) newPoolState(index int, members []*member) *poolState {
	pool := &p.rancher.Pools[index]
	s := &poolState{MachinePool: pool, index: index, members: members, target: pool.Quantity}
	s.least, s.most, s.window = pool.boundsAt(p.Now)
	damaged := false
	if text, has := p.rancher.Cluster.Annotations[api.PoolRecordAnnotation(pool.Name)]; has && json.Unmarshal([]byte(text), &s.record) != nil {
		s.record, damaged = api.PoolRecord{}, true
	}
	s.template = p.templateOf(s)
	for _, m := range members {
		// With no record to go by, one that we marked may have had its decrement.
		_, ours := m.mark()
		m.victim, m.state = slices.Contains(s.record.Victims, m.UID) || damaged && ours, p.stateOf(m, s.template)
	}
	s.standing = s.count(func(m *member) bool { return m.state != machineDeleting })
	s.missing = max(0, s.Quantity-s.standing)
	p.timeJoins(s)
	p.restrict(s)
	return s
}

func (p *poolPlanner) stateOf(m *member, template *host) MachineState {
	switch young := p.Now.Sub(m.CreationTimestamp.Time) < p.JoinTimeout; {
	case m.DeletionTimestamp != nil || m.Phase == "Deleting" || m.Phase == "Deleted":
		return machineDeleting
	case m.Phase == "Failed" || m.host == nil && m.joined() && !young:
		return machineFailed
	case m.host == nil || p.starting(m.host, template):
		return machineCreating
	case !m.host.ready:
		return machineFailed
	}
	return machineRunning
}

// filled counts the places that are taken. A Machine that is deleting holds its own until it is gone.
func (s *poolState) filled() int {
	return s.count(func(m *member) bool { return m.state == machineDeleting || m.joined() })
}

// timeJoins finds the Machines that are late, and counts those that are still expected. The pool has a
// timer too, for Machines that never appear, or that Rancher keeps replacing.
func (p *poolPlanner) timeJoins(s *poolState) {
	joined := s.filled()
	if joined < s.Quantity && s.LeftAlone == "" {
		timer := p.before.Unfilled[s.Name]
		if timer.Quantity != s.Quantity || timer.Joined != joined || timer.Since.IsZero() {
			timer = UnfilledTimer{s.Quantity, joined, p.Now}
		}
		p.Memory.Unfilled[s.Name], s.stalled = timer, p.Now.Sub(timer.Since) >= p.JoinTimeout
	}
	for _, m := range s.members {
		m.late = m.state != machineDeleting && !m.joined() && (s.stalled || p.Now.Sub(m.CreationTimestamp.Time) >= p.JoinTimeout)
	}
	s.coming = s.count(func(m *member) bool {
		_, ours := m.mark()
		return m.state == machineCreating && !m.late && !ours && !m.victim
	})
	if !s.stalled {
		stuck := s.count(func(m *member) bool {
			return m.DeletionTimestamp != nil && p.Now.Sub(m.DeletionTimestamp.Time) >= p.JoinTimeout
		})
		s.coming += max(0, s.missing-stuck)
	}
	// The surge of a rollout replaces nodes, and adds none.
	s.coming = min(s.coming, max(0, s.Quantity-s.count(func(m *member) bool { return m.state == machineRunning && !m.victim })))
}

// restrict finds what keeps the pool from growing or shrinking.
func (p *poolPlanner) restrict(s *poolState) {
	sets := map[string]bool{}
	var foreign, rollout, held string
	for _, m := range s.members {
		sets[m.set()] = true
		switch marked, ours := m.mark(); {
		case m.state == machineDeleting:
			s.unsettled = fmt.Sprintf("Machine %s is being deleted, and would absorb a lower quantity", m.Name)
		case m.victim:
			// A higher quantity now might or might not save it.
			held = "Rancher has yet to remove Machine " + m.Name
		case marked && !ours:
			foreign = fmt.Sprintf("someone else has marked Machine %s for deletion", m.Name)
		case m.Phase == "Updating":
			rollout = "a rollout is under way"
		}
	}
	if delete(sets, ""); len(sets) > 1 {
		rollout = "a rollout is under way"
	}
	s.unsettled = cmp.Or(held, s.unsettled, when(s.standing > s.Quantity, "it has more Machines than its quantity, as in a rollout"))
	s.noShrink = cmp.Or(p.stopped, s.LeftAlone, p.unhealthy, rollout, foreign)
	s.noGrowth = cmp.Or(p.stopped, s.LeftAlone, held, p.whyFailing(s))
}

// whyFailing says why more machines would likely not join either. Each cause ends in time, also where nothing can be given back.
func (p *poolPlanner) whyFailing(s *poolState) string {
	recent := func(since time.Time, backOff time.Duration) bool { return p.Now.Sub(since) < p.JoinTimeout+backOff }
	if p.Now.Before(s.record.BackOffUntil) {
		return "machines did not join, so it waits until " + s.record.BackOffUntil.Format(time.RFC3339)
	}
	if s.stalled && (recent(p.Memory.Unfilled[s.Name].Since, firstBackOff) || s.Quantity > s.least && s.canShrinkNow()) {
		return "its machines have not joined in time"
	}
	for _, m := range s.members {
		if (m.late || m.state == machineFailed && !m.joined()) && recent(m.CreationTimestamp.Time, firstBackOff) ||
			m.stillborn() && recent(m.host.node.CreationTimestamp.Time, longestBackOff) {
			return fmt.Sprintf("Machine %s has failed to join", m.Name)
		}
	}
	return ""
}
