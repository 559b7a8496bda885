// Package checkpoint reads, writes and locates trained weights.
//
// A checkpoint is a stage's result, or a snapshot, which also has the optimizer state.
// Both hold only the tensors that differ from the pretrained model's.
package checkpoint

import (
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"sketchlab/engine/weights"
	"sketchlab/experiments/config"
	"sketchlab/experiments/rundir"
	"sketchlab/internal/synthetic"
)

// WeightsFile is the name of a stage's result in its training directory.
const WeightsFile = "trained.safetensors"

// The keys of the safetensors header's metadata.
const (
	metadataKey = "sketchlab"
	checksumKey = "crc32c"
)

// ErrCorrupt is wrapped by the error for a checkpoint that has changed since it was written.
var ErrCorrupt = errors.New("the checkpoint is corrupt")

// GetWeightsPath returns the path of a training's result.
func GetWeightsPath(runDir *rundir.Reader, trainingID string) string {
	return filepath.Join(runDir.TrainingDir(trainingID), WeightsFile)
}

// Metadata describes how to rebuild a model around its trained tensors, and the inputs that
// it was trained to expect.
type Metadata struct {
	Source      string          `json:"source"`
	Fingerprint string          `json:"fingerprint"` // of the model before any training
	TinySize    config.TinySize `json:"size,omitzero"`
	// Vocabulary selects the tokens of builtin:tiny. It is embedded so that its keys are inlined.
	synthetic.Vocabulary
	Tower            config.Plugin `json:"tower,omitzero"`
	TowerFingerprint string        `json:"tower_fingerprint,omitempty"`
	Seed             uint64        `json:"seed"`
	SpecialTokens    []string      `json:"markers,omitempty"` // in the order in which they were added
	LoRA             config.LoRA   `json:"lora,omitzero"`     // the adapters that the model has

	Decoder        config.Plugin           `json:"decoder"`
	ImageTokens    config.ImageTokenLimits `json:"picture_tokens"`
	PromptTemplate config.PromptTemplate   `json:"wording"`

	// The encoder whose features the stored projector reads, if there is one.
	Encoder            config.Plugin `json:"encoder,omitzero"`
	EncoderFingerprint string        `json:"encoder_fingerprint,omitempty"`

	State TrainerState `json:"position"`
}

// A TrainerState is the progress of a stage when a checkpoint was written.
type TrainerState struct {
	Step              int     `json:"step"`
	LastValidatedStep int     `json:"validated,omitempty"`
	BestStep          int     `json:"best_step,omitempty"`
	BestLoss          float64 `json:"best_loss,omitempty"`
}

// Redact returns m with ${NAME} substituted for the values of environment variables.
func (m Metadata) Redact(references *config.References) Metadata {
	m.Source = references.RedactPath(m.Source)
	m.Tower = references.RedactPlugin(m.Tower)
	m.Decoder = references.RedactPlugin(m.Decoder)
	m.Encoder = references.RedactPlugin(m.Encoder)
	return m
}

// Write stores float32 tensors with their metadata and a checksum.
func Write(path string, metadata Metadata, tensors map[string]weights.Stream) error {
	// The file's hash is the fingerprint of a model that starts from it, so the encoding stays v1.
	encoded, err := json.Marshal(metadata, jsonv1.DefaultOptionsV1())
	if err != nil {
		return err
	}
	sum := newChecksum(string(encoded))
	summed := make(map[string]weights.Stream, len(tensors))
	for name, stream := range tensors {
		summed[name] = sum.wrapStream(name, stream)
	}
	return weights.WriteStreams(path, summed, func() map[string]string {
		return map[string]string{metadataKey: string(encoded), checksumKey: sum.String()}
	})
}

// ReadMetadata returns a checkpoint's metadata without verifying its checksum.
func ReadMetadata(path string) (Metadata, error) {
	file, err := weights.OpenFile(path)
	if err != nil {
		return Metadata{}, err
	}
	defer file.Close()
	var metadata Metadata
	if err := json.Unmarshal([]byte(file.Metadata()[metadataKey]), &metadata, jsonv1.DefaultOptionsV1()); err != nil {
		return Metadata{}, fmt.Errorf("%s: not a checkpoint of sketchlab: %w", path, err)
	}
	return metadata, nil
}

// Verify reads a whole checkpoint, and returns its metadata if it matches its checksum.
func Verify(path string) (Metadata, error) {
	file, err := weights.OpenFile(path)
	if _, isIOError := errors.AsType[syscall.Errno](err); isIOError { // the content may be valid
		return Metadata{}, err
	}
	if err != nil {
		return Metadata{}, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	defer file.Close()
	streams, err := ListStreams(file)
	sum := newChecksum(file.Metadata()[metadataKey])
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		err = errors.Join(err, sum.wrapStream(name, streams[name]).WriteTo(io.Discard))
	}
	if err != nil || file.Metadata()[checksumKey] != sum.String() {
		return Metadata{}, fmt.Errorf("%w: %s does not match its checksum", ErrCorrupt, path)
	}
	return ReadMetadata(path)
}

// ListStreams returns every tensor of file, which may be nil.
func ListStreams(file *weights.Checkpoint) (map[string]weights.Stream, error) {
	streams := map[string]weights.Stream{}
	if file == nil {
		return streams, nil
	}
	for _, name := range file.Names() {
		tensor, err := file.Tensor(name)
		if err != nil {
			return nil, err
		}
		streams[name] = tensor.Stream()
	}
	return streams, nil
}

// A checksum covers the metadata and then the tensors, sorted by name. That is also their
// order in the file, since all are float32.
type checksum struct{ crc hash.Hash32 }

func newChecksum(metadata string) checksum {
	crc := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	fmt.Fprint(crc, metadata)
	return checksum{crc}
}

// wrapStream returns a stream that updates the checksum as it is written.
func (c checksum) wrapStream(name string, s weights.Stream) weights.Stream {
	return weights.Stream{Type: s.Type, Shape: s.Shape, WriteTo: func(w io.Writer) error {
		fmt.Fprint(c.crc, name, s.Type, s.Shape)
		return s.WriteTo(io.MultiWriter(c.crc, w))
	}}
}

func (c checksum) String() string { return fmt.Sprintf("%08x", c.crc.Sum32()) }
