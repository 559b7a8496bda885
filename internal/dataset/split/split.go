// Package split detects held-out splits from file names, dataset cards and the rows' split
// field, so that they are not trained on.
package split

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sketchlab/engine/hub"
)

// A Kind classifies the split of a file or row. If a name has keywords of several
// kinds, the greatest applies.
type Kind int

// The kinds of split.
const (
	Unknown Kind = iota
	Train
	Validation
	Test
)

// splitKeywords include the split keywords of Hugging Face's datasets.
var splitKeywords = map[Kind]*regexp.Regexp{
	Train:      regexp.MustCompile(`^train(ing)?(set|data)?$`),
	Validation: regexp.MustCompile(`^(mini)?(val|valid|validation|dev)(mini|set|data)?$`),
	Test:       regexp.MustCompile(`^(mini|dev)?(test|testing|eval|evaluation|holdout|heldout)(s|mini|dev|set|data)?$`),
}

var (
	// nameWord also separates camelCase, and keeps "held-out" in one word.
	nameWord = regexp.MustCompile(`(?i:h[eo]ld[-_ ]?out)|\p{Lu}?\p{Ll}+|\p{L}+`)
	// shardName is how the Hub names the files of a split, whatever the split is called.
	shardName = regexp.MustCompile(`^(.+)-\d{5}-of-\d{5}`)

	wordSeparators = strings.NewReplacer("-", "", "_", "", " ", "")
)

// classifyName returns the kind of split that name denotes, and the keyword that matched.
func classifyName(name string) (kind Kind, keyword string) {
	for _, word := range nameWord.FindAllString(name, -1) {
		normalized := strings.ToLower(wordSeparators.Replace(word))
		for candidate, pattern := range splitKeywords {
			if candidate > kind && pattern.MatchString(normalized) {
				kind, keyword = candidate, word
			}
		}
	}
	return kind, keyword
}

// A dataFile is a data file, by its slash-separated path in its source.
type dataFile struct {
	name      string
	kind      Kind
	splitName string
	parent    string // the directory that contains the path element that names the split
}

// classifyFile reads a file's split from its path. The innermost element with a split
// keyword decides, so "Eye test/train.jsonl" is training data, but a directory named by a
// held-out keyword alone holds out all its contents.
func classifyFile(name string) dataFile {
	file := dataFile{name: name}
	elements := strings.Split(strings.TrimSuffix(name, path.Ext(name)), "/")
	for i, element := range elements {
		kind, keyword := classifyName(element)
		if kind == Unknown {
			continue
		}
		file = dataFile{name: name, kind: kind, splitName: keyword, parent: path.Join(elements[:i]...)}
		if kind > Train && keyword == element {
			break
		}
	}
	return file
}

// classifyFiles classifies names by path, and then by source's dataset card if a path names no split.
func classifyFiles(ctx context.Context, source string, names []string, progress hub.Progress) ([]dataFile, error) {
	files := make([]dataFile, len(names))
	for i, name := range names {
		files[i] = classifyFile(name)
	}
	if !slices.ContainsFunc(files, func(file dataFile) bool { return file.kind == Unknown }) {
		return files, nil
	}
	splits, err := readCardSplits(ctx, source, progress)
	for i := range files {
		files[i].applyCard(splits)
	}
	return files, err
}

// SelectFiles returns the names of source's train split, or of its validation split if forValidation
// is set, and the reason for each omitted training file. names are slash-separated paths in source.
func SelectFiles(ctx context.Context, source string, names []string, forValidation bool, progress hub.Progress) (selected []string, skipped []error, err error) {
	files, err := classifyFiles(ctx, source, names, progress)
	if err != nil {
		return nil, nil, err
	}
	present := map[Kind]bool{}
	for _, file := range files {
		present[file.kind] = true
	}
	for _, file := range files {
		if file.kind == Unknown && present[Train] {
			if shard := shardName.FindStringSubmatch(path.Base(file.name)); shard != nil {
				file.kind, file.splitName = Test, shard[1]
			}
		}
		isSelected := file.kind <= Train
		switch {
		case forValidation && present[Validation]:
			isSelected = file.kind == Validation
		case forValidation && !present[Train] && !present[Unknown]:
			isSelected = true
		case file.kind == Unknown:
			if err := rejectAmbiguousFile(source, file, files); err != nil {
				return nil, nil, err
			}
		}
		switch {
		case isSelected:
			selected = append(selected, file.name)
		case !forValidation:
			skipped = append(skipped, fmt.Errorf("%s: it is of the %s split", path.Join(source, file.name), file.splitName))
		}
	}
	if len(selected) == 0 {
		return nil, nil, fmt.Errorf("%s has only held-out splits, such as %s; to train on such a file, give the file itself as the source", source, files[0].name)
	}
	return selected, skipped, nil
}

// rejectAmbiguousFile returns an error if a file that names no split is in or below a
// directory that has a train split, because it may be a held-out split with an unusual name.
func rejectAmbiguousFile(source string, file dataFile, files []dataFile) error {
	for _, other := range files {
		if other.kind == Train && (other.parent == "" || strings.HasPrefix(file.name, other.parent+"/")) {
			return fmt.Errorf(`%s: %s is beside the train split %s and may be a held-out split; `+
				`exclude it, give the train split itself as the source, or put "train" in its name`, source, file.name, other.name)
		}
	}
	return nil
}
