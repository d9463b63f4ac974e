// Command baseline does the least that any program in Evenkeel's place would have to, with the
// usual libraries. The benchmarks compare with it.
//
//	baseline webhook HOST:PORT CERT_DIR PATCH    answers every pod with that JSON Patch
//	baseline list KUBECONFIG PATH...             lists each API path in pages, and throws the objects away
//	baseline watch KUBECONFIG                    watches all pods, and throws the bytes away
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func main() {
	err := errors.New("usage: baseline (webhook HOST:PORT CERT_DIR PATCH | list KUBECONFIG PATH... | watch KUBECONFIG)")
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == "webhook":
		err = serve(args[1], args[2], args[3])
	case len(args) > 2 && args[0] == "list":
		err = list(args[1], args[2:])
	case len(args) == 2 && args[0] == "watch":
		err = watch(args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(address, certDir, patch string) error {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	server := webhook.NewServer(webhook.Options{Host: at.Addr().String(), Port: int(at.Port()), CertDir: certDir})
	constant := admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{
			Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch),
		}}
	})
	server.Register("/mutate-pods", &admission.Webhook{Handler: constant})
	server.Register("/readyz", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return server.Start(context.Background())
}

func connect(kubeconfig string) (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

func watch(kubeconfig string) error {
	client, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	events, err := client.RESTClient().Get().AbsPath("/api/v1/pods").SetHeader("Accept", runtime.ContentTypeProtobuf).
		Param("watch", "true").Param("resourceVersion", "0").Stream(context.Background())
	if err != nil {
		return err
	}
	defer events.Close()
	fmt.Println("watching")
	_, err = io.Copy(io.Discard, events)
	return errors.Join(errors.New("the watch has ended"), err)
}

// list decodes as client-go's clients do: protobuf for Kubernetes' own kinds, and others unstructured.
// A path that ends in "#metadata" is listed as only that. A field selector may follow a "?".
func list(kubeconfig string, paths []string) error {
	client, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	if err := metav1.AddMetaToScheme(scheme.Scheme); err != nil {
		return err
	}
	for _, path := range paths {
		accept := runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
		path, bare := strings.CutSuffix(path, "#metadata")
		path, selector, _ := strings.Cut(path, "?")
		if bare {
			accept = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
		}
		for token, first := "", true; first || token != ""; first = false {
			text, err := client.RESTClient().Get().AbsPath(path).SetHeader("Accept", accept).
				Param("limit", "500").Param("continue", token).Param("fieldSelector", selector).
				DoRaw(context.Background())
			if err == nil {
				token, err = decode(text)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

func decode(text []byte) (next string, err error) {
	var decoder runtime.Decoder = unstructured.UnstructuredJSONScheme
	if !strings.HasPrefix(string(text[:1]), "{") {
		decoder = scheme.Codecs.UniversalDeserializer()
	}
	object, err := runtime.Decode(decoder, text)
	if list, ok := object.(metav1.ListInterface); ok {
		return list.GetContinue(), err
	}
	return "", errors.Join(errors.New("not a list"), err)
}
