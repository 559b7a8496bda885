package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/digest"
	"sketchlab/engine/weights"
)

// A Folder is a model directory as transformers saves it, or one of the [Tiny] ones.
type Folder struct {
	Dir string
	// Type is the config's model_type.
	Type   string
	Config Settings
	// Weights is nil in a tiny model, whose weights come from a seed.
	Weights *weights.Checkpoint
}

// OpenFolder reads a directory's config.json and maps its weights.
func OpenFolder(dir string) (*Folder, error) {
	if _, err := os.Stat(filepath.Join(dir, weights.AdapterConfigName)); err == nil {
		return nil, fmt.Errorf("%s: %w", dir, weights.ErrAdapter)
	}
	config, err := ReadSettings(filepath.Join(dir, "config.json"))
	if err != nil {
		return nil, err
	}
	var c struct {
		Type         string `json:"model_type"`
		Quantization any    `json:"quantization_config"`
		WeightsFile  string `json:"transformers_weights"`
	}
	if err := config.Decode(&c); err != nil {
		return nil, err
	}
	if c.Quantization != nil {
		return nil, config.Errorf("quantization_config: quantized weights are not supported; use the original checkpoint")
	}
	f := &Folder{Dir: dir, Type: c.Type, Config: config}
	if f.Weights, err = weights.Open(dir); err != nil {
		return nil, err
	}
	if c.WeightsFile != "" && c.WeightsFile != f.Weights.Name() {
		_ = f.Close()
		return nil, config.Errorf("transformers_weights names %q, but the weights that would load are %s; give the file that name and delete the key", c.WeightsFile, f.Weights.Name())
	}
	return f, nil
}

// Require returns an error unless the model is of one of the given types.
func (f *Folder) Require(types ...string) error {
	if !slices.Contains(types, f.Type) {
		return f.Config.Errorf("model_type %q is not supported here; expected %s", f.Type, strings.Join(types, ", "))
	}
	return nil
}

// Fingerprint identifies the weights, the config, the processor's config and
// any of the named files that exist, by their content.
func (f *Folder) Fingerprint(extraFiles ...string) (string, error) {
	if f.Weights == nil {
		return f.hashTinyConfig(), nil
	}
	paths := f.Weights.Files()
	for _, name := range append([]string{"config.json", processorName, preprocessorName}, extraFiles...) {
		path := filepath.Join(f.Dir, name)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, path)
		}
	}
	return digest.HashFiles(paths...)
}

// Close unmaps the weights. No model built from f may run afterwards.
func (f *Folder) Close() error {
	if f.Weights == nil {
		return nil
	}
	return f.Weights.Close()
}

// NewSource returns the source of f's weights, which is seeded for a tiny model.
func (f *Folder) NewSource(m engine.Memory) Source {
	if f.Weights == nil {
		return NewSource(m).Seeded(tinySeed)
	}
	return NewSource(m, f.Weights)
}
