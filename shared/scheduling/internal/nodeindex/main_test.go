package nodeindex

import (
	"os"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/tests/arbitrary"
)

func TestMain(m *testing.M) {
	arbitrary.Seed()
	os.Exit(m.Run())
}
