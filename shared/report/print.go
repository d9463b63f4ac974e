package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"sigs.k8s.io/yaml"
)

// Format is a way to print a report. It is a flag value.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type is the flag's placeholder in help.
func (f *Format) Type() string { return "table|json|yaml" }

// Set takes a format's name in any case.
func (f *Format) Set(text string) error {
	switch format := Format(strings.ToLower(strings.TrimSpace(text))); format {
	case Table, JSON, YAML:
		*f = format
		return nil
	}
	return errors.New("use table, json or yaml")
}

// Print writes the report with a single write, so that reports of concurrent jobs do not mix.
func (r Report) Print(w io.Writer, format Format) error {
	var text []byte
	var err error
	switch format {
	case JSON:
		text, err = json.MarshalIndent(r, "", "  ")
		text = append(text, '\n')
	case YAML:
		text, err = yaml.Marshal(r)
		text = append([]byte("---\n"), text...)
	default:
		text, err = r.table()
	}
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

func (r Report) table() ([]byte, error) {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	var err error
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = Printable(cell)
		}
		_, rowErr := fmt.Fprintln(table, strings.Join(cells, "\t"))
		err = cmp.Or(err, rowErr)
	}
	for _, job := range r.Jobs {
		row(job.headline())
		for _, grid := range job.Tables {
			grid.print(row)
		}
		if len(job.Changes) > 0 {
			row()
			row("ACTION", "OBJECT", "FROM", "TO", "REASON")
		}
		for _, c := range job.Changes {
			row(c.Action, c.label(), cmp.Or(c.From, "-"), cmp.Or(c.To, "-"), c.Reason)
		}
		if len(job.Findings) > 0 {
			row()
			row("FINDING", "OBJECT", "MESSAGE")
		}
		for _, f := range job.Findings {
			row(f.Reason, f.label(), f.Message)
		}
	}
	err = cmp.Or(err, table.Flush())
	return text.Bytes(), err
}

// maxRows keeps the log of a CronJob on a large cluster readable.
const maxRows = 200

func (g Grid) print(row func(cells ...string)) {
	if len(g) < 2 {
		return
	}
	row()
	for _, cells := range g[:min(len(g), 1+maxRows)] {
		row(slices.Clone(cells)...)
	}
	if more := len(g) - 1 - maxRows; more > 0 {
		row(fmt.Sprintf("and %d more, which -o json lists", more))
	}
}

func (j Job) headline() string {
	changes := fmt.Sprintf("%d changed", len(j.Changes))
	if j.DryRun {
		changes = fmt.Sprintf("dry run, %d to change", len(j.Changes))
	}
	if j.Deferred > 0 {
		changes += fmt.Sprintf(", %d left for later runs", j.Deferred)
	}
	return fmt.Sprintf("%s: %s (%s). %s", j.Name, j.Result, changes, j.Summary)
}

func (o Object) label() string {
	return cmp.Or(path.Join(strings.ToLower(o.Kind), o.Namespace, o.Name), "-")
}

// Printable replaces control characters, so that text from a cluster stays text on a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
