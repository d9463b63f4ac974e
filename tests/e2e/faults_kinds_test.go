package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/evenkeel-k8s/evenkeel/tests/internal/testcluster"
)

const (
	exitKilled  = 137
	editedLabel = "example.com/edited"
)

// A jobFault is one thing that can go wrong with a call.
type jobFault struct {
	name   string
	suits  func(passedCall) bool
	inject func(*faultProxy, heldCall)
	// exitCode is that of the run that the fault hits. A run must get past most faults by itself, and exit 0.
	exitCode int
	// summary is part of what the run reports if it exits 1.
	summary string
	// leavesLease is set if the run cannot release its Lease.
	leavesLease bool
	// runTimeout replaces the chart's time limit for the run, unless it is zero.
	runTimeout time.Duration
}

var jobFaults = []jobFault{
	{
		name: "killed", suits: func(c passedCall) bool { return !c.reads() }, inject: killAfterCall,
		exitCode: exitKilled, leavesLease: true,
	},
	{
		name: "409", suits: atWrites,
		inject: refuseWith(apierrors.NewConflict(schema.GroupResource{}, "it", errors.New("injected"))),
	},
	// With no Retry-After, or client-go would try again before the job hears of it.
	{name: "429", suits: atWrites, inject: refuseWith(apierrors.NewTooManyRequests("injected", 0))},
	{name: "500", suits: atWritesAndFirstReads, inject: refuseWith(apierrors.NewInternalError(errors.New("injected")))},
	{name: "504", suits: atWrites, inject: refuseWith(serverTimedOut)},
	{name: "504 and it lands late", suits: passedCall.changes, inject: landAfterTheRun},
	{
		name: "no answer", suits: passedCall.changes, inject: neverAnswer, exitCode: 1, summary: "the run took over",
		runTimeout: 2 * time.Second,
	},
	{name: "answer lost", suits: atWrites, inject: loseAnswer},
	{
		name: "list token expired", suits: func(c passedCall) bool { return c.items > 1 && c.n <= 2 },
		inject: expireListToken,
	},
	{
		name: "Lease lost", suits: passedCall.changes, inject: takeLeaseAway, exitCode: 1, summary: "Lease was lost",
		leavesLease: true,
	},
	{
		name: "object changed", suits: func(c passedCall) bool { return !c.reads() && c.kind != createEvent },
		inject: editFirst,
	},
}

var serverTimedOut = apierrors.NewTimeoutError("injected", 0)

// atWrites selects every write, but of Events only the first, since no later step depends on one.
func atWrites(c passedCall) bool { return !c.reads() && (c.kind != createEvent || c.n == 1) }

// atWritesAndFirstReads adds the first read of each kind, to show that no job takes a failed read for an empty one.
func atWritesAndFirstReads(c passedCall) bool { return atWrites(c) || c.reads() && c.n == 1 }

func (c heldCall) refuse(err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(int(status.Code))
	_, _ = fmt.Fprint(c.w, asJSON(status)) // the caller may be gone
}

func refuseWith(err *apierrors.StatusError) func(*faultProxy, heldCall) {
	return func(_ *faultProxy, c heldCall) { c.refuse(err) }
}

// land sends a write to the API server, and fails the test if it is refused: the fault needs it to take effect.
func (p *faultProxy) land(c heldCall) {
	if answer := c.send(p.env); answer.Code >= http.StatusMultipleChoices {
		p.t.Errorf("%s did not land: %d %s", c.faultPoint, answer.Code, answer.Body)
	}
}

func killAfterCall(p *faultProxy, c heldCall) {
	p.land(c)
	p.Kubelet.Kill("evenkeel-" + p.job)
	p.instead = func(heldCall) {}
}

// loseAnswer resets the stream, as the API server or a proxy does that gives up on a call.
func loseAnswer(p *faultProxy, c heldCall) {
	p.land(c)
	panic(http.ErrAbortHandler)
}

func neverAnswer(_ *faultProxy, c heldCall) { <-c.r.Context().Done() }

// landAfterTheRun is a write that the API server gave up waiting for, but had not dropped.
func landAfterTheRun(p *faultProxy, c heldCall) {
	c.refuse(serverTimedOut)
	p.afterRun = func() {
		if code := c.send(p.env).Code; code == http.StatusUnauthorized || code == http.StatusForbidden ||
			code >= http.StatusInternalServerError {
			p.t.Errorf("the late write did not get as far as its preconditions: %d", code)
		}
	}
}

// expireListToken has the API server hand out a real token, by asking it for a page of one.
func expireListToken(p *faultProxy, c heldCall) {
	query := c.r.URL.Query()
	query.Set("limit", "1")
	c.r.URL.RawQuery = query.Encode()
	replay(c.w, c.send(p.env))
	p.fired, p.instead = false, func(next heldCall) {
		p.fired, p.instead = next.r.URL.Query().Has("continue"), nil
		next.refuse(apierrors.NewResourceExpired("the provided continue parameter is too old"))
	}
}

// takeLeaseAway holds the call until the run has noticed.
func takeLeaseAway(p *faultProxy, c heldCall) {
	leases, name := p.Client.CoordinationV1().Leases(testcluster.Namespace), "evenkeel-"+p.job
	_, err := leases.Patch(p.ctx(), name, types.MergePatchType, []byte(`{"spec": {"holderIdentity": "another"}}`),
		metav1.PatchOptions{})
	p.report(err)
	<-c.r.Context().Done()
	p.instead = func(next heldCall) {
		// Steps that were sent beside the held one may not have been cancelled yet.
		if !next.reads() && !next.changes() {
			p.t.Errorf("without the Lease, the run went on to %s", next.kind)
		}
		next.refuse(serverTimedOut)
	}
}

// An objectEdit is what someone else does to an object after the job has read it.
type objectEdit struct {
	// patch is a JSON Patch of add operations, in which $ stands for a new word. With none, the object is deleted.
	patch string
	// conflicts is set if the job's write depends on what is edited, and so must be refused.
	// Otherwise the write must succeed and leave the edit in place.
	conflicts bool
}

func setField(path, value string) string {
	return fmt.Sprintf(`{"op": "add", "path": %q, "value": %s}`, path, value)
}

var newLabel = setField("/metadata/labels/"+strings.ReplaceAll(editedLabel, "/", "~1"), `"$"`)

// firstLabel is for a Lease, which has none.
var firstLabel = setField("/metadata/labels", `{"`+editedLabel+`": "$"}`)

var runnerEdits = map[string]objectEdit{
	takeLease: {firstLabel, true}, releaseLease: {firstLabel, true}, storeResult: {newLabel, false},
}

// editFirst has someone else change the object just before the job's write arrives.
func editFirst(p *faultProxy, c heldCall) {
	edit, known := runnerEdits[c.kind]
	if !known {
		edit, known = p.stage.edits[c.kind]
	}
	if !known {
		p.t.Errorf("the scenario has no edit for %q", c.kind)
	}
	object, client := c.r.URL.Path, p.Client.Discovery().RESTClient()
	if hasRancherToken(c.r) {
		client = p.stage.remote.management.Client.Discovery().RESTClient()
	}
	if strings.Contains(c.kind, "/") {
		object = path.Dir(object)
	}
	patch := "[" + strings.ReplaceAll(edit.patch, "$", rand.String(8)) + "]"
	apply := func(patch string) error {
		return client.Patch(types.JSONPatchType).AbsPath(object).Body([]byte(patch)).Do(p.ctx()).Error()
	}
	if edit.patch == "" {
		p.report(client.Delete().AbsPath(object).Param("gracePeriodSeconds", "0").Do(p.ctx()).Error())
	} else {
		p.report(apply(patch))
	}

	answer := c.send(p.env)
	if refused := answer.Code >= http.StatusBadRequest; refused != edit.conflicts {
		p.t.Errorf("after the edit %s, %s was answered with %d", patch, c.faultPoint, answer.Code)
	} else if !refused {
		p.report(apply(strings.ReplaceAll(patch, `"add"`, `"test"`)))
	}
	replay(c.w, answer)
}
