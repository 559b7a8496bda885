package check

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"sketchlab/experiments/internal/units"
)

// String formats the report as `sketchlab check` prints it.
func (r *Report) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s, in %s\n", r.Name, units.FormatCount(len(r.Jobs), "run"), r.Dir)
	for _, job := range r.Jobs {
		fmt.Fprintf(&out, "\n%s\n", job.Name)
		job.writeSummary(&out)
		for _, s := range job.Samples {
			fmt.Fprintf(&out, "\n  %s, sample %d: %s, %s\n", s.Stage, s.Number, s.ID, units.FormatCount(s.TokenCount, "token"))
			for _, segment := range s.Segments {
				fmt.Fprintf(&out, "    %-11s %5d  %s\n", segment.Loss, segment.TokenCount, segment.Content)
			}
		}
	}
	fmt.Fprintf(&out, "\nTo do: %s and %s. They need about %s of disk, and up to %s for features in %s.\n",
		units.FormatCount(r.TrainingCount, "training"), units.FormatCount(r.DecodingCount, "decoding"),
		units.FormatBytes(r.DiskBytes), units.FormatBytes(r.Cache.MaxGB*1e9), r.Cache.Dir)
	if r.MachineErr != nil {
		fmt.Fprintf(&out, "Here it cannot run: %v.\n", r.MachineErr)
	}
	return out.String()
}

func (j Job) writeSummary(out *strings.Builder) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer columns.Flush()
	writeLine := func(label, format string, args ...any) {
		fmt.Fprintf(columns, "  %s\t%s\n", label, fmt.Sprintf(format, args...))
	}
	label := "differs in"
	for _, setting := range j.Differences {
		writeLine(label, "%s = %s", setting.Key, strings.ReplaceAll(setting.Value, "\n", `\n`))
		label = ""
	}
	if j.Hosted.Exists() {
		writeLine("hosted", "%s at %s answers", j.Hosted.Model, j.Hosted.URL)
	} else if len(j.Stages) == 0 {
		writeLine("train", "nothing: evaluated as it is")
	}
	for _, s := range j.Stages {
		writeLine(s.Name, "%s of %d from %s, training %s: %s",
			units.FormatCount(s.StepCount, "step"), s.BatchSize, units.FormatCount(s.RowCount, "sample"), strings.Join(s.Trains, ", "), s.formatStatus())
	}
	for _, e := range j.Evals {
		writeLine("eval", "%s, %s: %s", e.Label, units.FormatCount(e.ItemCount, "item"), e.formatStatus())
	}
	for _, note := range j.Notes {
		writeLine("note", "%s", note)
	}
	if j.Memory.DeviceBytes > 0 {
		writeLine("needs", "about %s, and %s of disk for its checkpoints", j.Memory, units.FormatBytes(j.DiskBytes))
	}
	if j.Err != nil {
		writeLine("cannot run", "%v", j.Err)
	}
}

func (s Status) String() string {
	switch {
	case s.IsStored:
		return "reused, as it is stored with the same settings and inputs"
	case s.DuplicateOf != "":
		return "reused, as it is the same as that of " + s.DuplicateOf
	case len(s.Changes) > 0:
		return "to do, as these have changed: " + strings.Join(s.Changes, ", ")
	}
	return "to do"
}

func (s Stage) formatStatus() string {
	status := s.Status.String()
	if s.ResumeStep > 0 {
		status = fmt.Sprintf("resumes after step %d", s.ResumeStep)
	}
	if s.Recompute && s.Status.IsPending() {
		status += ", recomputing activations"
	}
	return status
}

func (e Eval) formatStatus() string {
	const rescored = "the stored responses are scored again"
	switch {
	case e.PreviousScorer != "":
		return fmt.Sprintf("%s, as the scorer has changed from (%s) to (%s)", rescored, e.PreviousScorer, e.Scorer)
	case e.IsRescored:
		return rescored
	}
	return e.Status.String()
}
