package scheduling

import (
	"encoding/json"
	"net/netip"
	"testing"
	"time"
)

func TestASuccessorGoesOnWhereTheLeaderStopped(t *testing.T) {
	start := func() *world { return newWorld(t, strict("50%"), revisionOf("web", 1, 9, false)) }
	leader, successor := start(), start()
	successor.serial = 100
	leader.admit(of("web", 1))
	seenEarly := leader.admit(of("web", 1))
	leader.now = leader.now.Add(4 * time.Second)
	onItsWay := leader.admit(named("bare"))
	leader.startJoining("joining", netip.MustParseAddr("192.0.2.1"), leader.now)
	successor.show(seenEarly.Pod)

	var h Handover
	if err := json.Unmarshal(mustEncode(leader.HandOver(leader.now)), &h); err != nil {
		t.Fatal(err)
	}
	// Its clock is its own, and a handover may come twice.
	successor.now = successor.now.Add(time.Hour)
	successor.TakeOver(h, successor.now)
	successor.TakeOver(h, successor.now)
	expect(t, "reservations", successor.Reservations(), 3)
	expect(t, "the address's load", successor.loads[netip.MustParseAddr("192.0.2.1")], 1)
	expect(t, "the next pod", successor.dryRun(webPod(of("web", 1))).place(), leader.dryRun(webPod(of("web", 1))).place())

	successor.show(onItsWay.Pod)
	expect(t, "once a pod has shown", successor.Reservations(), 2)
	successor.Expire(successor.now.Add(reservationLife - 4*time.Second))
	expect(t, "once the first is too old", successor.Reservations(), 1)
}
