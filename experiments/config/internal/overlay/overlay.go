// Package overlay implements the precedence of an experiment's keys: it merges layers
// of overrides, and expands a sweep into one layer for each point of its grid.
package overlay

import (
	"maps"
	"reflect"
	"slices"

	"sketchlab/experiments/config/internal/tree"
)

// pluginTables are the keys of the tables that configure a plugin.
var pluginTables = []string{"encoder", "loss", "decoder", "tower"}

// A Layer is a table whose keys override those of earlier layers.
type Layer struct {
	Table *tree.Node // may be nil
	// IsShared marks a layer that applies to rows with different plugins. Each row
	// takes the options that its plugin declares.
	IsShared bool
}

// A Merger merges layers.
type Merger struct {
	// EvalKeys are the keys of [[eval]]. They distinguish eval.KEY from eval.NAME.
	EvalKeys []string
}

// Merge returns base, which may be nil, with each layer applied in order. Tables are
// merged key by key, and any other value is replaced.
func (m Merger) Merge(base *tree.Node, layers ...Layer) (*tree.Node, error) {
	for _, layer := range layers {
		var err error
		if base, err = m.mergeValue("", base, layer.Table, layer.IsShared); err != nil {
			return nil, err
		}
	}
	return base, nil
}

// mergeValue applies override to base. Both are values of key.
func (m Merger) mergeValue(key string, base, override *tree.Node, isShared bool) (*tree.Node, error) {
	switch {
	case override == nil:
		return base, nil
	case key == "stage" && override.Items != nil:
		return m.normalizeStages(override, isShared)
	case !override.IsTable() || key == "sweep":
		return override, nil
	case (key == "eval" || key == "stage") && base != nil && base.Items != nil:
		return m.patchArray(key, base, override, isShared)
	}
	merged := *override
	merged.Fields = map[string]*tree.Node{}
	if base.IsTable() {
		merged.Fields = base.WithoutKeys(listReplacedKeys(key, override)...).Fields
	}
	if slices.Contains(pluginTables, key) {
		mergePlugin(&merged, override, isShared)
		return &merged, nil
	}
	for _, name := range override.Keys() {
		var err error
		if merged.Fields[name], err = m.mergeValue(name, merged.Fields[name], override.Fields[name], isShared); err != nil {
			return nil, err
		}
	}
	return &merged, nil
}

// normalizeStages applies [NormalizeStage] to an array of stages, and sets the owners
// of their plugin options.
func (m Merger) normalizeStages(stages *tree.Node, isShared bool) (*tree.Node, error) {
	normalized := *stages
	normalized.Items = slices.Clone(stages.Items)
	for i, stage := range stages.Items {
		stage, err := NormalizeStage(stage)
		if err != nil {
			return nil, err
		}
		if normalized.Items[i], err = m.Merge(nil, Layer{stage, isShared}); err != nil {
			return nil, err
		}
	}
	return &normalized, nil
}

// patchArray changes the tables of an array by name, as in stage.NAME.key. A key that
// is not a name, as in eval.limit, applies to all of them.
func (m Merger) patchArray(key string, array, patches *tree.Node, isShared bool) (*tree.Node, error) {
	names, err := tree.ListNames(array.Items)
	if err != nil {
		return nil, err
	}
	commonPatch := patches.WithoutKeys(names...)
	for _, name := range commonPatch.Keys() {
		if n := commonPatch.Fields[name]; key == "stage" || n.IsTable() && !slices.Contains(m.EvalKeys, name) {
			return nil, n.Errorf("no %s has this name%s", key, tree.FormatSuggestion(name, names))
		}
	}
	patched := *array
	patched.Items = slices.Clone(array.Items)
	for i, name := range names {
		patch := patches.Get(name)
		if patch != nil && !patch.IsTable() {
			return nil, patch.NewTypeError("a table")
		}
		if key == "stage" {
			if patch, err = NormalizeStage(patch); err != nil {
				return nil, err
			}
		}
		if patched.Items[i], err = m.Merge(array.Items[i], Layer{commonPatch, isShared}, Layer{patch, isShared}); err != nil {
			return nil, err
		}
		patched.Items[i].Origin = array.Items[i].Origin
	}
	return &patched, nil
}

// mergePlugin applies override to a plugin's table, in place. It records the plugin that
// each option was set for, so that a later change of plugin can decide which to keep.
func mergePlugin(table, override *tree.Node, isShared bool) {
	if NamesPlugin(override) && NamesPlugin(table) && !MatchesPlugin(override, table) {
		table.Fields = table.WithoutKeys("plugin", "command", "sha256", "timeout").Fields
	}
	maps.Copy(table.Fields, override.Fields)
	for key, n := range override.WithoutKeys("plugin", "command").Fields {
		option := *n
		if option.Owner == nil && NamesPlugin(table) {
			option.Owner = table
		}
		option.IsShared = option.IsShared || isShared || option.Owner == nil
		table.Fields[key] = &option
	}
}

// NamesPlugin reports whether a table has the key plugin or command.
func NamesPlugin(table *tree.Node) bool {
	return table.Get("plugin") != nil || table.Get("command") != nil
}

// ReplacesPlugin reports whether a layer names an encoder, a loss or a decoder.
func ReplacesPlugin(layer *tree.Node) bool {
	return slices.ContainsFunc(pluginTables, func(key string) bool { return NamesPlugin(layer.Get(key)) })
}

// MatchesPlugin reports whether b has the same plugin and command as a, where a has them.
func MatchesPlugin(a, b *tree.Node) bool {
	for _, key := range []string{"plugin", "command"} {
		if a.Get(key) != nil && (b.Get(key) == nil || !reflect.DeepEqual(a.Get(key).Value, b.Get(key).Value)) {
			return false
		}
	}
	return true
}
