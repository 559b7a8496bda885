package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sketchlab/engine/hub"
	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/textfile"
	"sketchlab/internal/score"
)

// BenchmarkOptions configures [OpenBenchmark].
type BenchmarkOptions struct {
	// Rule names the scoring rule, which also selects the prompt. If it is empty,
	// it is inferred from the file.
	Rule string
	// Limit, if > 0, keeps a fixed pseudorandom subset of that many items, or a few
	// more where a group would otherwise be split.
	Limit int
	// DropAlpha ignores the alpha channel of the questions' images, as VLMEvalKit
	// does, instead of compositing them on white.
	DropAlpha bool
}

// RestoreAlpha undoes [BenchmarkOptions.DropAlpha] for one image.
func RestoreAlpha(source picture.Source) picture.Source { return imagefile.RestoreAlpha(source) }

// FindBenchmark returns source if it is a file, or else the only benchmark file in that
// directory or Hub dataset. progress may be nil.
func FindBenchmark(ctx context.Context, source string, progress hub.Progress) (string, error) {
	if info, err := os.Stat(source); err == nil && !info.IsDir() || err != nil && filepath.IsAbs(source) {
		return source, nil // OpenBenchmark reports a missing file
	}
	found := sourceFiles{layout: layout{referencesImageFiles: true}, subsets: map[string]bool{}}
	candidates := listBenchmarkLayouts()
	for _, candidate := range candidates {
		found.layout.extensions = append(found.layout.extensions, candidate.extensions...)
	}
	if err := found.fetchFiles(ctx, source, nil, progress); err != nil {
		return "", err
	}
	paths := found.resolvePaths(found.names)
	switch {
	case len(paths) == 0:
		return "", fmt.Errorf("%s holds no %s file", source, formatExtensions(candidates))
	case len(paths) > 1:
		return "", fmt.Errorf("%s holds %d files that may be the benchmark; name one as the source, such as %s or %s", source, len(paths), paths[0], paths[1])
	}
	return paths[0], nil
}

// OpenBenchmark opens a benchmark file, whose extension selects its layout.
func OpenBenchmark(path string, options BenchmarkOptions) (Items, error) {
	if _, err := score.LookUpRule(options.Rule); options.Rule != "" && err != nil {
		return nil, err
	}
	candidates := listBenchmarkLayouts()
	index := slices.IndexFunc(candidates, func(l layout) bool { return hasExtension(path, l.extensions) })
	if index < 0 {
		return nil, fmt.Errorf("%s: a benchmark is a %s file", path, formatExtensions(candidates))
	}
	layout := candidates[index]
	entries, err := layout.readEntries(path)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s has no items", path)
	}
	if options.DropAlpha {
		for _, entry := range entries {
			for i, image := range entry.Images {
				entry.Images[i] = image.(*imagefile.Source).DropAlpha()
			}
		}
	}

	list := &itemList{rule: cmp.Or(options.Rule, layout.defaultRule)}
	isRuleExplicit := list.rule != ""
	if !isRuleExplicit {
		list.rule, list.warnings, err = benchmark.InferRule(path, entries, layout.isVLMEvalKit)
		if err != nil {
			return nil, err
		}
	}
	if err := list.addEntries(path, entries, isRuleExplicit); err != nil {
		return nil, err
	}
	list.items = limitItems(list.items, options.Limit)
	list.fingerprint = computeFingerprint(list.items)
	return list, nil
}

// addEntries converts the entries of the file at path to items under l's rule.
func (l *itemList) addEntries(path string, entries []benchmark.Entry, isRuleExplicit bool) error {
	rule, err := score.LookUpRule(l.rule)
	if err != nil {
		return err
	}
	preparer := benchmark.Preparer{RuleName: l.rule, Rule: rule, IsRuleExplicit: isRuleExplicit}
	var unanswerable []error
	lineByID := map[string]int{}
	for index, entry := range entries {
		wrapError := func(err error) error { return textfile.WrapLineError(path, entry.Line, err) }
		if firstLine, seen := lineByID[entry.ID]; seen {
			return wrapError(fmt.Errorf("item %q is already on line %d", entry.ID, firstLine))
		}
		lineByID[entry.ID] = entry.Line
		if entry.IsImageMissing {
			l.skipped = append(l.skipped, wrapError(errors.New("the row has no image")))
			continue
		}
		prompt, reference, err := preparer.PrepareEntry(entry, index)
		if err != nil {
			return wrapError(err)
		}
		if !rule.IsAnswerable(reference) {
			unanswerable = append(unanswerable, wrapError(fmt.Errorf("the answer %q names a blank option, so the item always scores 0", reference.Answers[0])))
		}
		l.items = append(l.items, Item{ID: entry.ID, Prompt: prompt, Images: entry.Images, Sketches: entry.Sketches, Reference: reference, Question: entry.Question})
	}
	l.warnings = append(l.warnings, unanswerable...)
	switch {
	case len(l.items) == 0:
		return fmt.Errorf("%s: no row has an image", path)
	case 2*len(unanswerable) > len(l.items):
		return fmt.Errorf("%w; so do %d of %d items, which suggests misnamed option columns", unanswerable[0], len(unanswerable), len(l.items))
	case rule.Paired:
		// An incomplete pair would be scored as a complete one.
		for _, group := range listGroups(l.items) {
			if len(group) != 2 {
				return textfile.WrapLineError(path, lineByID[l.items[group[0]].ID],
					fmt.Errorf("the rule %q scores pairs, but this item is in a group of %d", l.rule, len(group)))
			}
		}
	}
	return nil
}

// listGroups returns the indices of each group's items. An item without a group forms its own.
func listGroups(items []Item) (groups [][]int) {
	groupIndices := map[string]int{}
	for i, item := range items {
		name := item.Reference.Group
		if _, seen := groupIndices[name]; !seen || name == "" {
			groupIndices[name] = len(groups)
			groups = append(groups, nil)
		}
		groups[groupIndices[name]] = append(groups[groupIndices[name]], i)
	}
	return groups
}

// limitItems samples whole groups until it has limit items. A prefix of items would be
// biased, since most files are sorted by category.
func limitItems(items []Item, limit int) []Item {
	if limit <= 0 {
		return items
	}
	var indices []int
	groups := listGroups(items)
	for _, i := range Shuffle(len(groups), 0, limitEpoch) {
		if len(indices) < limit {
			indices = append(indices, groups[i]...)
		}
	}
	slices.Sort(indices)
	selected := make([]Item, len(indices))
	for i, index := range indices {
		selected[i] = items[index]
	}
	return selected
}
