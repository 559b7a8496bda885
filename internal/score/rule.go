package score

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sketchlab/engine/picture"
	"sketchlab/internal/score/extract"
)

// A Rule defines how a benchmark is prompted and scored. Its first three functions are required.
type Rule struct {
	// Validate returns an error if the rule cannot score an item with this reference.
	Validate func(Reference) error
	// ScoreResponse returns the extracted answer, or "", and its score in [0, 1].
	ScoreResponse func(extract.Extractor, Response) (answer string, score float64)
	// ComputeMetrics aggregates the item scores, with the primary metric first.
	ComputeMetrics func(Items) []Metric
	// ScoreDrawing scores the generated images of a response that has a [Drawing]. Its result
	// is stored as JSON.
	ScoreDrawing func(Drawing) (any, error)

	// Prompt selects the template for the rows of a benchmark file.
	Prompt PromptStyle
	// AssignGroup derives the reference's Group from its row in a benchmark file.
	AssignGroup func(*Reference, Row) error
	// Paired requires every group to have exactly two items.
	Paired bool
	// LiteralAnswers keeps answers as text even if the item has options.
	LiteralAnswers bool
}

// A PromptStyle identifies one of VLMEvalKit's prompt templates.
type PromptStyle int

// The prompt styles. PlainPrompt and ChoicePrompt both list an item's options, if it has any.
const (
	PlainPrompt       PromptStyle = iota // the question alone
	ChoicePrompt                         // the question after "Question: "
	ShortAnswerPrompt                    // asks for a word or phrase, and allows no options
	RealWorldPrompt                      // MME-RealWorld's
)

// A Row holds the fields of a benchmark row from which a rule may derive a group.
type Row struct {
	Index                   int // among the file's rows, from 0
	ID, Question, ImagePath string
	ImageKeys               []picture.Key
}

// hashImages returns a group name for the row's images together with text.
func (r Row) hashImages(text string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %s", r.ImageKeys, text))
	return fmt.Sprintf("%x", sum[:8])
}

// groupByImages groups the questions on the same images, unless the file names a group.
func groupByImages(reference *Reference, row Row) error {
	if reference.Group == "" && len(row.ImageKeys) > 0 {
		reference.Group = row.hashImages("")
	}
	return nil
}

// rules is the registry. A rule of another package is added by [RegisterRule].
var rules = map[string]Rule{
	ANLS:        anlsRule,
	Choice:      choiceRule,
	Circular:    circularRule,
	Exact:       exactRule,
	Hallusion:   hallusionRule,
	HRBench:     hrBenchRule,
	MME:         mmeRule,
	MMVP:        mmvpRule,
	OCRBench:    ocrBenchRule,
	POPE:        popeRule,
	RealWorld:   realWorldRule,
	Relaxed:     relaxedRule,
	ShortAnswer: shortAnswerRule,
	VQA:         vqaRule,
	YesNo:       yesNoRule,
}

// RegisterRule adds a scoring rule. Call it from an init function. It panics if name is taken.
func RegisterRule(name string, rule Rule) {
	if _, exists := rules[name]; exists {
		panic(fmt.Sprintf("score: the rule %q is registered twice", name))
	}
	rules[name] = rule
}

// ListRules returns the sorted names of the scoring rules.
func ListRules() []string { return slices.Sorted(maps.Keys(rules)) }

// LookUpRule returns the rule that is registered as name.
func LookUpRule(name string) (Rule, error) { return lookUpName("scoring rule", name, rules) }

func lookUpName[T any](kind, name string, registry map[string]T) (T, error) {
	value, ok := registry[name]
	if !ok {
		names := strings.Join(slices.Sorted(maps.Keys(registry)), ", ")
		return value, fmt.Errorf("unknown %s %q; choose from %s", kind, name, names)
	}
	return value, nil
}

// IsAnswerable reports whether any response can score on reference. None can if every
// answer names a blank option.
func (r Rule) IsAnswerable(reference Reference) bool {
	return r.LiteralAnswers || len(reference.Options) == 0 ||
		slices.ContainsFunc(reference.Answers, func(letter string) bool { return extract.HasOption(reference.Options, letter) })
}

// ToIndicator returns 1 if condition is true, and 0 otherwise.
func ToIndicator(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
