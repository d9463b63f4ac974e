package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"
)

const annotationsPath = "/metadata/annotations"

// A Patch is a JSON Patch. Ours add, copy and remove in place and never write back a part of
// the object, so fields that our Go types do not know survive.
type Patch []operation

// An operation has its value as JSON, or as text if that is a string.
type operation struct {
	op, from, path, text string
	value                []byte
}

// PatchFor starts a patch that applies only to the object with that UID, and not to a later one of its name.
func PatchFor(uid types.UID) (p Patch) {
	p.Test("/metadata/uid", uid)
	return p
}

// Add sets a field.
func (p *Patch) Add(path string, value any) {
	*p = append(*p, operation{op: "add", path: path, value: Encode(value)})
}

// AddString is Add at less cost.
func (p *Patch) AddString(path, value string) {
	*p = append(*p, operation{op: "add", path: path, text: value})
}

// Test makes the whole patch depend on a value. Nil matches a field that is missing.
func (p *Patch) Test(path string, value any) {
	*p = append(*p, operation{op: "test", path: path, value: Encode(value)})
}

// Remove deletes a field.
func (p *Patch) Remove(path string) { *p = append(*p, operation{op: "remove", path: path}) }

// Copy duplicates a field on the server, with whatever it holds that we do not know.
func (p *Patch) Copy(from, path string) {
	*p = append(*p, operation{op: "copy", from: from, path: path})
}

// Append adds to the end of a list of that length. An empty list may also be missing or null, so it is set whole.
func Append[T any](p *Patch, path string, length int, items []T) {
	if length == 0 {
		p.Add(path, items)
		return
	}
	for _, item := range items {
		p.Add(path+"/-", item)
	}
}

var escapeKey = strings.NewReplacer("~", "~0", "/", "~1")

func annotationPath(key string) string { return annotationsPath + "/" + escapeKey.Replace(key) }

// LabelPath is the path of one label.
func LabelPath(key string) string { return "/metadata/labels/" + escapeKey.Replace(key) }

// TestAnnotations makes the patch depend on these keys being as they are. For an object with no annotations it
// tests that there are still none, since Annotate then sets the whole map.
func (p *Patch) TestAnnotations(annotations map[string]string, keys ...string) {
	for _, key := range keys {
		switch value, has := annotations[key]; {
		case has:
			p.Test(annotationPath(key), value)
		case len(annotations) > 0:
			p.Test(annotationPath(key), nil)
		default:
			p.Test(annotationsPath, nil)
		}
	}
}

// SwapAnnotation sets one annotation, or removes it for "", provided that it is still as it was read.
func (p *Patch) SwapAnnotation(before map[string]string, key, value string) {
	p.TestAnnotations(before, key)
	after := map[string]string{}
	maps.Copy(after, before)
	if after[key] = value; value == "" {
		delete(after, key)
	}
	p.Annotate(before, after)
}

// Annotate turns the annotations from before into after, touching only those that differ.
func (p *Patch) Annotate(before, after map[string]string) {
	if len(before) == 0 && len(after) > 0 {
		p.Add(annotationsPath, after)
		return
	}
	// Only the changed keys are sorted, since a pod may have many of its own.
	removed, set := make([]string, 0, 8), make([]string, 0, 8)
	for key := range before {
		if _, stays := after[key]; !stays {
			removed = append(removed, key)
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			set = append(set, key)
		}
	}
	slices.Sort(removed)
	slices.Sort(set)
	for _, key := range removed {
		p.Remove(annotationPath(key))
	}
	for _, key := range set {
		p.AddString(annotationPath(key), after[key])
	}
}

// JSON is nil for an empty patch.
func (p Patch) JSON() []byte {
	if len(p) == 0 {
		return nil
	}
	// Every admission comes here, and json.Marshal would read each value again to compact it.
	const punctuation = 48
	size := 0
	for _, o := range p {
		size += punctuation + len(o.from) + len(o.path) + len(o.value) + len(o.text)*5/4
	}
	text := make([]byte, 0, size)
	for _, o := range p {
		text = appendField(append(text, ','), `{"op":`, o.op)
		if o.op == "copy" {
			text = appendField(text, `,"from":`, o.from)
		}
		if text = appendField(text, `,"path":`, o.path); o.value != nil {
			text = append(append(text, `,"value":`...), o.value...)
		} else if o.op == "add" {
			text = appendField(text, `,"value":`, o.text)
		}
		text = append(text, '}')
	}
	text[0] = '['
	return append(text, ']')
}

func appendField(text []byte, name, value string) []byte {
	// The only error is invalid UTF-8, which it has then replaced.
	text, _ = jsontext.AppendQuote(append(text, name...), value)
	return text
}

// Index is the path of a list's item.
func Index(path string, i int) string { return path + "/" + strconv.Itoa(i) }

// Encode is json.Marshal for our own plain types, which cannot fail.
func Encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
