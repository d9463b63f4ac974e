package scheduling

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	uidPath          = "/metadata/uid"
	annotationsPath  = "/metadata/annotations"
	tolerationsPath  = "/spec/tolerations"
	affinityPath     = "/spec/affinity"
	nodeAffinityPath = affinityPath + "/nodeAffinity"
	requiredPath     = nodeAffinityPath + "/requiredDuringSchedulingIgnoredDuringExecution"
	termsPath        = requiredPath + "/nodeSelectorTerms"
	preferredPath    = nodeAffinityPath + "/preferredDuringSchedulingIgnoredDuringExecution"
)

// A patch is a JSON Patch. Ours add, copy and remove in place and never write back a part of
// the pod, so fields that our Go types do not know survive.
type patch []operation

type operation struct {
	Op    string          `json:"op"`
	From  string          `json:"from,omitempty"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

func (p *patch) add(path string, value any) {
	*p = append(*p, operation{Op: "add", Path: path, Value: mustEncode(value)})
}

// test makes the whole patch depend on a value. Null matches a field that is missing.
func (p *patch) test(path string, value any) {
	*p = append(*p, operation{Op: "test", Path: path, Value: mustEncode(value)})
}

func (p *patch) remove(path string) { *p = append(*p, operation{Op: "remove", Path: path}) }

func (p *patch) copy(from, path string) {
	*p = append(*p, operation{Op: "copy", From: from, Path: path})
}

// appendAll adds to the end of a list. An empty list may also be missing or null, so it is set whole.
func appendAll[T any](p *patch, path string, length int, items []T) {
	if length == 0 {
		p.add(path, items)
		return
	}
	for _, item := range items {
		p.add(path+"/-", item)
	}
}

var escapeKey = strings.NewReplacer("~", "~0", "/", "~1")

func annotationPath(key string) string { return annotationsPath + "/" + escapeKey.Replace(key) }

// testAnnotation depends on one annotation, or on there being none, since setting it then sets them all.
func (p *patch) testAnnotation(annotations map[string]string, key string) {
	switch value, has := annotations[key]; {
	case has:
		p.test(annotationPath(key), value)
	case len(annotations) > 0:
		p.test(annotationPath(key), nil)
	default:
		p.test(annotationsPath, nil)
	}
}

// setAnnotation removes it for "".
func (p *patch) setAnnotation(before map[string]string, key, value string) {
	after := map[string]string{}
	maps.Copy(after, before)
	if after[key] = value; value == "" {
		delete(after, key)
	}
	p.annotate(before, after)
}

// annotate turns the annotations from before into after, touching only those that differ.
func (p *patch) annotate(before, after map[string]string) {
	if len(before) == 0 && len(after) > 0 {
		p.add(annotationsPath, after)
		return
	}
	// Only these are sorted, since a pod may have many of its own.
	gone, set := make([]string, 0, usualOperations), make([]string, 0, usualOperations)
	for key := range before {
		if _, stays := after[key]; !stays {
			gone = append(gone, key)
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			set = append(set, key)
		}
	}
	slices.Sort(gone)
	slices.Sort(set)
	for _, key := range gone {
		p.remove(annotationPath(key))
	}
	for _, key := range set {
		p.add(annotationPath(key), after[key])
	}
}

func (p patch) encode() []byte {
	if len(p) == 0 {
		return nil
	}
	return mustEncode(p)
}

func index(path string, i int) string { return path + "/" + strconv.Itoa(i) }

func expressionsPath(term int) string { return index(termsPath, term) + "/matchExpressions" }

// mustEncode is for our own plain types, which always encode.
func mustEncode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
