package backbone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// shardBytes bounds a shard, and so the memory that an export takes.
var shardBytes = 2 << 30

// ExportOptions holds the settings of [Backbone.Export] and [Backbone.ExportAdapter].
type ExportOptions struct {
	// Type is that of the tensors that training changed.
	Type engine.DType
	// Limits, if set, go into the processor's config.
	Limits ImageLimits
	// SketchTokens, unless 0, marks the model as SkiLa's, with so many latents.
	SketchTokens int
	// DecoderOptions are those of the skila decoder. The export keeps min_tokens and max_tokens.
	DecoderOptions map[string]any
}

// Export writes a Hugging Face checkpoint to a new or empty directory, atomically.
// Adapters are merged, and unmodified tensors are copied byte for byte.
func (b *Backbone) Export(ctx context.Context, dir string, e ExportOptions) error {
	files, err := b.buildProcessorFiles(e.Limits)
	if err != nil {
		return err
	}
	tensors, modified, err := b.listTensors(ctx, e.Type)
	if err != nil {
		return err
	}
	if err := b.addConfig(files, e, modified); err != nil {
		return err
	}
	return createDirectory(dir, files, func(dir string) error { return weights.WriteModelDir(dir, tensors, shardBytes) })
}

// listTensors returns all the model's tensors under their stored names, and
// whether any differs from the source's.
func (b *Backbone) listTensors(ctx context.Context, t engine.DType) (_ []weights.LazyTensor, modified bool, _ error) {
	tensors := map[string]weights.LazyTensor{}
	if source := b.config.dir.Weights; source != nil {
		for _, name := range source.Names() {
			stored, err := source.Tensor(name)
			if err != nil {
				return nil, false, err
			}
			tensors[name] = weights.LazyTensor{Name: name, Bytes: len(stored.Data), Load: func() (weights.Tensor, error) { return stored, ctx.Err() }}
		}
	} else {
		for _, p := range b.vision.TowerParams {
			tensors[p.Name] = newLazyTensor(ctx, p.Name, t, p.Shape, func() []float32 {
				b.visionMutex.Lock()
				defer b.visionMutex.Unlock()
				return readParam(b.towerBackend, p)
			})
		}
	}
	if b.Language.Config.TiedEmbeddings { // a second copy of the table would be stale
		delete(tensors, b.storedNames.mapName(headName))
	}
	adapters := b.Language.Adapters()
	for _, p := range slices.Concat(b.params[LLM], b.params[Connector]) {
		if adapter := adapters[p]; adapter != nil || b.isModified(p) {
			name := b.storedNames.mapName(p.Name)
			tensors[name] = newLazyTensor(ctx, name, t, p.Shape, func() []float32 { return b.readMerged(p, adapter) })
			modified = true
		}
	}
	return slices.SortedFunc(maps.Values(tensors), func(x, y weights.LazyTensor) int { return cmp.Compare(x.Name, y.Name) }), modified, nil
}

// isModified reports whether a parameter is anything but the source's tensor.
func (b *Backbone) isModified(p *nn.Param) bool { return b.pretrained[p] != p.Value }

// readMerged returns a parameter's values, merged with its adapter if that is not nil.
func (b *Backbone) readMerged(p *nn.Param, adapter *models.LoRAAdapter) []float32 {
	if adapter == nil {
		return readParam(b.backend, p)
	}
	return adapter.Merge(b.backend, p.Value, engine.Range{End: p.Value.Rows})
}

func readParam(m engine.Memory, p *nn.Param) []float32 {
	values := make([]float32, p.Value.Len())
	m.Read(values, p.Value)
	return values
}

func newLazyTensor(ctx context.Context, name string, t engine.DType, shape []int, readValues func() []float32) weights.LazyTensor {
	return weights.LazyTensor{Name: name, Bytes: engine.Named{Shape: shape}.Len() * t.Size(), Load: func() (weights.Tensor, error) {
		const maxFloat16 = 65504
		values := readValues()
		if t == engine.F16 && max(slices.Max(values), -slices.Min(values)) > maxFloat16 {
			return weights.Tensor{}, fmt.Errorf("%s has values beyond the range of float16; use bfloat16 or float32", name)
		}
		return weights.Downcast(t, shape, values), ctx.Err()
	}}
}

// createDirectory writes files and weights to a sibling of dir, and then renames it.
func createDirectory(dir string, f fileSet, writeWeights func(dir string) error) error {
	switch entries, err := os.ReadDir(dir); {
	case len(entries) > 0:
		return fmt.Errorf("%s is not empty; name a new directory", dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return err
	}
	tempDir, err := os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	stagingDir := filepath.Join(tempDir, "model") // which gets the usual permissions
	if err := os.Mkdir(stagingDir, 0o777); err != nil {
		return err
	}
	if err := f.write(stagingDir); err != nil {
		return err
	}
	if err := writeWeights(stagingDir); err != nil {
		return err
	}
	// Unlike os.Rename, the system call replaces an empty directory, and no other.
	if err := syscall.Rename(stagingDir, dir); err != nil {
		return fmt.Errorf("creating %s: %w", dir, err)
	}
	return nil
}
