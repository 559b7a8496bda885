// Package benchmark converts the rows of a benchmark file, in any layout, to prompts and
// references, and infers the file's scoring rule.
package benchmark

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/score"
)

// MaxOptions is the number of option letters.
const MaxOptions = 26

// An Entry is a parsed row of a benchmark, before its scoring rule is known.
type Entry struct {
	Line               int
	ID, Question, Hint string
	Reference          score.Reference
	Images, Sketches   []picture.Source

	HasNumberList bool // the answer is a JSON array without any string

	// Only a TSV file sets these.
	HasAnswerList     bool   // the answer is a Python list
	OptionColumnCount int    // including columns whose cell is blank
	OptionText        string // MME-RealWorld's options, as in its prompt
	ImagePath         string
	IsImageMissing    bool // the file has an image column, and the row's cell is blank
}

// A Preparer applies a scoring rule to entries.
type Preparer struct {
	RuleName       string
	Rule           score.Rule
	IsRuleExplicit bool // the rule was not inferred
}

// PrepareEntry validates the entry at index in its file, and returns its prompt and final reference.
func (p Preparer) PrepareEntry(entry Entry, index int) (prompt string, reference score.Reference, err error) {
	if err := p.resolveAnswers(entry); err != nil {
		return "", reference, err
	}
	reference = entry.Reference
	if p.Rule.AssignGroup != nil {
		row := score.Row{Index: index, ID: entry.ID, Question: entry.Question, ImagePath: entry.ImagePath, ImageKeys: imagefile.ListKeys(entry.Images)}
		err = p.Rule.AssignGroup(&reference, row)
	}
	return entry.buildPrompt(p.Rule.Prompt), reference, err
}

// resolveAnswers validates entry, and replaces its answers in place by option letters if the rule expects those.
func (p Preparer) resolveAnswers(entry Entry) error {
	optionCount := len(entry.Reference.Options)
	switch {
	case strings.TrimSpace(entry.Question) == "":
		return errors.New("the question is empty")
	case optionCount > MaxOptions:
		return fmt.Errorf("there are %d options, and only %d letters", optionCount, MaxOptions)
	case optionCount > 0 && p.Rule.Prompt == score.ShortAnswerPrompt:
		return fmt.Errorf("the prompt of the rule %q has no options, but the item has %d", p.RuleName, optionCount)
	case optionCount > 0 && !p.Rule.LiteralAnswers:
		if err := entry.resolveOptionLetters(); err != nil {
			return err
		}
	}
	if err := p.Rule.Validate(entry.Reference); err != nil {
		return fmt.Errorf("%w (scoring rule %q)", err, p.RuleName)
	}
	return entry.checkAlternatives(p.RuleName, p.IsRuleExplicit)
}

const (
	realWorldInstruction = "Select the best answer to the above multiple-choice question based on the image. " +
		"Respond with only the letter (A, B, C, D, or E) of the correct option. \nThe best answer is:"
	realWorldChineseInstruction = "根据图像选择上述多项选择题的最佳答案。只需回答正确选项的字母（A, B, C, D 或 E）。\n最佳答案为："
)

// FormatRealWorldOptions returns the [Entry.OptionText] of options that start with their labels.
func FormatRealWorldOptions(labeled []string) string {
	return "The choices are listed below:\n" + strings.Join(labeled, "\n")
}

// buildPrompt reproduces VLMEvalKit's prompt byte for byte.
func (e Entry) buildPrompt(style score.PromptStyle) string {
	formatOptions := func(format string) (lines []string) {
		for i, option := range e.Reference.Options {
			if option != "" {
				lines = append(lines, fmt.Sprintf(format, score.FormatOptionLetter(i), option))
			}
		}
		return lines
	}
	hint := ""
	if e.Hint != "" {
		hint = "Hint: " + e.Hint + "\n"
	}
	switch {
	case style == score.RealWorldPrompt:
		optionText := cmp.Or(e.OptionText, FormatRealWorldOptions(formatOptions("(%s) %s")))
		instruction := realWorldInstruction
		if strings.HasPrefix(optionText, "选项如下所示") {
			instruction = realWorldChineseInstruction
		}
		return hint + e.Question + " " + optionText + "\n" + instruction
	case style == score.ShortAnswerPrompt:
		return hint + e.Question + "\nAnswer the question using a single word or phrase."
	case e.hasOptions():
		return hint + "Question: " + e.Question + "\nOptions:\n" + strings.Join(formatOptions("%s. %s"), "\n") +
			"\nPlease select the correct answer from the options above. \n"
	case style == score.ChoicePrompt:
		return hint + "Question: " + e.Question + "\n"
	}
	return hint + e.Question
}
