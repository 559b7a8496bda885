package collate

import (
	"context"
	"fmt"

	"sketchlab/experiments/config"
	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/model"
	"sketchlab/internal/dataset"
	"sketchlab/plugins"
)

// maxPromptTokens bounds an item's tokens, as data.max_tokens does a sample's.
const maxPromptTokens = 1 << 17

// BuildItemPrompt returns the prompt of a benchmark item. The error is a [data.BadRowError]
// if the item has a bad image or is too long.
func BuildItemPrompt(ctx context.Context, m *model.Model, vision features.Source, template config.PromptTemplate, item dataset.Item) (plugins.Sequence, error) {
	images, err := vision.Get(ctx, features.NewImageList(item.ID, item.Images...))
	if err != nil {
		return nil, err
	}
	prompt, err := m.BuildPrompt(template, item.Prompt, images)
	if err != nil {
		return nil, fmt.Errorf("item %s: %w", item.ID, err)
	}
	if length := prompt.Len(); length > maxPromptTokens {
		return nil, &data.BadRowError{ID: item.ID, Cause: fmt.Errorf("its prompt has %d tokens, and the limit is %d", length, maxPromptTokens)}
	}
	return prompt, nil
}
