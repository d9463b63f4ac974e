package main

import (
	"math"
	"runtime/debug"
)

// leaveHeadroom is for the chart, which can only pass the container's whole limit as GOMEMLIMIT.
// Go would fill that, and does not count the program's own pages.
func leaveHeadroom() {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		debug.SetMemoryLimit(limit / 100 * 85)
	}
}
