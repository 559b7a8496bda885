// Package chat builds a model's prompts from its Jinja chat template.
//
// The template never sees the user's text. It is rendered with placeholders,
// once for each shape of prompt, and the text is substituted for them afterwards.
// That is fast, and identifies the text in which the tokenizer must not match special tokens.
package chat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ardanlabs/jinja"

	"sketchlab/internal/tokenizer"
)

// A Template is a model's chat template. It may be used from several goroutines at once.
type Template struct {
	name            string // for messages
	compiled        *jinja.Template
	vars            map[string]any
	usesListContent map[role]bool // whether a role's content is a list of items rather than a string

	responsePrefix, endOfTurn string

	layouts sync.Map // from promptShape to layout
}

// Parse compiles a template. vars are the variables that it may read beside the
// messages, such as bos_token.
func Parse(source string, vars map[string]any) (*Template, error) {
	return parseNamed("chat template", source, vars)
}

func parseNamed(name, source string, vars map[string]any) (*Template, error) {
	// Llama 3.2 writes today's date unless given one, and results must not depend on the day.
	t := &Template{name: name, vars: map[string]any{"date_string": "26 Jul 2024"}}
	maps.Copy(t.vars, vars)
	var err error
	t.compiled, err = compileJinja(source)
	if err == nil {
		t.probeListContent()
		err = t.probeResponse()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// RenderPrompt returns a user's turn, with its images before its text, up to the start of
// the model's response. Each image is one occurrence of the template's image token.
// An empty systemText selects the template's default.
func (t *Template) RenderPrompt(systemText string, imageCount int, userText string) ([]tokenizer.Part, error) {
	return t.renderShape(promptShape{user: user.placeholderFor(userText), imageCount: imageCount}, systemText, userText)
}

// RenderPrefixedPrompt is [Template.RenderPrompt] for a template without image items.
// prefix, in which special tokens are matched, starts the user's turn.
func (t *Template) RenderPrefixedPrompt(systemText, prefix, userText string) ([]tokenizer.Part, error) {
	return t.renderShape(promptShape{user: prefix + user.placeholderFor(userText)}, systemText, userText)
}

// RenderTextFirstPrompt is [Template.RenderPrompt] with the text before the images. For a template
// without image items, imageCount is 0 and suffix, in which special tokens are matched, follows the text.
func (t *Template) RenderTextFirstPrompt(systemText, userText string, imageCount int, suffix string) ([]tokenizer.Part, error) {
	shape := promptShape{user: user.placeholderFor(userText) + suffix, imageCount: imageCount, textFirst: true}
	return t.renderShape(shape, systemText, userText)
}

// ResponsePrefix returns what the template writes between a prompt and the
// assistant's text, which a model therefore generates: a space in SmolVLM.
func (t *Template) ResponsePrefix() string { return t.responsePrefix }

// EndOfTurn returns all that the template writes after the assistant's text,
// such as "<|im_end|>\n".
func (t *Template) EndOfTurn() string { return t.endOfTurn }

// A promptShape is the input of the template for one prompt, and the cache key of its layout.
type promptShape struct {
	system, user string // with placeholders for the text
	imageCount   int
	textFirst    bool // the user's text precedes the images
}

// renderShape adds the system message to shape, and substitutes both texts into its layout.
func (t *Template) renderShape(shape promptShape, systemText, userText string) ([]tokenizer.Part, error) {
	shape.system = system.placeholderFor(systemText)
	cached, ok := t.layouts.Load(shape)
	if !ok {
		built, err := t.buildLayout(shape)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
		cached, _ = t.layouts.LoadOrStore(shape, built)
	}
	return cached.(layout).substituteText(systemText, userText), nil
}

func (t *Template) buildLayout(shape promptShape) (layout, error) {
	if shape.imageCount > 0 && !t.usesListContent[user] {
		return nil, fmt.Errorf("it does not support images, and the prompt has %d", shape.imageCount)
	}
	var messages []any
	if shape.system != "" {
		messages = append(messages, t.newMessage(system, 0, shape.system))
	}
	question := t.newMessage(user, shape.imageCount, shape.user)
	messages = append(messages, question)
	imagesFirst, err := t.render(true, messages...)
	if err != nil {
		return nil, err
	}
	for _, r := range []role{system, user} {
		if strings.Contains(shape.system+shape.user, r.sentinel()) && !strings.Contains(imagesFirst, r.sentinel()) {
			return nil, fmt.Errorf("it drops or rewrites the %s's text", r)
		}
	}
	if !shape.textFirst || shape.imageCount == 0 || !strings.Contains(shape.user, user.sentinel()) {
		return parseLayout(imagesFirst), nil
	}
	slices.Reverse(question["content"].([]any)) // the image items are all equal
	textFirst, err := t.render(true, messages...)
	if err != nil {
		return nil, err
	}
	if textFirst == imagesFirst {
		return nil, fmt.Errorf("it fixes the order of the text and the %d images, so question_first has no effect", shape.imageCount)
	}
	return parseLayout(textFirst), nil
}
