// Package conformance checks that a plugin, in any language, satisfies the contract
// of package plugins. "sketchlab plugin test" prints its results, and [Test]
// runs them as a Go test.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Result is the outcome of one check.
type Result struct {
	Check string
	// Note is the measurement of a check that passed, if any.
	Note string
	// Err describes the failure and how to fix it.
	Err error
}

// Run checks the plugin that spec names. It ends at the first failure, since
// each check relies on those before it.
func Run(ctx context.Context, r *registry.Registry, spec registry.Spec) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		s := &suite{ctx: ctx, registry: r, spec: spec}
		defer s.close()
		runChecks := func(checks ...check) bool {
			for _, c := range checks {
				note, err := c.run()
				if !yield(Result{c.name, note, err}) || err != nil {
					return false
				}
			}
			return true
		}
		if runChecks(
			check{"handshake", s.checkHandshake}, check{"options", s.checkStartup},
			check{"shapes", s.checkShapes}, check{"finite values", s.checkFiniteValues},
			check{"determinism", s.checkDeterminism}, check{"batch equals single", s.checkBatchInvariance},
		) {
			runChecks(s.tester.listChecks()...)
		}
	}
}

type check struct {
	name string
	run  func() (note string, err error)
}

// A tester makes the calls that are specific to one kind of plugin.
type tester interface {
	// collectOutputs calls every method on fixed inputs, batched or one input at a time.
	collectOutputs(batched bool) ([]output, error)
	// listChecks returns the checks that apply only to this kind.
	listChecks() []check
}

// A runningPlugin is the part of the registry's clients that every kind has.
type runningPlugin interface {
	Fingerprint() string
	Close()
}

// A suite holds the state that the checks share.
type suite struct {
	ctx      context.Context
	registry *registry.Registry
	spec     registry.Spec
	info     plugins.Info
	plugin   runningPlugin // nil until the plugin has started
	tester   tester
	// The results of the first call of collectOutputs.
	outputs []output
	err     error
}

func (s *suite) startPlugin() (runningPlugin, tester, error) {
	switch s.info.Kind {
	case plugins.KindEncoder:
		p, err := s.registry.StartEncoder(s.ctx, s.spec)
		return p, encoderTester{p}, err
	case plugins.KindLoss:
		p, err := s.registry.StartLoss(s.ctx, s.spec)
		return p, lossTester{p}, err
	default:
		p, err := s.registry.StartDecoder(s.ctx, s.spec)
		return p, decoderTester{p}, err
	}
}

func (s *suite) close() {
	if s.plugin != nil {
		s.plugin.Close()
	}
}

// addHint appends hint to err, unless err is nil.
func addHint(err error, hint string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; %s", err, hint)
}

func (s *suite) checkHandshake() (note string, err error) {
	if s.info, err = s.registry.Describe(s.ctx, s.spec); err != nil {
		return "", addHint(err, "the program must call its SDK's serve function, and be built with this version of the SDK")
	}
	return fmt.Sprintf("%s %s, version %s", s.info.Kind, s.info.Name, s.info.Version), checkInfo(s.info)
}

func (s *suite) checkStartup() (string, error) {
	if err := checkOptions(s.info); err != nil {
		return "", err
	}
	plugin, tester, err := s.startPlugin()
	if err != nil {
		return "", addHint(err, "fix the error, or pass the test options that the plugin accepts")
	}
	s.plugin, s.tester = plugin, tester
	return "", nil
}

func (s *suite) checkShapes() (string, error) {
	s.outputs, s.err = s.tester.collectOutputs(true)
	if errors.Is(s.err, registry.ErrNotFinite) {
		return "", nil
	}
	return "", addHint(s.err, "return one result for each input, of the shape that the contract specifies")
}

func (s *suite) checkFiniteValues() (string, error) {
	return "", addHint(s.err, "guard divisions, roots and logarithms against zero: blank images and exact predictions do occur")
}

func (s *suite) checkDeterminism() (string, error) {
	const hint = "seed every random generator, disable dropout, and keep no state between calls"
	if err := s.compareWithFirstRun(true, 0); err != nil {
		return "", addHint(err, "the calls were the same, so "+hint)
	}
	// Only one process runs at a time, to bound the memory of a large model.
	fingerprint := s.plugin.Fingerprint()
	s.plugin.Close()
	plugin, tester, err := s.startPlugin()
	if err != nil {
		return "", err
	}
	s.plugin, s.tester = plugin, tester
	if plugin.Fingerprint() != fingerprint {
		return "", errors.New("the fingerprint differs in a second process; compute it from the content of the weights alone")
	}
	return "", addHint(s.compareWithFirstRun(true, 0), "only the process was new, so "+hint)
}

func (s *suite) checkBatchInvariance() (string, error) {
	const rounding = 1e-3 // a library's summation order may depend on the batch size
	return "", addHint(s.compareWithFirstRun(false, rounding),
		"an input must give the same output alone as in a batch, so do not pad, normalize or average across the batch")
}

// compareWithFirstRun collects the outputs again, and compares them with s.outputs.
func (s *suite) compareWithFirstRun(batched bool, tolerance float64) error {
	outputs, err := s.tester.collectOutputs(batched)
	if err != nil {
		return err
	}
	return compareOutputs(s.outputs, outputs, tolerance)
}

// newThroughputCheck returns a check that times work, which returns its item count.
func newThroughputCheck(unit string, work func() (int, error)) check {
	return check{"throughput", func() (string, error) {
		itemCount := 0
		start := time.Now()
		for time.Since(start) < 100*time.Millisecond {
			n, err := work()
			if err != nil {
				return "", err
			}
			itemCount += n
		}
		return fmt.Sprintf("%.1f %s a second", float64(itemCount)/time.Since(start).Seconds(), unit), nil
	}}
}
