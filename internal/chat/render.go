package chat

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A role is the author of a message.
type role string

const (
	system    role = "system"
	user      role = "user"
	assistant role = "assistant"
)

// leadingTag matches the opening of a tag that starts the source.
var leadingTag = regexp.MustCompile(`^\{([%{#])-?`)

// compileJinja reads source as Python's Jinja does.
func compileJinja(source string) (*jinja.Template, error) {
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	// The library strips the first text as if it began a line, even after a tag. A space
	// before a leading tag, which that tag trims away, becomes the first text.
	return jinja.Compile(leadingTag.ReplaceAllString(source, " {$1-"))
}

// newMessage returns a message in the form that the template takes for that role.
func (t *Template) newMessage(r role, imageCount int, text string) map[string]any {
	if !t.usesListContent[r] {
		return map[string]any{"role": string(r), "content": text}
	}
	var items []any
	for range imageCount {
		items = append(items, map[string]any{"type": "image"})
	}
	return map[string]any{"role": string(r), "content": append(items, map[string]any{"type": "text", "text": text})}
}

func (t *Template) render(generationPrompt bool, messages ...any) (text string, err error) {
	// A template is untrusted code, and may trigger a panic in the interpreter.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("rendering failed: %v", cause)
		}
	}()
	vars := maps.Clone(t.vars)
	vars["messages"] = messages
	vars["add_generation_prompt"] = generationPrompt
	return t.compiled.Render(vars)
}

// probeListContent finds the roles whose content the template reads as a list of
// items. Given a list, a template for text alone fails, drops it or prints it whole.
func (t *Template) probeListContent() {
	const unread = "\uE002"
	t.usesListContent = map[role]bool{}
	for _, r := range []role{user, system, assistant} {
		item := map[string]any{"type": "text", "text": r.sentinel(), "unread": unread}
		probe := map[string]any{"role": string(r), "content": []any{item}}
		question := t.newMessage(user, 0, "?")
		messages := map[role][]any{user: {probe}, system: {probe, question}, assistant: {question, probe}}[r]
		text, err := t.render(false, messages...)
		t.usesListContent[r] = err == nil && strings.Contains(text, r.sentinel()) && !strings.Contains(text, unread)
	}
}

// probeResponse finds the text that the template writes around the assistant's text.
func (t *Template) probeResponse() error {
	question := t.newMessage(user, 0, "?")
	prompt, err := t.render(true, question)
	if err != nil {
		return err
	}
	conversation, err := t.render(false, question, t.newMessage(assistant, 0, assistant.sentinel()))
	if err != nil {
		return err
	}
	before, after, ok := strings.Cut(conversation, assistant.sentinel())
	if !ok {
		return errors.New("it drops or rewrites the assistant's text")
	}
	if prefix, ok := strings.CutPrefix(before, prompt); ok {
		t.responsePrefix = prefix
	}
	t.endOfTurn = after
	return nil
}
