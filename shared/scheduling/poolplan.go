package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
)

// PoolSettings are the operator's, and what the run knows so far.
type PoolSettings struct {
	ScaleDown                   bool
	UnderusedPercent            int
	UnneededTime, DelayAfterAdd time.Duration
	JoinTimeout, DrainTimeout   time.Duration

	Now time.Time
	// Allowance is how many pools may grow, plus removals begin.
	Allowance int
	Refused   []PoolRefusal
	Request   PoolRequest
}

// PoolMemory holds timers and lessons. Losing it starts them again.
type PoolMemory struct {
	// Idle has since when each node is underused, and Paused until when one is not tried again.
	Idle   map[types.UID]time.Time `json:"idle,omitempty"`
	Paused map[types.UID]time.Time `json:"paused,omitempty"`
	// Unfilled and Seen are by pool.
	Unfilled map[string]UnfilledTimer `json:"unfilled,omitempty"`
	Seen     map[string]SeenNode      `json:"seen,omitempty"`
	// Missed is by pod.
	Missed map[types.UID]Miss `json:"missed,omitempty"`
}

// An UnfilledTimer runs while a pool has fewer machines joined than its quantity, and neither changes.
type UnfilledTimer struct {
	Quantity int       `json:"quantity"`
	Joined   int       `json:"joined"`
	Since    time.Time `json:"since"`
}

// A SeenNode is what a pool's nodes were really like.
type SeenNode struct {
	// Declared is a hash of what the pool's entry said of them then.
	Declared string    `json:"declared"`
	At       time.Time `json:"at"`
	// Room is what DaemonSets left, with CPU in thousandths.
	Room   map[corev1.ResourceName]int64 `json:"room,omitempty"`
	Taints []corev1.Taint                `json:"taints,omitempty"`
	// Varying has the labels that differ from node to node.
	Varying []string `json:"varying,omitempty"`
}

// A Miss lists the new nodes that should have taken a pending pod, and did not. At is when the last was seen.
type Miss struct {
	Nodes []types.UID `json:"nodes"`
	At    time.Time   `json:"at"`
}

// A PoolPlan is one step for every pool.
type PoolPlan struct {
	Report  PoolReport
	Writes  []PoolWrite
	Notices []Notice
	Memory  PoolMemory
	// Deferred counts what the change limit held back, and Unmet the notices about goals that are not met.
	Deferred, Unmet int
	// Skipped says why all is left alone. Refusal says why nothing can be done, or not what was asked for.
	Skipped, Refusal string
	// Unfinished says that what was asked for needs another run.
	Unfinished bool
}

type poolPlanner struct {
	PoolSettings
	PoolPlan
	fleet   *Fleet
	rancher *Rancher
	before  PoolMemory

	hosts     []*host
	members   []*member
	memberOn  map[*host]*member
	contested map[*host]bool
	pools     []*poolState
	// stopped says why no pool changes, and unhealthy why none shrinks.
	stopped, unhealthy string

	// spare has the nodes that evicted pods can go to, and spent the disruptions that are spoken for.
	spare     []*host
	spent     map[*budget]int
	newTimers int
	// calledOff is why the latest removal was.
	calledOff string
}

// PlanPools decides the next step for Rancher's pools.
func (f *Fleet) PlanPools(rancher *Rancher, settings PoolSettings, memory PoolMemory) PoolPlan {
	p := &poolPlanner{
		PoolSettings: settings, fleet: f, rancher: rancher, before: memory, hosts: f.hosts(),
		memberOn: map[*host]*member{}, contested: map[*host]bool{}, spent: map[*budget]int{},
	}
	p.Now = p.Now.Truncate(time.Second)
	p.startMemory()
	p.matchMachines()
	if len(p.memberOn) == 0 && slices.ContainsFunc(p.members, func(m *member) bool { return m.HadNode && p.stateOf(m, nil) == machineFailed }) {
		p.Refusal = fmt.Sprintf("no Machine of Rancher's cluster %s is a node here, so it seems to be another cluster", rancher.Cluster.Name)
		p.Memory = memory
		return p.PoolPlan
	}
	p.readPools()

	switch {
	case p.Request.List:
	case p.Request.byHand():
		p.doByHand()
		// The timers are the job's.
		paused := p.Memory.Paused
		p.Memory, p.Memory.Paused = memory, paused
	default:
		p.doAll()
	}
	p.reportPools()
	return p.PoolPlan
}

func (p *poolPlanner) startMemory() {
	p.Memory = PoolMemory{map[types.UID]time.Time{}, map[types.UID]time.Time{}, map[string]UnfilledTimer{}, map[string]SeenNode{}, map[types.UID]Miss{}}
	maps.Copy(p.Memory.Paused, p.before.Paused)
	maps.DeleteFunc(p.Memory.Paused, func(_ types.UID, until time.Time) bool { return !until.After(p.Now) })
	for _, r := range p.Refused {
		if r.Object.Kind == "Node" {
			p.Memory.Paused[r.Object.UID] = p.Now.Add(pauseAfterUndo)
		}
	}
}

func (p *poolPlanner) readPools() {
	switch {
	case p.Request.Restore:
		p.stopped = "all that we hold is being restored"
	case p.rancher.Rival != "":
		p.stopped = p.rancher.Rival + " is at work"
	case p.rancher.Cluster.DeletionTimestamp != nil:
		p.stopped = "the cluster is being deleted"
	}
	unready := 0
	for _, h := range p.hosts {
		if !h.ready && !p.starting(h, nil) {
			unready++
		}
	}
	// cluster-autoscaler's thresholds.
	if unready > 3 && unready*100 > 45*len(p.hosts) {
		p.unhealthy = fmt.Sprintf("%d of the cluster's %d nodes are not ready", unready, len(p.hosts))
	}

	byPool := map[string][]*member{}
	for _, m := range p.members {
		byPool[m.Labels[api.MachinePoolLabel]] = append(byPool[m.Labels[api.MachinePoolLabel]], m)
	}
	for i, pool := range p.rancher.Pools {
		s := p.newPoolState(i, byPool[pool.Name])
		if p.pools = append(p.pools, s); s.Invalid {
			p.unmet(p.poolObject(s), "InvalidPool", "pool %s is set aside: %s", s.Name, s.LeftAlone)
		} else if s.LeftAlone != "" && !p.Request.Restore {
			p.notice(p.poolObject(s), "LeftAlone", "%s", s.LeftAlone)
		}
	}
}

// doAll grows first, so that no drain delays it, and so that removals see the room that pending pods take.
func (p *poolPlanner) doAll() {
	if p.stopped == "" {
		p.grow()
	} else if !p.Request.Restore {
		p.Skipped = p.stopped
	}
	for _, s := range p.pools {
		p.advance(s)
	}
	p.releaseStrays()
	if p.stopped == "" {
		p.shrink()
	}
}

// selfDemand is the job's own pod. With none to go by, it is one that needs Linux and tolerates nothing.
func (p *poolPlanner) selfDemand() demand {
	own := p.fleet.self
	if own == nil {
		own = p.fleet.shapeOf(&corev1.Pod{Spec: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelOSStable: "linux"}}}, false)
	}
	return demand{tenant: &tenant{shape: own, identity: &identity{}}}
}

func (p *poolPlanner) notice(object corev1.ObjectReference, reason, format string, args ...any) {
	p.Notices = append(p.Notices, Notice{object, reason, fmt.Sprintf(format, args...)})
}

func (p *poolPlanner) unmet(object corev1.ObjectReference, reason, format string, args ...any) {
	p.Unmet++
	p.notice(object, reason, format, args...)
}

// A PoolReport is the pools as they were read.
type PoolReport struct {
	Pools   []PoolStatus `json:"pools"`
	Pending PendingPods  `json:"pending"`
	// Idle has the nodes that are underused, or whose pool is over its maximum.
	Idle []IdleNode `json:"idle,omitempty"`
}

// A PoolStatus is one pool. Min and Max are those that apply now.
type PoolStatus struct {
	Name      string          `json:"name"`
	Quantity  int             `json:"quantity"`
	Target    int             `json:"target"`
	Min       int             `json:"min"`
	Max       int             `json:"max"`
	Window    string          `json:"window,omitempty"`
	LeftAlone string          `json:"leftAlone,omitempty"`
	NoGrowth  string          `json:"noGrowth,omitempty"`
	NoShrink  string          `json:"noShrink,omitempty"`
	Creating  int             `json:"creating"`
	Running   int             `json:"running"`
	Deleting  int             `json:"deleting"`
	Failed    int             `json:"failed"`
	Machines  []MachineStatus `json:"machines,omitempty"`
}

// A MachineStatus is one Machine.
type MachineStatus struct {
	Name  string       `json:"name"`
	Node  string       `json:"node"`
	State MachineState `json:"state"`
}

// PendingPods counts the unschedulable pods by where they would go.
type PendingPods struct {
	Pods       int `json:"pods"`
	OnExisting int `json:"onExisting"`
	OnComing   int `json:"onComing"`
	Unplaced   int `json:"unplaced"`
}

// An IdleNode says what becomes of a node that might go.
type IdleNode struct {
	Node        string    `json:"node"`
	Pool        string    `json:"pool"`
	UsedPercent int       `json:"usedPercent"`
	Since       time.Time `json:"since,omitzero"`
	Status      string    `json:"status"`
}

func (p *poolPlanner) reportPools() {
	p.Report.Pools = []PoolStatus{}
	for _, s := range p.pools {
		status := PoolStatus{Name: s.Name, Quantity: s.Quantity, Target: s.target, Min: s.least, Max: s.most, Window: s.window, LeftAlone: cmp.Or(s.LeftAlone, p.stopped)}
		if status.LeftAlone == "" {
			status.NoGrowth, status.NoShrink = s.noGrowth, cmp.Or(s.noShrink, s.unsettled)
		}
		counts := map[MachineState]int{}
		for _, m := range s.members {
			machine := MachineStatus{Name: m.Name, State: m.state}
			if counts[m.state]++; m.host != nil {
				machine.Node = m.host.name()
			}
			status.Machines = append(status.Machines, machine)
		}
		status.Creating, status.Running, status.Deleting, status.Failed = counts[machineCreating], counts[machineRunning], counts[machineDeleting], counts[machineFailed]
		p.Report.Pools = append(p.Report.Pools, status)
	}
}
