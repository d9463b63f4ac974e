package bench

import (
	"slices"
	"time"
)

func median[T float64 | time.Duration](values []T) float64 {
	return float64(slices.Sorted(slices.Values(values))[len(values)/2])
}

// ratiosOf has each round's own ratio, so that a change in the machine's speed cancels out.
func ratiosOf(ours, baseline []float64) []float64 {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / baseline[i]
	}
	return ratios
}

func ratioOf(ours, baseline []float64) float64 { return median(ratiosOf(ours, baseline)) }
