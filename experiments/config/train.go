package config

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"sketchlab/experiments/config/internal/tree"
)

// Train is the [train] table.
type Train struct {
	// Steps is zero in a stage whose duration is given by Epochs.
	Steps     int     `toml:"steps,omitempty" json:"Steps" min:"0"`
	Epochs    float64 `toml:"epochs,omitempty" json:"Epochs" above:"0" max:"1000000"`
	BatchSize int     `toml:"batch_size" json:"BatchSize" min:"1" max:"1000000"`

	LearningRate          float64 `toml:"learning_rate" json:"LearningRate" above:"0"`
	ProjectorLearningRate float64 `toml:"projector_learning_rate" json:"ProjectorLearningRate" above:"0"`
	ConnectorLearningRate float64 `toml:"connector_learning_rate" json:"ConnectorLearningRate" above:"0"`
	Warmup                float64 `toml:"warmup" json:"Warmup" min:"0" max:"1"`
	Schedule              string  `toml:"schedule" json:"Schedule" choices:"cosine constant"`
	WeightDecay           float64 `toml:"weight_decay" json:"WeightDecay" min:"0"`
	Clip                  float64 `toml:"clip" json:"Clip" min:"0"`
	// MeanPerSample gives every sample the same weight in both losses, instead of every token and latent.
	MeanPerSample bool `toml:"mean_per_sample,omitempty" json:"MeanPerSample,omitzero"`

	Trains []string `toml:"trains" json:"Trains" set:"true"`
	LoRA   LoRA     `toml:"lora,omitempty" json:"LoRA,omitzero"`

	ExecutionOptions `json:"-"`
}

// LoRA is the [train.lora] table. With a rank, "llm" trains adapters.
type LoRA struct {
	Rank    int      `toml:"rank" json:"rank" min:"0" max:"4096"`
	Alpha   float64  `toml:"alpha" json:"alpha" above:"0"`
	Targets []string `toml:"targets" json:"targets" choices:"q_proj k_proj v_proj o_proj gate_proj up_proj down_proj" set:"true"`
}

// loraLearningRate is the default with adapters, which are initialized to zero and need larger updates.
const loraLearningRate = 2e-4

// Exists reports whether there are adapters.
func (l LoRA) Exists() bool { return l.Rank > 0 }

// ToTable returns the settings as the TOML parser would.
func (l LoRA) ToTable() map[string]any {
	return tree.Table{"rank": int64(l.Rank), "alpha": l.Alpha, "targets": convertToArray(l.Targets)}
}

// applyDefaults fills in the defaults, so that equal adapters have equal settings.
// It drops adapters that would not be trained.
func (l LoRA) applyDefaults(trains []string) LoRA {
	if !l.Exists() || !slices.Contains(trains, LLM) {
		return LoRA{}
	}
	l.Alpha = cmp.Or(l.Alpha, 2*float64(l.Rank))
	if len(l.Targets) == 0 {
		l.Targets = tree.ListChoices[LoRA]("targets")
	}
	slices.Sort(l.Targets)
	return l
}

// ExecutionOptions holds the keys of [train] that change how it runs but not the trained weights.
type ExecutionOptions struct {
	MicroBatchSize   int               `toml:"micro_batch_size,omitempty" min:"1"`
	MicroBatchTokens int               `toml:"micro_batch_tokens" min:"1"`
	Recompute        AutoBool          `toml:"recompute,omitempty"`
	SaveEvery        int               `toml:"save_every,omitempty" min:"1"`
	Keep             SnapshotRetention `toml:"keep,omitempty"`
}

// A AutoBool is written true, false or "auto".
type AutoBool string

// The values of a Switch.
const (
	Auto AutoBool = ""
	On   AutoBool = "true"
	Off  AutoBool = "false"
)

// UnmarshalNode decodes a boolean or "auto".
func (s *AutoBool) UnmarshalNode(n *tree.Node) error {
	if enabled, ok := n.Value.(bool); ok {
		*s = AutoBool(strconv.FormatBool(enabled))
		return nil
	}
	if n.GetString() != "auto" {
		return n.NewTypeError(`true, false or "auto"`)
	}
	*s = Auto
	return nil
}

// SnapshotRetention is the number of a stage's newest snapshots that are kept after it has finished.
type SnapshotRetention int

// UnmarshalNode decodes a count, "none", "last" or "all".
func (r *SnapshotRetention) UnmarshalNode(n *tree.Node) error {
	count, ok := n.Value.(int64)
	if !ok {
		count, ok = map[string]int64{"none": 0, "last": 1, "all": math.MaxInt32}[n.GetString()]
	}
	if !ok || count < 0 {
		return n.NewTypeError(`a number of snapshots, "none", "last" or "all"`)
	}
	*r = SnapshotRetention(min(count, math.MaxInt32))
	return nil
}
