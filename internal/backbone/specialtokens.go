package backbone

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
	"sketchlab/plugins"
)

// AddSpecialTokens makes each token special and returns their IDs. New ones take
// unused rows of the embedding table, which is resized only if it has too few.
// [plugins.PictureStart], PictureToken and PictureEnd stand for the backbone's own tokens.
// Call it before training or decoding starts.
func (b *Backbone) AddSpecialTokens(tokens []string) ([]int32, error) {
	ids := make([]int32, len(tokens))
	for i, token := range tokens {
		token, err := b.resolveToken(token)
		if err != nil {
			return nil, err
		}
		ids[i] = b.addSpecialToken(token)
	}
	if len(ids) == 0 {
		return ids, nil
	}
	m := b.Language
	rowCount := int(slices.Max(ids)) + 1
	if rowCount > m.Config.VocabSize {
		m.Config.VocabSize = rowCount
		random := rand.New(rand.NewPCG(b.seed, uint64(m.Embeddings.Value.Rows)))
		b.resizeTable(m.Embeddings, rowCount, random)
		if m.Head != m.Embeddings {
			b.resizeTable(m.Head, rowCount, random)
		}
	}
	return ids, b.addRowAdapters(rowCount)
}

// resolveToken replaces a symbolic image token by the backbone's.
func (b *Backbone) resolveToken(token string) (string, error) {
	if token == "" {
		return "", errors.New("a special token cannot be empty")
	}
	info := b.visionInfo
	imageTokens := map[string]string{plugins.PictureStart: info.ImageStart, plugins.PictureToken: info.ImageToken, plugins.PictureEnd: info.ImageEnd}
	if resolved, ok := imageTokens[token]; ok {
		return resolved, b.checkImageGeneration()
	}
	return token, nil
}

// addSpecialToken returns a token's ID. One in config.json takes precedence, since the
// tokenizer may have been saved without the token.
func (b *Backbone) addSpecialToken(token string) int32 {
	id, inConfig := b.config.skila.tokenIDs[token]
	if !inConfig {
		return b.Tokenizer.AddSpecial(token)
	}
	if _, known := b.Tokenizer.ID(token); known || int(id) == b.Tokenizer.Len() {
		b.Tokenizer.AddSpecial(token)
	}
	return id
}

// resizeTable extends a table to rowCount rows, in its stored type. New elements are
// sampled with their column's mean and standard deviation. Under LoRA they are the
// mean itself: those rows are not saved, and must not depend on the sequence of resizes.
func (b *Backbone) resizeTable(table *nn.Param, rowCount int, random *rand.Rand) {
	old := table.Value
	baseRows := b.config.language.VocabSize
	data := make([]byte, 0, rowCount*old.Cols*old.Type.Size())
	row := make([]float32, old.Cols)
	sums, squares := make([]float64, old.Cols), make([]float64, old.Cols)
	for i := range rowCount {
		if i < old.Rows {
			b.backend.Read(row, old.Slice(i, i+1))
		}
		for j, x := range row {
			if i < baseRows {
				sums[j] += float64(x)
				squares[j] += float64(x) * float64(x)
			} else if i >= old.Rows {
				mean := sums[j] / float64(baseRows)
				variance := max(0, squares[j]/float64(baseRows)-mean*mean)
				if b.config.lora.Rank == 0 {
					mean += math.Sqrt(variance) * random.NormFloat64()
				}
				row[j] = float32(mean)
			}
		}
		data = append(data, weights.Downcast(old.Type, nil, row).Data...)
	}
	untrained := !b.isModified(table) || b.resized[table] == old
	table.Shape = []int{rowCount, old.Cols}
	table.Value = b.backend.Wrap(old.Type, rowCount, old.Cols, data)
	if untrained {
		b.resized[table] = table.Value
	}
}
