package scheduling

import (
	"testing"
	"time"
)

func TestAReservationLastsUntilItsPodShows(t *testing.T) {
	w := newWorld(t, strict("50%"))
	first := w.admit()
	expect(t, "while reserved", w.dryRun(webPod()).place(), "matching/1")
	pod := w.show(first.Pod)
	expect(t, "reservations", w.Reservations(), 0)
	expect(t, "once shown", w.dryRun(webPod()).place(), "matching/1")
	w.Delete(PodFact(pod))
	expect(t, "once deleted", w.dryRun(webPod()).place(), "other/0")
}

func TestReservationsExpire(t *testing.T) {
	for name, c := range map[string]struct {
		before, after bool
		life          time.Duration
	}{
		"in the end":                   {false, false, 10 * time.Second},
		"soon, if creates are failing": {true, false, time.Second},
		"soon, if they start to":       {false, true, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, strict("50%"), revisionOf("web", 1, 5, c.before))
			w.admit(of("web", 1))
			w.Set(revisionOf("web", 1, 5, c.after))
			w.Expire(w.now.Add(c.life - time.Millisecond))
			expect(t, "just before", w.Reservations(), 1)
			w.Expire(w.now.Add(c.life))
			expect(t, "after", w.Reservations(), 0)
			expect(t, "the next pod", w.admit().place(), "other/0")
		})
	}
}

func TestReservationsAreBounded(t *testing.T) {
	w := newWorld(t, strict("50%"))
	pod := webPod()
	for range maxReservations + 1 {
		expect(t, "outcome", w.Admit(w.request(pod)).Outcome, Placed)
	}
	expect(t, "reservations", w.Reservations(), maxReservations)
	expect(t, "the oldest is free again", w.admit().place(), "other/0")
}

func TestAReservationOutlivesAnEditOfItsPolicy(t *testing.T) {
	w := newWorld(t, strict("1"))
	w.admit()
	w.Set(strict("2"))
	expect(t, "second", w.admit().place(), "matching/1")
	expect(t, "third", w.admit().place(), "other/2")
}

func TestOneNameHoldsOneSlot(t *testing.T) {
	w := newWorld(t, strict("50%"))
	w.admit(named("a"))
	retried := w.admit(named("a"))
	expect(t, "a retry after a refusal", retried.place(), "other/0")
	pod := w.show(retried.Pod)

	expect(t, "the name again", w.admit(named("a")).place(), "other/0")
	expect(t, "second", w.admit().place(), "matching/1")
	expect(t, "third", w.dryRun(webPod()).place(), "other/2")
	// It was a replacement after all, and the watch was behind.
	w.Delete(PodFact(pod))
	expect(t, "third, once the old one is gone", w.dryRun(webPod()).place(), "other/2")
}

func TestAReplacementWaitsForTheDeletion(t *testing.T) {
	w := newWorld(t, strict("50%"), revisionOf("web", 1, 2, false))
	deleted := w.show(w.admit(of("web", 1)).Pod)
	w.show(w.admit(of("web", 1)).Pod)

	req := w.request(webPod(of("web", 1)))
	expect(t, "while the set looks full", w.Admit(req).Outcome, Wait)
	expect(t, "a dry run does not wait", w.dryRun(webPod(of("web", 1))).waited, 0)
	w.Delete(PodFact(deleted))
	expect(t, "then", w.ask(req).place(), "other/0")
}

func TestAFullReplicaSet(t *testing.T) {
	for name, c := range map[string]struct {
		seen           Fact
		live, reserved int
		want           string
		waits          time.Duration
	}{
		"gives up refused pods soon":             {revisionOf("web", 1, 3, true), 1, 2, "matching/1", briefPatience},
		"gives up the oldest in the end":         {revisionOf("web", 1, 3, false), 1, 2, "matching/1", patience},
		"keeps them if its own size is outdated": {revisionOf("web", 1, 1, false), 1, 2, "matching/3", patience},
		"goes on if nothing shows":               {revisionOf("web", 1, 1, false), 1, 0, "matching/1", patience},
		"goes on at size zero":                   {revisionOf("web", 1, 0, false), 0, 0, "other/0", patience},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, strict("50%"), revisionOf("web", 1, 9, false))
			for i := range c.live + c.reserved {
				if got := w.admit(of("web", 1)); i < c.live {
					w.show(got.Pod)
				}
			}
			w.Set(c.seen)
			got := w.admit(of("web", 1))
			expect(t, "place", got.place(), c.want)
			expect(t, "wait", got.waited, c.waits)
		})
	}
}

func TestABatchDoesNotGiveUpItsOwnReservations(t *testing.T) {
	w := newWorld(t, strict("50%"), revisionOf("web", 1, 1, true))
	w.admit(of("web", 1))
	one, two := w.request(webPod(of("web", 1))), w.request(webPod(of("web", 1)))
	expect(t, "first", w.ask(one).place(), "other/0")
	expect(t, "second", w.ask(two).place(), "matching/1")
}

func TestANeighboursRefusedPodsHoldNoSlotAgainstAHealthyWorkload(t *testing.T) {
	w := newWorld(t, strict("2"), revisionOf("web", 1, 9, false), revisionOf("refused", 1, 9, false), revisionOf("also", 1, 9, true))
	w.admit(of("refused", 1))
	req := w.request(webPod(of("web", 1)))
	expect(t, "until the neighbour's first pod is decided", w.Admit(req).Outcome, Wait)

	w.Set(revisionOf("refused", 1, 9, true))
	w.admit(of("refused", 1))
	expect(t, "one that is being refused too", w.dryRun(webPod(of("also", 1))).place(), "other/2")
	expect(t, "the healthy one", w.ask(req).place(), "matching/0")
}

func TestABatchAfterAQuotaLiftsKeepsItsSlotsWhileItGetsThrough(t *testing.T) {
	w := newWorld(t, strict("50%"), revisionOf("web", 1, 200, true))
	var batch []admitted
	for range 100 {
		batch = append(batch, w.admit(of("web", 1)))
	}
	after := func(wait time.Duration) int {
		w.now = w.now.Add(wait)
		w.Expire(w.now)
		return w.Reservations()
	}
	expect(t, "before the first of so many shows", after(3*doubtedLife), 100)
	for _, pod := range batch[:99] {
		w.show(pod.Pod)
	}
	expect(t, "while they show", after(doubtedLife), 1)
	expect(t, "once no more do", after(doubtedLife), 0)
}
