package backbone

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// LoRA describes low-rank adapters on the language model. There are none if
// Rank is 0.
type LoRA struct {
	Rank int
	// Alpha / Rank scales an adapter's output. It is 2·Rank if zero.
	Alpha float64
	// Targets names the layers of each block to adapt: all of them if it is empty.
	Targets []string
}

var loraTargets = []string{"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}

// applyDefaults validates l and fills in its defaults.
func (l LoRA) applyDefaults() (LoRA, error) {
	const maxRank = 4096
	if l.Rank < 0 || l.Rank > maxRank {
		return l, fmt.Errorf("LoRA's rank must be from 1 to %d, not %d", maxRank, l.Rank)
	}
	if !(l.Alpha >= 0) || math.IsInf(l.Alpha, 0) {
		return l, fmt.Errorf("LoRA's alpha must be a positive number, not %v", l.Alpha)
	}
	for _, target := range l.Targets {
		if !slices.Contains(loraTargets, target) {
			return l, fmt.Errorf("LoRA cannot target %q; expected any of %s", target, strings.Join(loraTargets, ", "))
		}
	}
	l.Alpha = cmp.Or(l.Alpha, 2*float64(l.Rank))
	if len(l.Targets) == 0 {
		l.Targets = loraTargets
	}
	return l, nil
}

// addAdapters gives m's layers their adapters, from s.
func (l LoRA) addAdapters(m *models.LanguageModel, s models.Source) {
	for _, block := range m.Blocks {
		for _, layer := range block.Linears() {
			name := getModuleName(layer.Weight)
			if l.Rank > 0 && slices.Contains(l.Targets, name[strings.LastIndex(name, ".")+1:]) {
				layer.AddLoRA(s.In("%s", name), l.Rank, l.Alpha)
			}
		}
	}
}

// getModuleName returns the name of the layer that a weight belongs to.
func getModuleName(weight *nn.Param) string { return strings.TrimSuffix(weight.Name, ".weight") }

func (b *Backbone) loadAdapters() error {
	s := b.newSeededSource()
	b.config.lora.addAdapters(b.Language, s)
	b.params[Adapters] = s.Params()
	if b.trained == nil || s.Err() != nil {
		return s.Err()
	}
	for _, name := range b.trained.Names() {
		isAdapter := strings.HasPrefix(name, languagePrefix) && strings.Contains(name, ".lora_")
		if isAdapter && !slices.ContainsFunc(s.Params(), func(p *nn.Param) bool { return p.Name == name }) {
			return fmt.Errorf("%s belongs to an adapter that the model lacks: keep the LoRA settings that it was trained with", b.trained.Locate(name))
		}
	}
	return nil
}

// addRowAdapters makes the rows of added tokens, below end, trainable while the tables
// stay frozen. Each is the table's row plus a shift, which starts at zero.
func (b *Backbone) addRowAdapters(end int) (err error) {
	m := b.Language
	if b.config.lora.Rank == 0 || end <= b.baseTokenCount || m.EmbeddingAdapter != nil && end <= b.baseTokenCount+m.EmbeddingAdapter.Down.Value.Rows {
		return nil
	}
	if m.EmbeddingAdapter, err = b.extendRowAdapter(m.Embeddings, m.EmbeddingAdapter, end); err != nil || m.Config.TiedEmbeddings {
		m.HeadAdapter = m.EmbeddingAdapter
		return err
	}
	m.HeadAdapter, err = b.extendRowAdapter(m.Head, m.HeadAdapter, end)
	return err
}

// extendRowAdapter replaces a table's adapter, which may be nil. Tokens are always
// added in the same order, so existing shifts are a prefix of the new ones.
func (b *Backbone) extendRowAdapter(table *nn.Param, old *models.LoRAAdapter, end int) (*models.LoRAAdapter, error) {
	rows, cols := end-b.baseTokenCount, table.Value.Cols
	shifts := &nn.Param{Name: getModuleName(table) + ".shifts", Shape: []int{rows, cols}}
	values := make([]float32, rows*cols)
	if b.trained != nil && b.trained.Has(shifts.Name) {
		saved, err := b.trained.Tensor(shifts.Name)
		if err != nil {
			return nil, err
		}
		copy(values, saved.Float32s())
	}
	if old != nil {
		b.backend.Read(values, old.Down.Value)
		b.params[Adapters] = slices.DeleteFunc(slices.Clone(b.params[Adapters]), func(p *nn.Param) bool { return p == old.Down })
	}
	t := weights.FromFloat32s(shifts.Shape, values)
	shifts.Value = b.backend.Wrap(t.Type, rows, cols, t.Data)
	b.params[Adapters] = append(b.params[Adapters], shifts)
	return models.NewRowAdapter(b.backend, shifts, b.baseTokenCount, table.Value.Rows), nil
}
