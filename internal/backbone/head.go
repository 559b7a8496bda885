package backbone

import (
	"bytes"
	"slices"

	"sketchlab/engine/weights"
)

const (
	headName  = "lm_head.weight"
	tableName = "embed_tokens.weight"
)

// Where the supported checkpoint layouts store the head and the rest of the language model.
var (
	storedHeadNames        = []string{headName, "language_model." + headName}
	storedLanguagePrefixes = []string{"model.", "model.language_model.", "model.text_model.", "language_model.model."}
)

// hasDistinctHead reports whether c stores a head that differs from its embedding
// table. transformers then leaves the two untied, whatever tie_word_embeddings says.
func hasDistinctHead(c *weights.Checkpoint) (bool, error) {
	headIndex := slices.IndexFunc(storedHeadNames, c.Has)
	prefixIndex := slices.IndexFunc(storedLanguagePrefixes, func(prefix string) bool { return c.Has(prefix + tableName) })
	if headIndex < 0 || prefixIndex < 0 {
		return false, nil
	}
	head, err := c.Tensor(storedHeadNames[headIndex])
	if err != nil {
		return false, err
	}
	table, err := c.Tensor(storedLanguagePrefixes[prefixIndex] + tableName)
	if err != nil {
		return false, err
	}
	if head.Type == table.Type {
		return !bytes.Equal(head.Data, table.Data), nil
	}
	return !slices.Equal(head.Float32s(), table.Float32s()), nil
}
