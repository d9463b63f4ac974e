package bench

import (
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
)

var table []string

// record adds a row to the table that ends the run. A target that is missed fails nothing.
func record(measure, result, target string, met bool, detail string) {
	verdict := map[bool]string{true: "met", false: "MISSED"}[met]
	if target == "" {
		target, verdict = "-", "-"
	}
	table = append(table, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", measure, result, target, verdict, detail))
	if testing.Verbose() {
		fmt.Println(table[len(table)-1])
	}
}

func atLeast(measure string, ratio, target float64, detail string) {
	record(measure, fmt.Sprintf("%.2fx", ratio), fmt.Sprintf("at least %gx", target), ratio >= target, detail)
}

func atMost(measure string, ratio, target float64, detail string) {
	record(measure, fmt.Sprintf("%.3gx", ratio), fmt.Sprintf("at most %gx", target), ratio <= target, detail)
}

func memoryAtMost(measure string, bytes, mebibytes int, detail string) {
	record(measure, fmt.Sprintf("%d MiB", bytes>>20), fmt.Sprintf("at most %d MiB", mebibytes),
		bytes <= mebibytes<<20, detail)
}

func TestMain(m *testing.M) {
	m.Run()
	for _, c := range seededClusters {
		c.Stop()
	}
	if len(table) == 0 {
		return
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "\nMEASURE\tRESULT\tTARGET\t\tDETAIL")
	for _, row := range table {
		fmt.Fprintln(out, row)
	}
	check(out.Flush())
}
