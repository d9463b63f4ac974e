package cluster

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"github.com/evenkeel-k8s/evenkeel/shared/api"
	"github.com/evenkeel-k8s/evenkeel/shared/scheduling"
)

var (
	binaryCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	lean        = leanDecoder{binaryCodec}
)

func onTheWire(tb testing.TB, object runtime.Object) []byte {
	tb.Helper()
	text, err := runtime.Encode(scheme.Codecs.WithoutConversion().EncoderForVersion(binaryCodec, corev1.SchemeGroupVersion), object)
	if err != nil {
		tb.Fatal(err)
	}
	return text
}

// randomPod has something in most fields, and sense in those where noise would mean nothing to the ledger.
func randomPod(seed int) *corev1.Pod {
	pod := new(corev1.Pod)
	randfill.NewWithSeed(int64(seed)).NilChance(0.2).NumElements(1, 2).MaxDepth(6).Fill(pod)
	pod.Annotations = map[string]string{api.SlotAnnotation: strconv.Itoa(seed), api.GroupAnnotation: "spot", api.TokenAnnotation: "ab"}
	pod.Status.Phase = []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodFailed}[seed%3]
	if seed%2 == 0 {
		pod.DeletionTimestamp = nil
	}
	return pod
}

// This is what fails when PodFact starts to read a field that is not decoded.
func TestALeanPodIsTheSameFact(t *testing.T) {
	list := corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"}}
	for seed := range 200 {
		list.Items = append(list.Items, *randomPod(seed))
	}
	var whole, page corev1.PodList
	for decoder, into := range map[runtime.Decoder]*corev1.PodList{binaryCodec: &whole, lean: &page} {
		if err := runtime.DecodeInto(decoder, onTheWire(t, &list), into); err != nil {
			t.Fatal(err)
		}
	}
	if page.ListMeta != list.ListMeta || len(page.Items) != len(list.Items) {
		t.Fatalf("%d pods in %+v", len(page.Items), page.ListMeta)
	}
	for i := range whole.Items {
		want := &whole.Items[i]
		watched, err := runtime.Decode(lean, onTheWire(t, want))
		got, isPod := watched.(*corev1.Pod)
		if err != nil || !isPod || !apiequality.Semantic.DeepEqual(got, &page.Items[i]) {
			t.Fatalf("pod %d is watched as %v (%v), and listed as %v", i, watched, err, &page.Items[i])
		}
		if !reflect.DeepEqual(scheduling.PodFact(got), scheduling.PodFact(want)) || got.ResourceVersion != want.ResourceVersion {
			t.Fatalf("pod %d has lost too much: %s", i, cmp.Diff(want, got))
		}
		if len(got.Spec.Containers)+len(got.ManagedFields)+len(got.Status.Conditions) > 0 {
			t.Fatalf("pod %d is not lean: %v", i, got)
		}
	}
}

// A reflector needs the Status of an expired watch to know that it must list again.
func TestOtherKindsAreDecodedWhole(t *testing.T) {
	text := onTheWire(t, &metav1.Status{Code: 410, Reason: metav1.StatusReasonExpired})
	for _, into := range []runtime.Object{nil, new(corev1.PodList)} {
		got, _, err := lean.Decode(text, nil, into)
		if status, ok := got.(*metav1.Status); !ok || err != nil || status.Reason != metav1.StatusReasonExpired {
			t.Errorf("into %T: got %v, %v", into, got, err)
		}
	}
}

func TestAPodThatIsCutShortIsAnError(t *testing.T) {
	text := onTheWire(t, randomPod(1))
	if got, err := runtime.Decode(lean, text[:len(text)/2]); err == nil {
		t.Errorf("got %v", got)
	}
}
