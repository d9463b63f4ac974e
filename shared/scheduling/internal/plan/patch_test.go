package plan

import (
	"encoding/json"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/tests/arbitrary"
	"github.com/evenkeel-k8s/evenkeel/tests/fixture"
)

func TestMain(m *testing.M) {
	arbitrary.Seed()
	os.Exit(m.Run())
}

func TestAnyTextStaysTextInAPatch(t *testing.T) {
	type decodedOperation struct {
		Op, From, Path string
		Value          *string
	}
	texts := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", `"}, {"op": "remove`, `\`, "\n\x00"}))
	rapid.Check(t, func(t *rapid.T) {
		a, b := texts.Draw(t, "a"), texts.Draw(t, "b")
		var p Patch
		p.AddString(a, b)
		p.Add(a, b)
		p.Test(a, b)
		p.Copy(a, b)
		p.Remove(a)
		var got []decodedOperation
		if err := json.Unmarshal(p.JSON(), &got); err != nil {
			t.Fatalf("%v in %s", err, p.JSON())
		}
		want := []decodedOperation{
			{"add", "", a, &b}, {"add", "", a, &b}, {"test", "", a, &b}, {"copy", a, b, nil}, {"remove", "", a, nil},
		}
		fixture.Equal(t, "the operations", string(Encode(got)), string(Encode(want)))
	})
}
