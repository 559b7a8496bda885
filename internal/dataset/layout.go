package dataset

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/dataset/benchmark"
	"sketchlab/internal/dataset/jsonrow"
	"sketchlab/internal/dataset/tsv"
)

// A layout is a file format together with the meaning of its fields.
type layout struct {
	extensions []string // in lower case; messages list only the first
	// referencesImageFiles requests that image files are fetched from the Hub too.
	referencesImageFiles bool
	// loadSamples is nil if the layout holds no training data. The returned samples own
	// the loader's spill file, even with an error.
	loadSamples func(paths []string, loader sampleLoader) (samples Samples, skipped []error, err error)
	// readEntries is nil if the layout holds no benchmark.
	readEntries func(path string) ([]benchmark.Entry, error)
	defaultRule string // "" infers the scoring rule from the file
	// isVLMEvalKit applies VLMEvalKit's file names and columns to that inference.
	isVLMEvalKit bool
}

// layouts is the registry, in the order in which a directory is searched. A layout of
// another package is added by [RegisterJSONLayout].
var layouts = []layout{
	{extensions: []string{".parquet"}, loadSamples: loadZebra},
	{extensions: []string{".tsv"}, readEntries: tsv.ReadEntries, isVLMEvalKit: true},
	jsonlLayout.toLayout(),
}

// A JSONLayout is a layout of training sets and benchmarks whose rows are JSON objects.
// Its parse functions are called concurrently, and must open images with [jsonrow.Fields.OpenImages].
type JSONLayout struct {
	Extensions  []string // in lower case, with the dot
	DefaultRule string   // "" infers the scoring rule from the file
	Format      jsonrow.Format
	ParseSample func(path string, row []byte) (Sample, error)
	ParseEntry  func(path string, row []byte) (benchmark.Entry, error)
}

// RegisterJSONLayout adds a layout after the existing ones. Call it from an init function.
// It panics if one of its extensions is taken.
func RegisterJSONLayout(added JSONLayout) {
	for _, extension := range added.Extensions {
		if slices.ContainsFunc(layouts, func(l layout) bool { return slices.Contains(l.extensions, extension) }) {
			panic(fmt.Sprintf("dataset: the extension %q is registered twice", extension))
		}
	}
	layouts = append(layouts, added.toLayout())
}

func (l JSONLayout) toLayout() layout {
	return layout{extensions: l.Extensions, referencesImageFiles: true, loadSamples: l.loadSamples, readEntries: l.readEntries, defaultRule: l.DefaultRule}
}

func (l JSONLayout) readEntries(path string) (entries []benchmark.Entry, err error) {
	err = l.Format.ReadFiles([]string{path}, func(_ string, number int, row []byte) (commit func() error) {
		entry, err := l.ParseEntry(path, row)
		return func() error {
			if err != nil {
				return fmt.Errorf("%s: %w", l.Format.FormatLocation(path, number), err)
			}
			entry.Line = number
			entry.ID = cmp.Or(entry.ID, strconv.Itoa(len(entries)+1))
			entries = append(entries, entry)
			return nil
		}
	})
	return entries, err
}

func listTrainingLayouts() []layout {
	return slices.DeleteFunc(slices.Clone(layouts), func(l layout) bool { return l.loadSamples == nil })
}

func listBenchmarkLayouts() []layout {
	return slices.DeleteFunc(slices.Clone(layouts), func(l layout) bool { return l.readEntries == nil })
}

// formatExtensions returns a list such as ".tsv, .jsonl or .json", for two or more candidates.
func formatExtensions(candidates []layout) string {
	var extensions []string
	for _, candidate := range candidates {
		extensions = append(extensions, candidate.extensions[0])
	}
	last := len(extensions) - 1
	return strings.Join(extensions[:last], ", ") + " or " + extensions[last]
}

func hasExtension(file string, extensions []string) bool {
	return slices.Contains(extensions, strings.ToLower(path.Ext(file)))
}
