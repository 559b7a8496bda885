package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
)

// maxDecodingMemoryRatio is the target for peak memory over the size of the weights and the KV cache.
const maxDecodingMemoryRatio = 1.15

// A metric is one measurement and its target, which is 0 if it has none.
type metric struct {
	workload, name string
	value, target  float64
	atMost         bool
}

func (c comparison) computeMetrics() (metrics []metric) {
	sketchlab := findFastest(c.candidates[0])
	cost := estimateCost(c.workload.Work)
	for i, group := range c.candidates {
		k := c.workload.implementations[i]
		best := findFastest(group)
		if i == 0 || best == nil {
			continue
		}
		metrics = append(metrics, metric{c.workload.Name, "speed over " + k.name, best.seconds / sketchlab.seconds, k.minSpeedup, false})
		if k.maxMemoryRatio > 0 && sketchlab.memory > 0 && c.workload.Device == "cpu" {
			minMemory := best.memory
			for _, s := range group {
				if s.err == nil {
					minMemory = min(minMemory, s.memory)
				}
			}
			metrics = append(metrics, metric{c.workload.Name, "memory over the minimum of " + k.name, sketchlab.memory / minMemory, k.maxMemoryRatio, true})
		}
	}
	if cost.flops > 0 {
		name := "fraction of peak FLOP/s"
		if c.limits.isMemoryBound(cost) {
			name = "fraction of memory bandwidth"
		}
		metrics = append(metrics, metric{c.workload.Name, name, c.limits.computeMinSeconds(cost) / sketchlab.seconds, c.workload.utilization, false})
	}
	// A tiny model is smaller than the program.
	if cost.stored > 1e8 && sketchlab.memory > 0 && c.workload.Device == "cpu" {
		metrics = append(metrics, metric{c.workload.Name, "memory over weights and cache", sketchlab.memory / cost.stored, maxDecodingMemoryRatio, true})
	}
	return metrics
}

func (v metric) formatTarget() string {
	sign, met := "≥", v.value >= v.target
	if v.atMost {
		sign, met = "≤", v.value <= v.target
	}
	switch {
	case v.target == 0:
		return ""
	case met:
		return fmt.Sprintf("%s %g, met", sign, v.target)
	}
	return fmt.Sprintf("%s %g, MISSED", sign, v.target)
}

func (s *candidate) describeOutcome() string {
	if s.err != nil {
		return s.err.Error()
	}
	return fmt.Sprintf("%s ms, in a trial of %.0f s", formatMilliseconds(s.seconds), s.elapsed.Seconds())
}

func formatMilliseconds(seconds float64) string {
	if seconds >= 1 {
		return fmt.Sprintf("%.0f", 1e3*seconds)
	}
	return fmt.Sprintf("%.4g", 1e3*seconds)
}

func (c comparison) writeReport(out io.Writer) error {
	sketchlab := findFastest(c.candidates[0])
	minSeconds := c.limits.computeMinSeconds(estimateCost(c.workload.Work))
	var rows [][]string
	var notes string
	for _, group := range c.candidates {
		for _, s := range group {
			if s.err != nil {
				reason, _, _ := strings.Cut(s.err.Error(), "\n")
				notes += fmt.Sprintf("%s: %s\n", s, reason)
				continue
			}
			row := []string{s.String(), formatMilliseconds(s.seconds), fmt.Sprintf("%.2f", s.seconds/sketchlab.seconds), "", "", ""}
			if minSeconds > 0 {
				row[3] = fmt.Sprintf("%.0f%%", 100*minSeconds/s.seconds)
			}
			if s.memory > 0 {
				row[4] = fmt.Sprintf("%.0f", s.memory/1e6)
			}
			if s != sketchlab {
				row[5] = sketchlab.result.describeAgreement(s.result)
			}
			rows = append(rows, row)
		}
	}
	fmt.Fprintf(out, "\n%s\n", c.workload.Name)
	err := writeTable(out, rows, "implementation", "ms", "÷ sketchlab", "of the limit", "peak host MB", "outputs")
	fmt.Fprint(out, notes)
	return errors.Join(err, reportMetrics(out, c.computeMetrics()))
}

func reportMetrics(out io.Writer, metrics []metric) error {
	var rows [][]string
	for _, v := range metrics {
		rows = append(rows, []string{v.workload, v.name, fmt.Sprintf("%.2f", v.value), v.formatTarget()})
	}
	return writeTable(out, rows, "workload", "sketchlab's", "value", "target")
}

func writeTable(out io.Writer, rows [][]string, header ...string) error {
	if len(rows) == 0 {
		return nil
	}
	table := tablewriter.NewTable(out, tablewriter.WithHeaderAutoFormat(tw.Off))
	table.Header(header)
	return errors.Join(table.Bulk(rows), table.Render())
}
