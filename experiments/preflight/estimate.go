package preflight

import (
	"errors"
	"fmt"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/units"
	"sketchlab/experiments/plan"
)

// ErrInsufficientMemory is wrapped by the error for a job that exceeds the memory budget.
var ErrInsufficientMemory = errors.New("too little memory")

// An Estimate is the peak memory of some work.
type Estimate struct {
	// DeviceBytes is on each GPU or, for work on the CPU, in host memory for all local ranks.
	DeviceBytes float64
	// HostBytes is the host memory that work on GPUs needs in addition.
	HostBytes float64

	subject string // the work that has the peak
	advice  string // how to lower it
}

func (e Estimate) String() string {
	if e.HostBytes > 0 {
		return fmt.Sprintf("%s on each GPU, %s of the machine's memory", units.FormatBytes(e.DeviceBytes), units.FormatBytes(e.HostBytes))
	}
	return units.FormatBytes(e.DeviceBytes) + " of memory"
}

// maxEstimate returns the peak of two pieces of work that run one after the other.
func maxEstimate(a, b Estimate) Estimate {
	peak := a
	if b.DeviceBytes > a.DeviceBytes {
		peak = b
	}
	peak.HostBytes = max(a.HostBytes, b.HostBytes)
	return peak
}

func (e Estimate) checkBudget(b Budget) error {
	needed := units.FormatBytes(e.DeviceBytes)
	switch {
	case e.DeviceBytes > b.getDeviceBytes() && b.isGPU():
		return fmt.Errorf("%w: %s needs about %s on a GPU, which has %s; %s", ErrInsufficientMemory, e.subject, needed, units.FormatBytes(b.gpuBytes), e.advice)
	case e.DeviceBytes > b.getDeviceBytes():
		return fmt.Errorf("%w: %s needs about %s, and there is %s; %s", ErrInsufficientMemory, e.subject, needed, units.FormatBytes(b.hostBytes), e.advice)
	case e.HostBytes > b.hostBytes:
		return fmt.Errorf("%w: the host needs about %s in addition to GPU memory, and has %s; lower batch_size or picture_tokens",
			ErrInsufficientMemory, units.FormatBytes(e.HostBytes), units.FormatBytes(b.hostBytes))
	}
	return nil
}

func (m stageMemory) shouldRecompute(setting config.AutoBool, b Budget) bool {
	exceedsBudget := m.base.weights+m.optimizer+m.base.features+m.activations > b.GetUsableBytes()
	return setting == config.On || setting == config.Auto && exceedsBudget && m.recomputedActivations < m.activations
}

const smallerModelAdvice = "choose a smaller model or a larger machine"

// summarize returns the stage's total, with advice on the first term that exceeds the budget.
func (m stageMemory) summarize(s plan.Stage, recompute bool, b Budget) Estimate {
	available := b.getDeviceBytes()
	fixed := m.base.weights + m.optimizer
	activations := m.activations
	if recompute {
		activations = m.recomputedActivations
	}
	advice := "lower train.micro_batch_tokens or model.picture_tokens"
	switch {
	case m.base.weights > available:
		advice = smallerModelAdvice
	case fixed > available && s.Settings.Train.LoRA.Exists():
		advice = "lower train.lora.rank"
	case fixed > available && s.TrainsAny(config.LLM):
		advice = "train adapters, with train.lora.rank = 16"
		if b.isGPU() {
			advice = "launch more ranks, each with a GPU, or " + advice
		}
	case fixed > available:
		advice = "train fewer or smaller parts"
	case fixed+m.base.features > available:
		advice = "lower train.batch_size or model.picture_tokens"
	case fixed+m.base.features+m.recomputedActivations <= available:
		advice = "set train.recompute = true"
	case s.Settings.Train.MicroBatchSize > 1:
		advice = "lower train.micro_batch_size or model.picture_tokens"
	}
	return Estimate{DeviceBytes: fixed + m.base.features + activations, HostBytes: m.base.host, subject: fmt.Sprintf("stage %q", s.Name), advice: advice}
}

func (m evalMemory) summarize(e plan.Eval, b Budget) Estimate {
	advice := "lower its batch_size, max_tokens or picture_tokens"
	if m.base.weights > b.getDeviceBytes() {
		advice = smallerModelAdvice
	}
	return Estimate{DeviceBytes: m.base.weights + m.base.features + m.workspace, HostBytes: m.base.host, subject: "eval " + e.Settings.Name, advice: advice}
}
