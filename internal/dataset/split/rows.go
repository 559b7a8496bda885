package split

import (
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sketchlab/internal/dataset/jsonrow"
)

// Field is the column or field that names a row's split, in any case.
const Field = "split"

// A RowFilter selects rows by their split field, and counts them. It is safe for concurrent use.
type RowFilter struct {
	kinds []Kind // those to accept; nil accepts all

	mu     sync.Mutex
	counts map[string]int // by the field's value, unless that is empty
}

// NewRowFilter returns a filter that accepts the given kinds, or every row if there are none.
func NewRowFilter(kinds ...Kind) *RowFilter {
	return &RowFilter{kinds: kinds, counts: map[string]int{}}
}

func (f *RowFilter) acceptsKind(kind Kind) bool {
	return f.kinds == nil || slices.Contains(f.kinds, kind)
}

// AcceptRow counts a row whose split field is splitName, and reports whether to read it.
func (f *RowFilter) AcceptRow(splitName string) bool {
	splitName = strings.TrimSpace(splitName)
	kind, _ := classifyName(splitName)
	if splitName != "" {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.counts[splitName]++
	}
	return f.acceptsKind(kind)
}

// ListSplits returns the sorted values that have been seen, by kind.
func (f *RowFilter) ListSplits() map[Kind][]string {
	names := map[Kind][]string{}
	for _, name := range slices.Sorted(maps.Keys(f.counts)) {
		kind, _ := classifyName(name)
		names[kind] = append(names[kind], name)
	}
	return names
}

// DescribeSkipped returns one error for each split that was omitted. It fails if rows of
// a split with an unknown name were accepted together with those of a train split.
func (f *RowFilter) DescribeSkipped(source string) (skipped []error, err error) {
	names := f.ListSplits()
	if len(names[Train]) > 0 && len(names[Unknown]) > 0 && f.kinds != nil && f.acceptsKind(Train) {
		return nil, fmt.Errorf(`%s: rows with split = %q are beside those with split = %q and may be held out; remove them, or name their split "train" or "test"`,
			source, names[Unknown][0], names[Train][0])
	}
	for _, kind := range []Kind{Validation, Test} {
		for _, name := range names[kind] {
			if !f.acceptsKind(kind) {
				skipped = append(skipped, fmt.Errorf("%s: the rows of the %s split, %d in all", source, name, f.counts[name]))
			}
		}
	}
	return skipped, nil
}

// splitKey is a fast test for a JSON row that may have a split field.
var splitKey = regexp.MustCompile(`"\s*(?i:split)\s*"`)

// ReadJSONField returns the split field of a JSON row or else of its metadata, or "".
// The row's reader reports malformed JSON.
func ReadJSONField(row jsontext.Value) string {
	if !splitKey.Match(row) {
		return ""
	}
	object, _ := jsonrow.ParseObject(row)
	nested := ""
	for name, value := range object {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case Field:
			if texts, _ := jsonrow.ParseStrings(value, false); len(texts) > 0 {
				return texts[0]
			}
		case jsonrow.MetadataField:
			nested = ReadJSONField(value)
		}
	}
	return nested
}
