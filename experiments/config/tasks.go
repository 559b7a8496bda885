package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sketchlab/experiments/config/internal/tree"
	"sketchlab/internal/synthetic"
	_ "sketchlab/internal/synthetic/all" // registers the tasks, their options and their scoring rules
)

// TaskOptions holds the keys of [data] or [[eval]] that generated tasks declare, as
// [synthetic.Options]. A zero value selects the default, so it is not stored.
type TaskOptions map[string]any

// A taskOption is an option with the sources of the tasks that declare it.
type taskOption struct {
	declaration synthetic.Option
	sources     []string
}

// findTaskOptions returns the options in a table, such as "maze", by name.
func findTaskOptions(tableName string) map[string]taskOption {
	options := map[string]taskOption{}
	for _, task := range synthetic.ListTasks() {
		for _, option := range task.Options {
			if name, ok := strings.CutPrefix(option.Key, tableName+"."); ok {
				options[name] = taskOption{option, append(options[name].sources, task.Source)}
			}
		}
	}
	return options
}

func listTaskSources() []string {
	var sources []string
	for _, task := range synthetic.ListTasks() {
		sources = append(sources, task.Source)
	}
	return sources
}

// formatTaskSources returns the end of a list of alternatives: `, "a", "b" or "c"`.
func formatTaskSources() string {
	sources := listTaskSources()
	var text strings.Builder
	for _, source := range sources[:len(sources)-1] {
		fmt.Fprintf(&text, ", %q", source)
	}
	return fmt.Sprintf("%s or %q", text.String(), sources[len(sources)-1])
}

// ListKeys returns the names of the tables of options.
func (TaskOptions) ListKeys() []string { return synthetic.ListOptionTables() }

// UnmarshalKey decodes one table of options.
func (o *TaskOptions) UnmarshalKey(tableName string, table *tree.Node) error {
	if !table.IsTable() {
		return table.NewTypeError("a table")
	}
	options := findTaskOptions(tableName)
	if err := table.ValidateKeys(slices.Sorted(maps.Keys(options))); err != nil {
		return err
	}
	for _, name := range table.Keys() {
		option := options[name].declaration
		value := reflect.New(option.Type).Elem()
		if err := tree.DecodeValue(table.Get(name), value, option.Constraints); err != nil {
			return err
		}
		if !value.IsZero() {
			o.setOption(option.Key, value.Interface())
		}
	}
	return nil
}

func (o *TaskOptions) setOption(key string, value any) {
	if *o == nil {
		*o = TaskOptions{}
	}
	(*o)[key] = value
}

// applyTinyDefaults sets the unset options that the tasks among sources declare
// a default of builtin:tiny for.
func (o *TaskOptions) applyTinyDefaults(sources ...string) {
	for _, task := range synthetic.ListTasks() {
		for _, option := range task.Options {
			if slices.Contains(sources, task.Source) && option.TinyDefault != nil && (*o)[option.Key] == nil {
				o.setOption(option.Key, option.TinyDefault)
			}
		}
	}
}

// validateTaskOptions rejects an option that the task in table's source does not declare,
// although it uses that table of options. An option inherited from data is exempt.
func validateTaskOptions(table, data *tree.Node) error {
	source := table.GetString("source")
	for _, tableName := range synthetic.ListOptionTables() {
		options := findTaskOptions(tableName)
		var undeclared []string
		for _, name := range slices.Sorted(maps.Keys(options)) {
			if !slices.Contains(options[name].sources, source) {
				undeclared = append(undeclared, name)
			}
		}
		if len(undeclared) == len(options) { // recordTaskOptionUses reports these
			continue
		}
		for _, name := range undeclared {
			if key := table.Get(tableName, name); key != nil && (table == data || key != data.Get(tableName, name)) {
				return key.Errorf("%s has no such setting", source)
			}
		}
	}
	return nil
}

// recordTaskOptionUses records which task options of table one of sources reads. An option
// inherited from parent, which may be nil, is never recorded as unused here.
func (l *loader) recordTaskOptionUses(table, parent *tree.Node, sources ...string) {
	disabler := cmp.Or(table.Get("source"), table.Get("mix"))
	for _, tableName := range synthetic.ListOptionTables() {
		options := findTaskOptions(tableName)
		for _, name := range slices.Sorted(maps.Keys(options)) {
			key := table.Get(tableName, name)
			readers := options[name].sources
			isUsed := slices.ContainsFunc(readers, func(source string) bool { return slices.Contains(sources, source) })
			if isUsed || key != parent.Get(tableName, name) {
				l.recordUse(key, isUsed, disabler, fmt.Sprintf("it applies only to the sources %s", Format(readers)))
			}
		}
	}
}
