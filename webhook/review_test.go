package webhook

import "testing"

func TestTheObjectIsFoundWhereverItLies(t *testing.T) {
	for fields, want := range map[string]string{
		`"object":{"a":[1]}`:                        `{"a":[1]}`,
		"\"object\" :\n {\"é\": \"}\"} , \"b\": {}": `{"é": "}"}`,
		`"oldObject":{"a":1},"object":{}`:           `{}`,
		`"object":{"a":1},"object":{"a":2}`:         `{"a":2}`,
		`"object":null`:                             `null`,
		`"name":"object"`:                           ``,
	} {
		request, refused := parseReview([]byte(` {"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1",` + fields + `}}`))
		if refused != nil {
			t.Fatalf("%s: %+v", fields, refused)
		}
		if got := string(request.Object.Raw); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}
