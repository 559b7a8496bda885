package split

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sketchlab/engine/hub"
)

// cardName is the dataset card, whose YAML front matter may assign files of any name to splits.
const cardName = "README.md"

var frontMatter = regexp.MustCompile(`(?s)^\x{FEFF}?\s*---\r?\n(.*?)\n---`)

// A cardSplit is one pattern of a split's data_files.
type cardSplit struct {
	name    string
	pattern *regexp.Regexp
}

// readCardSplits returns the splits that a source's dataset card lists, if it has a card.
func readCardSplits(ctx context.Context, source string, progress hub.Progress) ([]cardSplit, error) {
	var isListed, hasCard bool
	root, err := hub.Dataset(ctx, source, func(file string) bool {
		isListed = true
		hasCard = hasCard || file == cardName
		return file == cardName
	}, progress)
	if isListed && !hasCard {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	cardPath := filepath.Join(root, cardName)
	text, err := os.ReadFile(cardPath)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	splits, err := parseCardSplits(text)
	if err != nil {
		return nil, fmt.Errorf("%s: reading the splits in its front matter: %w", cardPath, err)
	}
	return splits, nil
}

func parseCardSplits(text []byte) (splits []cardSplit, err error) {
	match := frontMatter.FindSubmatch(text)
	if match == nil {
		return nil, nil
	}
	var card struct {
		Configs []struct {
			DataDir   string `yaml:"data_dir"`
			DataFiles any    `yaml:"data_files"`
		}
	}
	if err := yaml.Unmarshal(match[1], &card); err != nil {
		return nil, err
	}
	for _, config := range card.Configs {
		for _, entry := range toList(config.DataFiles) {
			fields, _ := entry.(map[string]any) // a bare pattern names no split
			for _, glob := range toList(fields["path"]) {
				pattern, err := compileGlob(path.Join(config.DataDir, fmt.Sprint(glob)))
				if err != nil {
					return nil, err
				}
				splits = append(splits, cardSplit{name: fmt.Sprint(fields["split"]), pattern: pattern})
			}
		}
	}
	return splits, nil
}

func toList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

// globOperators translate a quoted glob into a regular expression.
var globOperators = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\[!`, `[^`, `\[`, `[`, `\]`, `]`)

func compileGlob(glob string) (*regexp.Regexp, error) {
	return regexp.Compile("^" + globOperators.Replace(regexp.QuoteMeta(glob)) + "$")
}

// applyCard gives a file the split that the card lists it under, unless its name or another
// entry holds it out. If there is a train split, a split with any other name is held out.
func (f *dataFile) applyCard(splits []cardSplit) {
	hasTrain := slices.ContainsFunc(splits, func(split cardSplit) bool {
		kind, _ := classifyName(split.name)
		return kind == Train
	})
	for _, split := range splits {
		kind, _ := classifyName(split.name)
		if kind == Unknown && hasTrain && f.kind == Unknown {
			kind = Test
		}
		if kind > f.kind && split.pattern.MatchString(f.name) {
			*f = dataFile{name: f.name, kind: kind, splitName: split.name, parent: strings.TrimSuffix(path.Dir(f.name), ".")}
		}
	}
}
