package synthetic

import "slices"

// planningSource is the one task that checkpoints record under a key of its own.
const planningSource = "builtin:mazeplanning"

// A Vocabulary lists the tasks whose tokens a builtin:tiny model has besides the
// base vocabulary. Its fields are keys of a checkpoint's metadata.
type Vocabulary struct {
	Planning bool     `json:"planning,omitzero"`
	Sources  []string `json:"task_tokens,omitempty"` // every other task
}

// SelectVocabulary returns the vocabulary of a new model, given the sources that it uses.
func SelectVocabulary(uses func(source string) bool) Vocabulary {
	var vocabulary Vocabulary
	for _, info := range ListTasks() {
		if info.IsBaseVocabulary || !uses(info.Source) {
			continue
		}
		if info.Source == planningSource {
			vocabulary.Planning = true
		} else {
			vocabulary.Sources = append(vocabulary.Sources, info.Source)
		}
	}
	return vocabulary
}

// ListTokens returns the base vocabulary, followed by each selected task's tokens
// that are not yet listed.
func (v Vocabulary) ListTokens() []string {
	var base, selected []string
	for _, info := range ListTasks() {
		switch {
		case info.IsBaseVocabulary:
			base = append(base, info.TinyTokens...)
		case v.Planning && info.Source == planningSource, slices.Contains(v.Sources, info.Source):
			selected = append(selected, info.TinyTokens...)
		}
	}
	tokens := base
	for _, token := range selected {
		if !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}
