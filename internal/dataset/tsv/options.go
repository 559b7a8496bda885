package tsv

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/jsonrow"
	"sketchlab/internal/score"
)

const (
	// realWorldColumn holds MME-RealWorld's options, with their labels.
	realWorldColumn = "multi_choice_options"
	// maxGapIndex is the last option, F, whose column may be absent before a later
	// one. So columns such as h, w, x and y are not options.
	maxGapIndex = 5
)

// These match the normalized column names of fileSchema.columns.
var (
	singleOptionColumn = regexp.MustCompile(`^(?:(?:option|choice|opt|op)_*\(?([a-z]|\d\d?)|(?:answer_|\()?([a-z]))[).:]?$`)
	optionListColumn   = regexp.MustCompile(`^(?:answer_)?(?:options|choices|candidates)$`)
	optionLikeColumn   = regexp.MustCompile(`^(?:answer_|mc_|mcq_)?(?:option|choice|candidate|distractor)`)

	// seriesStart matches the a of alt_a and a_text, and the 1 of answer1.
	seriesStart = regexp.MustCompile(`^a_|_a$|1$`)
)

// findOptionColumns sets optionColumns, listColumn and seriesColumn from the header.
func (f *fileSchema) findOptionColumns() error {
	names := slices.Sorted(maps.Keys(f.columns))
	byLabel := map[string]string{}
	for _, name := range names {
		if optionListColumn.MatchString(name) {
			f.listColumn = name
		} else if m := singleOptionColumn.FindStringSubmatch(name); m != nil {
			label := m[1] + m[2]
			if len(name) == 1 || byLabel[label] == "" {
				byLabel[label] = name
			}
		}
	}
	firstNumber := 1
	if byLabel["0"] != "" {
		firstNumber = 0
	}
	for i := range benchmark.MaxOptions {
		name := cmp.Or(byLabel[string(rune('a'+i))], byLabel[strconv.Itoa(firstNumber+i)])
		if name == "" && i > maxGapIndex {
			break
		}
		f.optionColumns = append(f.optionColumns, name)
	}
	if f.optionColumns[0] == "" && slices.Contains(f.optionColumns[1:3], "") {
		f.optionColumns = nil // columns such as r, g and b are metadata
	}
	f.optionColumns = trimAbsentOptions(f.optionColumns)
	if len(f.optionColumns) > 0 || f.listColumn != "" || f.hasColumn(realWorldColumn) {
		return nil
	}
	for _, name := range names {
		if optionLikeColumn.MatchString(name) {
			return newUnreadOptionsError(name)
		}
		next := seriesStart.ReplaceAllStringFunc(name, strings.NewReplacer("a", "b", "1", "2").Replace)
		if next != name && f.hasColumn(next) {
			f.seriesColumn = name
		}
	}
	return nil
}

func newUnreadOptionsError(column string) error {
	return fmt.Errorf(`the column %q would not reach the prompt; name option columns A, B and so on, or "options" for a list; rename it if it holds no options`, column)
}

func trimAbsentOptions(options []string) []string {
	for len(options) > 0 && options[len(options)-1] == "" {
		options = options[:len(options)-1]
	}
	return options
}

// readOptions takes a row's options from its option columns or, if those are
// blank, from its list.
func (r rawRow) readOptions(entry *benchmark.Entry) error {
	if r.getCell(r.schema.seriesColumn) != "" && (slices.Equal(entry.Reference.Answers, []string{"A"}) || slices.Equal(entry.Reference.Answers, []string{"B"})) {
		return newUnreadOptionsError(r.schema.seriesColumn)
	}
	for _, name := range r.schema.optionColumns {
		entry.Reference.Options = append(entry.Reference.Options, r.cloneCell(name))
	}
	entry.OptionColumnCount = len(entry.Reference.Options)
	entry.Reference.Options = trimAbsentOptions(entry.Reference.Options)

	if cell := r.cloneCell(realWorldColumn); cell != "" {
		return readRealWorldOptions(entry, cell)
	}
	cell := r.cloneTrimmedCell(r.schema.listColumn)
	if cell == "" || len(entry.Reference.Options) > 0 {
		return nil
	}
	options, err := parseOptionList(cell)
	if err != nil {
		return fmt.Errorf("%s: %w", r.schema.listColumn, err)
	}
	entry.Reference.Options = removeLabels(options)
	return nil
}

// readRealWorldOptions reads the Python list of MME-RealWorld-Lite, or the full
// benchmark's text: a heading, then one option a line.
func readRealWorldOptions(entry *benchmark.Entry, cell string) error {
	if options, ok := parsePythonList(strings.TrimSpace(cell)); ok {
		if len(options) > 0 {
			entry.OptionText = benchmark.FormatRealWorldOptions(options)
			entry.Reference.Options = nil
		}
		for i, option := range options {
			text := strings.TrimPrefix(option, "("+score.FormatOptionLetter(i)+")")
			entry.Reference.Options = append(entry.Reference.Options, strings.TrimSpace(text))
		}
		return nil
	}
	if len(entry.Reference.Options) == 0 || !strings.Contains(cell, "\n") {
		return errors.New("multi-choice options is neither a Python list of strings nor one option a line beside the columns A to E")
	}
	entry.OptionText = cell
	return nil
}

// parseOptionList reads a JSON array or a Python list of strings.
func parseOptionList(cell string) ([]string, error) {
	if value := jsontext.Value(cell); value.Kind() == '[' && value.IsValid() {
		return jsonrow.ParseStrings(value, true)
	}
	options, ok := parsePythonList(cell)
	if !ok {
		return nil, fmt.Errorf("expected a list such as ['left', 'right'], not %.60q", cell)
	}
	return options, nil
}

// removeLabels removes the options' labels, if each starts with its own.
func removeLabels(options []string) []string {
	var texts []string
	for i, option := range options {
		letter, text := benchmark.CutOptionLabel(option)
		if letter != score.FormatOptionLetter(i) || text == "" {
			return options
		}
		texts = append(texts, text)
	}
	return texts
}
