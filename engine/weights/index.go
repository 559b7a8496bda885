package weights

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The names under which a Hugging Face directory holds its weights.
const (
	SingleFileName = "model.safetensors"
	IndexFileName  = "model.safetensors.index.json"
	// DiffusersFileName is the equivalent of SingleFileName in diffusers.
	DiffusersFileName = "diffusion_pytorch_model.safetensors"
	// PickleName and PickleIndexName are their counterparts in torch.save's format.
	PickleName      = "pytorch_model.bin"
	PickleIndexName = "pytorch_model.bin.index.json"
)

// AdapterConfigName marks a PEFT adapter, which transformers applies on top of any
// weights in the same directory.
const AdapterConfigName = "adapter_config.json"

// ErrAdapter rejects a directory or repository that has [AdapterConfigName].
var ErrAdapter = errors.New(AdapterConfigName + " marks a PEFT adapter, which cannot be loaded; " +
	"merge it with PeftModel.merge_and_unload(), write the result to a new directory with save_pretrained, and use that")

// Select returns the name of the weights file or index that transformers would load,
// given the files that a directory has.
func Select(has func(name string) bool) (string, error) {
	names := []string{SingleFileName, IndexFileName, DiffusersFileName, PickleName, PickleIndexName}
	index := slices.IndexFunc(names, has)
	if index < 0 {
		return "", fmt.Errorf("no weights: found none of %s", strings.Join(names, ", "))
	}
	return names[index], nil
}

// IsIndex reports whether a name that [Select] returned is that of an [Index].
func IsIndex(name string) bool { return name == IndexFileName || name == PickleIndexName }

// An Index maps the name of each tensor of a sharded checkpoint to its file,
// relative to the index's directory.
type Index map[string]string

// ReadIndex reads an index file, and rejects one that names a file outside its directory.
func ReadIndex(path string) (Index, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Index Index `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &parsed, jsonOptions); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(parsed.Index) == 0 {
		return nil, fmt.Errorf("%s: weight_map is missing or empty", path)
	}
	for _, shard := range parsed.Index.Shards() {
		if !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("%s: shard %q is outside the checkpoint's directory", path, shard)
		}
	}
	return parsed.Index, nil
}

// Shards returns the files that x names, sorted.
func (x Index) Shards() []string { return slices.Compact(slices.Sorted(maps.Values(x))) }
