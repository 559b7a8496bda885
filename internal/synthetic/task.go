// Package synthetic defines the interface and the registry of generated tasks:
// data sources, named builtin:NAME, that need no files.
//
// Each task is a package in a subdirectory. Its init function calls [Register], and
// registers the task's scoring rules and file layouts with their packages. One
// import in package all links it into the program.
package synthetic

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"sketchlab/internal/dataset"
)

// A Task generates training samples and test items. No test item occurs in training.
type Task interface {
	Info() Info
	// GenerateSamples returns count samples, each a function of the options and its
	// index alone. With validation, it returns a second set for the same options.
	GenerateSamples(options Options, count int, validation bool) (dataset.Samples, error)
	// GenerateItems returns a benchmark of count distinct items.
	GenerateItems(options Options, count int) (dataset.Items, error)
}

// Info is the declaration of a task.
type Info struct {
	Source  string // the value of data.source that selects the task
	Options []Option

	// The sizes of an epoch, a validation set and a test set that have no limit.
	TrainCount, ValidationCount, TestCount int

	// TinyTokens are added to the tokenizer of builtin:tiny if it uses the task.
	TinyTokens []string
	// IsBaseVocabulary gives TinyTokens to every builtin:tiny, whatever its data.
	IsBaseVocabulary bool

	// Dialogues holds, by scoring rule, how a hosted model answers the task's items.
	Dialogues map[string]Dialogue
}

// An Option declares a key of [data] and [[eval]]. Tasks that have a key in
// common must declare the same type and constraints.
type Option struct {
	Key         string // TABLE.NAME, such as "search.size"
	Type        reflect.Type
	Constraints reflect.StructTag // as on the fields of package config, such as `min:"1"`
	// TinyDefault, if not nil, is the value of an unset option if the model is builtin:tiny.
	TinyDefault any
}

// Options maps [Option.Key] to a value of [Option.Type]. An absent key selects
// the task's default.
type Options = map[string]any

// GetOption returns the value of an option, or the zero value if it is not set.
func GetOption[T any](options Options, key string) T {
	value, _ := options[key].(T)
	return value
}

// tasks is sorted by source, so that token IDs do not depend on the order of imports.
var tasks []Task

// Register adds a task to the registry. It must be called from an init function.
func Register(task Task) {
	source := task.Info().Source
	index, found := findTask(source)
	if found {
		panic(fmt.Sprintf("synthetic: source %q is registered twice", source))
	}
	tasks = slices.Insert(tasks, index, task)
}

func findTask(source string) (index int, found bool) {
	return slices.BinarySearchFunc(tasks, source, func(task Task, source string) int {
		return strings.Compare(task.Info().Source, source)
	})
}

// Lookup returns the task that a source names, if there is one.
func Lookup(source string) (Task, bool) {
	index, found := findTask(source)
	if !found {
		return nil, false
	}
	return tasks[index], true
}

// ListTasks returns the declaration of every task, sorted by source.
func ListTasks() []Info {
	infos := make([]Info, len(tasks))
	for i, task := range tasks {
		infos[i] = task.Info()
	}
	return infos
}

// ListOptionTables returns the sorted names of the tables that hold the tasks' options.
func ListOptionTables() []string {
	var tables []string
	for _, info := range ListTasks() {
		for _, option := range info.Options {
			table, _, _ := strings.Cut(option.Key, ".")
			tables = append(tables, table)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// GetTrainCount returns the largest [Info.TrainCount] of the tasks among sources,
// or 0 if no source is a task.
func GetTrainCount(sources []string) int {
	count := 0
	for _, info := range ListTasks() {
		if slices.Contains(sources, info.Source) {
			count = max(count, info.TrainCount)
		}
	}
	return count
}
