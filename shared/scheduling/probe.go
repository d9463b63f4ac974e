package scheduling

import "time"

// A ProbeRecord paces the single pod that a policy sends to a group with no room.
type ProbeRecord struct {
	Tries     int       `json:"tries"`
	NotBefore time.Time `json:"notBefore"`
	// Had is how many pods the Group had then. More means that it is coming back.
	Group string `json:"group"`
	Had   int    `json:"had"`
}

// mayProbe allows one pod for the whole policy, and notes it. Fallback takes that pod back if no node comes.
func (m *policyMender) mayProbe(group int) bool {
	key := string(m.policy.object.UID)
	record := m.Memory.Probes[key]
	if m.policy.fallbackAfter == nil || m.moving || m.Now.Before(record.NotBefore) || m.bound(group, false) > 0 {
		return false
	}
	record.Tries, record.Group, record.Had = record.Tries+1, m.groupName(group), m.bound(group, true)
	record.NotBefore = m.Now.Add(*m.policy.fallbackAfter + m.interval(record.Tries, longestFallback))
	m.Memory.Probes[key] = record
	return true
}

// recallProbe forgets the tries of a group that is coming back, or that has not been tried for long.
func (m *policyMender) recallProbe() {
	key := string(m.policy.object.UID)
	record, known := m.before.Probes[key]
	if group := m.policy.groupNamed(record.Group); known && group >= 0 && m.bound(group, true) <= record.Had && m.Now.Sub(record.NotBefore) < longestMoveBackOff {
		m.Memory.Probes[key] = record
	}
}

// bound counts a group's pods that have a node, or those that have none.
func (m *policyMender) bound(group int, has bool) (n int) {
	for _, w := range m.workloads {
		for _, pod := range w.pods {
			if pod.group == group && (pod.node != "") == has {
				n++
			}
		}
	}
	return n
}
