package config

import (
	"cmp"
	"slices"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
	"sketchlab/internal/suggest"
	"sketchlab/plugins"
	"sketchlab/registry"
)

func (l *loader) resolvePlugins(s *Settings, row *tree.Node, model ModelInfo) error {
	for _, entry := range []struct {
		plugin *Plugin
		kind   plugins.Kind
		table  *tree.Node
	}{
		{&s.Model.Tower, plugins.KindEncoder, row.Get("model", "tower")},
		{&s.Encoder, plugins.KindEncoder, row.Get("encoder")},
		{&s.Loss.Plugin, plugins.KindLoss, row.Get("loss")},
		{&s.Decoder, plugins.KindDecoder, row.Get("decoder")},
	} {
		if entry.table == nil {
			continue
		}
		if err := l.resolvePlugin(entry.plugin, entry.kind, entry.table, model); err != nil {
			return err
		}
	}
	return nil
}

// describePlugin returns the declaration of the plugin that a table names, and
// the resolved command, if the table has one.
func (l *loader) describePlugin(kind plugins.Kind, table *tree.Node) (info plugins.Info, command []string, err error) {
	var p Plugin
	if err := tree.Decode(table, &p); err != nil {
		return info, nil, err
	}
	origin := cmp.Or(table.Get("command"), table.Get("plugin"), table).Origin
	if !p.Exists() {
		return info, nil, origin.Errorf("needs the name of a plugin or a command")
	}
	if p.Command, err = origin.ResolveCommand(p.Command); err != nil {
		return info, nil, err
	}
	if err := l.authorizeCommand(p.Command, origin); err != nil {
		return info, nil, err
	}
	p.Options = nil
	if info, err = l.catalog.Describe(p.Spec(kind)); err != nil {
		return info, nil, origin.Errorf("%w", err)
	}
	return info, p.Command, nil
}

// resolvePlugin validates the options in p's table against the plugin's declaration,
// and adds the defaults.
func (l *loader) resolvePlugin(p *Plugin, kind plugins.Kind, table *tree.Node, model ModelInfo) error {
	info, command, err := l.describePlugin(kind, table)
	if err != nil {
		return err
	}
	options := map[string]any{}
	if source := getDefaultEncoderSource(info.Name, model); kind == plugins.KindEncoder && source != "" && declaresOption(info, "source") {
		options["source"] = source
	}
	for _, key := range table.Keys() {
		if _, isOption := p.Options[key]; !isOption {
			continue
		}
		applies, err := l.isOptionApplicable(kind, key, table, info)
		if err != nil {
			return err
		}
		if !applies {
			table = table.WithoutKeys(key)
			continue
		}
		options[key] = table.Get(key).Value
		if key == "source" || slices.ContainsFunc(info.Options, func(o plugins.Option) bool { return o.Name == key && o.Path }) {
			if options[key], err = table.Get(key).ResolveSource(); err != nil {
				return err
			}
		}
	}
	p.Command = command
	p.table = table
	p.Options, err = registry.CheckOptions(info, options)
	return p.LocateError(err)
}

// isOptionApplicable reports whether an option of table is passed to final, the table's plugin.
// The option must be valid for the plugin that it was set for. It is kept after a change of
// plugin only if the new one declares it too and it is not "source".
func (l *loader) isOptionApplicable(kind plugins.Kind, key string, table *tree.Node, final plugins.Info) (bool, error) {
	option := table.Get(key)
	intended := final
	isPluginChanged := option.Owner != nil && !overlay.MatchesPlugin(option.Owner, table)
	// A default is not validated, since that would start the replaced plugin.
	if isPluginChanged && !option.Origin.IsDefault() {
		var err error
		if intended, _, err = l.describePlugin(kind, option.Owner); err != nil {
			return false, err
		}
	}
	if declaresOption(intended, key) || option.Origin.IsDefault() {
		l.usedKeys[option.Origin] = true
		return declaresOption(final, key) && (!isPluginChanged || key != "source"), nil
	}
	undeclared := undeclaredOption{option.Origin, key, intended}
	if !option.IsShared {
		return false, undeclared.newError()
	}
	// Until the model is inspected, a default decoder may still be replaced by the model's own.
	if name := table.Get("plugin"); l.inspectsModels || kind != plugins.KindDecoder || name == nil || !name.Origin.IsDefault() {
		l.undeclaredOptions = append(l.undeclaredOptions, undeclared)
	}
	return false, nil
}

// An undeclaredOption is a key of a plugin's table that the plugin does not declare.
type undeclaredOption struct {
	origin tree.Origin
	name   string
	plugin plugins.Info
}

func (o undeclaredOption) listValidKeys() []string {
	valid := []string{"plugin", "command", "sha256", "timeout"}
	if o.plugin.Kind == plugins.KindLoss {
		valid = append(valid, "weight")
	}
	for _, option := range o.plugin.Options {
		valid = append(valid, option.Name)
	}
	return valid
}

func (o undeclaredOption) newError() error {
	return o.origin.Errorf("unknown key for the %s %q%s", o.plugin.Kind, o.plugin.Name, tree.FormatSuggestion(o.name, o.listValidKeys()))
}

// validateSharedOptions rejects a shared option that no row's plugin declares. It
// prefers an error that can suggest a valid key.
func (l *loader) validateSharedOptions() error {
	unused := slices.DeleteFunc(l.undeclaredOptions, func(o undeclaredOption) bool { return l.usedKeys[o.origin] })
	for _, option := range unused {
		if suggest.FindNearest(option.name, option.listValidKeys()) != "" {
			return option.newError()
		}
	}
	if len(unused) > 0 {
		return unused[0].newError()
	}
	return nil
}

func declaresOption(info plugins.Info, name string) bool {
	return slices.ContainsFunc(info.Options, func(o plugins.Option) bool { return o.Name == name })
}
