package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"sketchlab/scripts/golden"
)

//go:embed peers/*.py
var baselineScripts embed.FS

// A harness holds the state that is common to all workloads.
type harness struct {
	options options
	dir     string // temporary
	limits  hardwareLimits
}

func newHarness(o options) (b *harness, err error) {
	b = &harness{options: o}
	if b.dir, err = os.MkdirTemp("", "sketchlab-bench"); err != nil {
		return nil, err
	}
	return b, errors.Join(os.CopyFS(b.dir, baselineScripts), os.CopyFS(b.scriptPath(""), golden.Models))
}

func (b *harness) scriptPath(name string) string { return filepath.Join(b.dir, "peers", name) }

// A candidate is one setting of an implementation, with the measurements of its fastest trial.
type candidate struct {
	implementation, setting string
	result                  result
	seconds                 float64
	elapsed                 time.Duration // of the whole trial
	memory                  float64       // peak, in bytes
	// err is why the candidate was skipped or failed, if it was.
	err error
}

func (s *candidate) isSketchlab() bool { return strings.HasPrefix(s.implementation, sketchlabName) }

func (s *candidate) String() string { return strings.TrimSpace(s.implementation + " " + s.setting) }

// A comparison is a workload's candidates, grouped by implementation.
type comparison struct {
	workload   workload
	limits     hardwareLimits
	candidates [][]*candidate
}

// A setting times out after timeoutFactor times the duration of its implementation's
// fastest one. A compiled setting gets compileTimeout more.
const (
	timeoutFactor  = 3
	compileTimeout = 5 * time.Minute
)

var errNotSelected = errors.New("not run unless -peers matches it")

func (b *harness) compareWorkload(ctx context.Context, w workload) (c comparison, err error) {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return c, err
	}
	defer os.RemoveAll(dir)
	w.Device = b.options.device
	if b.options.sketchlabOnly {
		w.implementations = w.implementations[:1]
	}
	if err := w.writeInputFiles(dir); err != nil {
		return c, err
	}
	debug.FreeOSMemory()
	syscall.Sync() // or writeback of the weights would compete with the first trial for the cores

	c = comparison{workload: w, limits: b.limits}
	for _, k := range w.implementations {
		c.candidates = append(c.candidates, b.listCandidates(k, w.Work))
	}
	for range b.options.rounds {
		for _, group := range c.candidates {
			for _, s := range group {
				if s.err == nil {
					s.err = s.runTrial(ctx, &trial{harness: b, computation: w.Work, candidate: s, dir: dir}, findFastest(group))
					log.Printf("%s, %s: %s", w.Name, s, s.describeOutcome())
				}
			}
			if findFastest(c.candidates[0]) == nil {
				return c, c.candidates[0][0].err
			}
		}
	}
	return c, nil
}

// listCandidates returns an implementation's candidates, and marks those to skip.
func (b *harness) listCandidates(k implementation, w computation) (candidates []*candidate) {
	c := estimateCost(w)
	slowdown := b.limits.computeBF16Slowdown()
	manyRows := c.flops > 2*c.bytes // with one row, a slow GEMM may still be fastest by reading less
	for i, setting := range slices.Concat(k.settings, k.extraSettings) {
		s := &candidate{implementation: k.name, setting: setting}
		switch {
		case k.name == sketchlabName, b.options.baselineFilter != nil && b.options.baselineFilter.MatchString(s.String()):
		case b.options.baselineFilter != nil, i >= len(k.settings):
			s.err = errNotSelected
		case strings.Contains(setting, bf16) && slowdown > timeoutFactor && manyRows:
			s.err = fmt.Errorf("skipped, as its matrix product is %.0f× slower here", slowdown)
		}
		candidates = append(candidates, s)
	}
	return candidates
}

// runTrial runs one trial of s. It times out if s is far slower than fastestSetting, which may be nil.
func (s *candidate) runTrial(ctx context.Context, t *trial, fastestSetting *candidate) error {
	if fastestSetting != nil && fastestSetting != s {
		timeout := timeoutFactor * max(fastestSetting.elapsed, 5*time.Second)
		if strings.Contains(s.setting, "compiled") {
			timeout += compileTimeout
		}
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v; %s took %v", timeout.Round(time.Second), fastestSetting.setting, fastestSetting.elapsed.Round(time.Second)))
		defer cancel()
	}
	start := time.Now()
	r, err := t.run(ctx)
	if err != nil {
		return err
	}
	if best := slices.Min(r.Seconds); s.seconds == 0 || best < s.seconds {
		s.result, s.seconds = r, best
		s.elapsed = time.Since(start)
	}
	return nil
}

// findFastest returns nil if no candidate has a time.
func findFastest(candidates []*candidate) (best *candidate) {
	for _, s := range candidates {
		if s.err == nil && s.seconds > 0 && (best == nil || s.seconds < best.seconds) {
			best = s
		}
	}
	return best
}

// checkOutputs verifies that sketchlab agrees with the first setting of each PyTorch baseline.
// On a GPU both round to bfloat16, at different operations, so responses may diverge.
func (c comparison) checkOutputs() error {
	var errs []error
	sketchlab := findFastest(c.candidates[0])
	for _, group := range c.candidates[1:] {
		s := group[0]
		if s.implementation == llamaCPP { // it rounds activations, and need not be installed
			continue
		}
		relativeError, mismatches := sketchlab.result.computeDifference(s.result)
		switch {
		case errors.Is(s.err, errNotSelected):
		case s.err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", s, s.err))
		case c.workload.Device == "cpu" && (!(relativeError <= tolerance) || mismatches > 0), !(relativeError <= bf16Tolerance):
			errs = append(errs, fmt.Errorf("%s does not agree: %s\n%s", s, sketchlab.result.describeAgreement(s.result), sketchlab.result.describeMismatch(s.result)))
		}
	}
	return errors.Join(errs...)
}

// The maximum relative differences between outputs.
const tolerance, bf16Tolerance = 1e-4, 1e-2

// computeDifference returns the largest relative difference between outputs, and the number
// of other's responses that differ. other may have responses for only the first items.
func (r result) computeDifference(other result) (relativeError float64, mismatches int) {
	if len(r.Outputs) != len(other.Outputs) || len(other.Responses) > len(r.Responses) || len(other.Responses) == 0 && len(r.Responses) > 0 {
		return math.Inf(1), len(other.Responses)
	}
	for i, x := range other.Outputs {
		if x != r.Outputs[i] {
			relativeError = max(relativeError, math.Abs(r.Outputs[i]/x-1))
		}
	}
	for i, response := range other.Responses {
		if response != r.Responses[i] {
			mismatches++
		}
	}
	return relativeError, mismatches
}

// describeMismatch reports where the first unequal responses diverge, or else both outputs.
func (r result) describeMismatch(other result) string {
	for i := range min(len(r.Responses), len(other.Responses)) {
		if a, b := r.Responses[i], other.Responses[i]; a != b {
			offset := 0
			for offset < min(len(a), len(b)) && a[offset] == b[offset] {
				offset++
			}
			return fmt.Sprintf("at byte %d of response %d, sketchlab gave %.20q and the baseline gave %.20q", offset, i, a[offset:], b[offset:])
		}
	}
	return fmt.Sprintf("sketchlab gave %v\nand the baseline gave %v", r.Outputs, other.Outputs)
}

func (r result) describeAgreement(other result) string {
	relativeError, mismatches := r.computeDifference(other)
	var parts []string
	if len(other.Outputs) > 0 {
		parts = append(parts, fmt.Sprintf("within %.0e", relativeError))
	}
	if n := len(other.Responses); n > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d responses equal", n-mismatches, n))
	}
	if len(parts) == 0 {
		return "not compared"
	}
	return strings.Join(parts, ", ")
}
