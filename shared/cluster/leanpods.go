package cluster

import (
	"bytes"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// LeanPods lists and watches pods with only the fields that scheduling.PodFact and a reflector read.
// The rest is most of a pod, and is never decoded.
func LeanPods(cluster *rest.Config) (typedcorev1.PodsGetter, error) {
	config := rest.CopyConfig(cluster)
	config.APIPath, config.GroupVersion, config.ContentType = "/api", &corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = leanCodecs{scheme.Codecs.WithoutConversion()}
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return typedcorev1.New(client), nil
}

type leanCodecs struct{ runtime.NegotiatedSerializer }

func (c leanCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return leanDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

// A leanDecoder leaves JSON, errors and the watch's own framing to the usual one.
type leanDecoder struct{ usual runtime.Decoder }

func (d leanDecoder) Decode(text []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	var header runtime.TypeMeta
	if envelope, binary := bytes.CutPrefix(text, protobufMagic); binary && eachField(envelope, typeField, header.Unmarshal) == nil {
		kind := schema.FromAPIVersionAndKind(header.APIVersion, header.Kind)
		switch list, wantsList := into.(*corev1.PodList); {
		case into == nil && header.Kind == "Pod":
			pod := new(corev1.Pod)
			return pod, &kind, eachField(envelope, rawField, func(text []byte) error { return readLean(text, pod) })
		case wantsList && header.Kind == "PodList":
			return list, &kind, eachField(envelope, rawField, func(text []byte) error { return readLeanList(text, list) })
		}
	}
	return d.usual.Decode(text, defaults, into)
}

func readLeanList(text []byte, list *corev1.PodList) error {
	var p page[corev1.Pod]
	err := p.split(text)
	list.ListMeta, list.Items = p.Metadata, make([]corev1.Pod, len(p.encoded))
	for i, item := range p.encoded {
		err = errors.Join(err, readLean(item, &list.Items[i]))
	}
	return err
}

// The numbers of the fields of a Pod, and of those that are kept of each.
const (
	specField, statusField = 2, 3

	nameField, namespaceField, versionField, deletionField = 1, 3, 6, 9
	labelsField, annotationsField, ownersField             = 11, 12, 13
	nodeNameField                                          = 10
	phaseField                                             = 1
)

func readLean(text []byte, pod *corev1.Pod) error {
	return errors.Join(
		eachField(text, metadataField, only(&pod.ObjectMeta, nameField, namespaceField, versionField, deletionField, labelsField, annotationsField, ownersField)),
		eachField(text, specField, only(&pod.Spec, nodeNameField)),
		eachField(text, statusField, only(&pod.Status, phaseField)),
	)
}

// only decodes some fields of a message. Protobuf merges, so they can go in one at a time.
func only(into message, wanted ...protowire.Number) func([]byte) error {
	return func(text []byte) error {
		return walkFields(text, func(number protowire.Number, _ protowire.Type, field []byte) error {
			if !slices.Contains(wanted, number) {
				return nil
			}
			return into.Unmarshal(field)
		})
	}
}
