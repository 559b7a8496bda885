package backbone

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sketchlab/internal/tokenizer"
	"sketchlab/plugins"
)

// BuildPrompt returns a user's turn in the chat template, up to the start of the
// response. The images come first, as a [Tower] encoded them. An empty system
// selects the template's default. It is safe for concurrent use.
func (b *Backbone) BuildPrompt(system, text string, images []plugins.Features) (plugins.Sequence, error) {
	parts, err := b.renderPrompt(system, text, len(images))
	if err != nil {
		return nil, err
	}
	return b.tokenizePrompt(parts, images)
}

// BuildTextFirstPrompt is [Backbone.BuildPrompt] with the text before the images.
func (b *Backbone) BuildTextFirstPrompt(system, text string, images []plugins.Features) (plugins.Sequence, error) {
	if len(images) == 0 || b.vision.Encoder == nil {
		return b.BuildPrompt(system, text, images)
	}
	imageCount, suffix := len(images), ""
	if b.config.needsTower() { // so its template has no image items
		imageCount, suffix = 0, strings.Repeat(b.templateToken(), len(images))
	}
	parts, err := b.template.RenderTextFirstPrompt(system, text, imageCount, suffix)
	if err != nil {
		return nil, err
	}
	return b.tokenizePrompt(parts, images)
}

func (b *Backbone) templateToken() string {
	return cmp.Or(b.visionInfo.TemplateToken, b.visionInfo.ImageToken)
}

func (b *Backbone) renderPrompt(system, text string, imageCount int) ([]tokenizer.Part, error) {
	switch {
	case imageCount > 0 && b.vision.Encoder == nil:
		return nil, b.errNoTower()
	case b.config.needsTower(): // so its template has no image items
		return b.template.RenderPrefixedPrompt(system, strings.Repeat(b.templateToken(), imageCount), text)
	}
	return b.template.RenderPrompt(system, imageCount, text)
}

// tokenizePrompt tokenizes a rendered prompt and replaces its image tokens by the images.
func (b *Backbone) tokenizePrompt(parts []tokenizer.Part, images []plugins.Features) (plugins.Sequence, error) {
	// The template writes one token for an image, which needs one for each view.
	var views []plugins.Features
	var expansions []string
	for _, image := range images {
		if shapeOnly := image.Tokens.Cols == 0; !shapeOnly && image.Tokens.Cols != b.Connector.InputSize() {
			return nil, fmt.Errorf("image features have %d columns, but the connector takes %d", image.Tokens.Cols, b.Connector.InputSize())
		}
		expansion, imageViews := b.visionInfo.ImageToken, []plugins.Features{image}
		if expander, ok := b.vision.Encoder.(ImageExpander); ok {
			expansion, imageViews = expander.ExpandImage(image)
		}
		expansions = append(expansions, expansion)
		views = append(views, imageViews...)
	}
	ids := b.Tokenizer.Encode(replaceTokens(parts, b.templateToken(), expansions)...)

	sequence := make(plugins.Sequence, 0, 2*len(views)+1)
	for _, view := range views {
		index := slices.Index(ids, b.imageTokenID)
		if index < 0 {
			return nil, fmt.Errorf("%s: the chat template does not write %s for every image", b.config.dir.Dir, b.templateToken())
		}
		if index > 0 {
			sequence = append(sequence, &plugins.Text{IDs: ids[:index:index]})
		}
		sequence = append(sequence, &plugins.Picture{Features: view.Tokens, Grid: view.Grid, Placeholder: b.imageTokenID})
		ids = ids[index+1:]
	}
	if len(ids) > 0 {
		sequence = append(sequence, &plugins.Text{IDs: ids})
	}
	return sequence, nil
}

// replaceTokens replaces the template's occurrences of token by replacements, in order.
func replaceTokens(parts []tokenizer.Part, token string, replacements []string) []tokenizer.Part {
	var replaced []tokenizer.Part
	for _, part := range parts {
		for !part.Plain && len(replacements) > 0 {
			before, after, found := strings.Cut(part.Text, token)
			if !found {
				break
			}
			replaced = append(replaced, tokenizer.Part{Text: before + replacements[0]})
			part.Text = after
			replacements = replacements[1:]
		}
		replaced = append(replaced, part)
	}
	return replaced
}
