package data

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sketchlab/experiments/config"
	"sketchlab/internal/dataset"
)

// CheckExclude returns an error if a string in data.exclude matches no subset of any source
// that it applies to in a row's stages.
func CheckExclude(ctx context.Context, stages []config.Stage) error {
	subsets := map[string][]string{} // by pattern
	var patterns []string
	for _, s := range stages {
		if len(s.Data.Exclude) == 0 {
			continue
		}
		names, err := listSubsets(ctx, s.Settings)
		if err != nil {
			return err
		}
		for _, pattern := range s.Data.Exclude {
			patterns = append(patterns, pattern)
			subsets[pattern] = append(subsets[pattern], names...)
		}
	}
	for _, pattern := range patterns {
		names := slices.Compact(slices.Sorted(slices.Values(subsets[pattern])))
		if len(names) == 0 {
			return fmt.Errorf("data.exclude: %q matches nothing, as the data has no subsets; set data.exclude = []", pattern)
		}
		if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, pattern) }) {
			return fmt.Errorf("data.exclude: %q is part of no subset's name, in the same case; the subsets are %q", pattern, names)
		}
	}
	return nil
}

// listSubsets returns the subsets of a stage's training and validation sources.
func listSubsets(ctx context.Context, s config.Settings) (subsets []string, err error) {
	for _, source := range append(s.Data.ListSources(), s.Validation.Source) {
		if source == "" || IsGenerated(source) {
			continue
		}
		names, err := dataset.ListSubsets(ctx, source, getDatasetOptions(s.Data))
		if err != nil {
			return nil, err
		}
		subsets = append(subsets, names...)
	}
	return subsets, nil
}
