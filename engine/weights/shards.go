package weights

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// A LazyTensor is a tensor that is loaded only when its file is written.
type LazyTensor struct {
	Name  string
	Bytes int
	Load  func() (Tensor, error)
}

// WriteModelDir writes the weights of a Hugging Face directory, in shards of at most
// limit bytes or one tensor. It holds one shard's tensors at a time.
func WriteModelDir(dir string, tensors []LazyTensor, limit int) error {
	var shards [][]LazyTensor
	var size, total int
	for _, t := range tensors {
		if len(shards) == 0 || size+t.Bytes > limit {
			shards = append(shards, nil)
			size = 0
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], t)
		size += t.Bytes
		total += t.Bytes
	}
	if len(shards) == 1 {
		return WriteLazy(filepath.Join(dir, SingleFileName), tensors)
	}
	index := Index{}
	for i, shard := range shards {
		file := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(shards))
		if err := WriteLazy(filepath.Join(dir, file), shard); err != nil {
			return err
		}
		for _, t := range shard {
			index[t.Name] = file
		}
	}
	fields := map[string]any{"metadata": map[string]int{"total_size": total}, "weight_map": index}
	text, err := json.Marshal(fields, jsonOptions, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, IndexFileName), text, 0o666, renameio.WithTempDir(dir))
}

// WriteLazy is like [Write], with the metadata that transformers expects.
func WriteLazy(path string, lazyTensors []LazyTensor) (err error) {
	tensors := map[string]Tensor{}
	for _, t := range lazyTensors {
		if tensors[t.Name], err = t.Load(); err != nil {
			return err
		}
	}
	return Write(path, tensors, map[string]string{"format": "pt"})
}
