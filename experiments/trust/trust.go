// Package trust decides which plugin commands may be executed.
//
// A command that the user wrote is always allowed. One that a run directory stores needs
// the user's consent, since anyone may have written that directory.
package trust

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/files"
	"sketchlab/experiments/internal/identity"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// A Policy authorizes commands, and records those that it has allowed.
type Policy struct {
	registry    *registry.Registry
	references  *config.References
	allowStored bool
	allowed     map[string]bool // by the hash of the expanded command
}

// NewPolicy returns a policy that allows stored commands only if allowStored is set.
func NewPolicy(r *registry.Registry, references *config.References, allowStored bool) *Policy {
	return &Policy{registry: r, references: references, allowStored: allowStored, allowed: map[string]bool{}}
}

// Authorize returns an error unless the expanded command may be executed.
func (p *Policy) Authorize(command []string, author config.Author) error {
	id := identity.Hash(command)
	switch {
	case len(command) == 0:
		return nil
	case author == config.ByUser:
		recordUserCommand(id)
	case p.allowStored || p.allowed[id]:
	case author == config.ByResolvedFile && isUserCommand(id):
	default:
		redacted := p.references.RedactPlugin(config.Plugin{Command: command}).Command
		return fmt.Errorf("%q comes from a run directory and was not executed; if you trust it, pass --allow-commands", redacted)
	}
	p.allowed[id] = true
	return nil
}

// ListAllowed returns the hashes of the commands that have been allowed.
func (p *Policy) ListAllowed() []string { return slices.Sorted(maps.Keys(p.allowed)) }

// AddAllowed allows the commands that another process's [Policy.ListAllowed] returned.
func (p *Policy) AddAllowed(ids []string) {
	for _, id := range ids {
		p.allowed[id] = true
	}
}

// ResolveStoredPlugin prepares a plugin from a checkpoint or a manifest to be started: it
// authorizes the command, and expands the variables in the command and in path options.
func (p *Policy) ResolveStoredPlugin(ctx context.Context, kind plugins.Kind, plugin config.Plugin) (_ config.Plugin, err error) {
	if !plugin.Exists() {
		return plugin, nil
	}
	if plugin.Command, err = p.references.ExpandCommand(plugin.Command); err == nil {
		err = p.Authorize(plugin.Command, config.ByCheckpoint)
	}
	if err != nil {
		return plugin, fmt.Errorf("%s.command: %w", kind, err)
	}
	info, err := p.registry.Describe(ctx, plugin.Spec(kind))
	if err != nil {
		return plugin, err
	}
	plugin.Options = maps.Clone(plugin.Options)
	for _, option := range info.Options {
		path, isString := plugin.Options[option.Name].(string)
		if !isString || !option.Path && option.Name != "source" {
			continue
		}
		if plugin.Options[option.Name], err = p.references.ExpandPath(path); err != nil {
			return plugin, fmt.Errorf("%s.%s: %w", kind, option.Name, err)
		}
	}
	return plugin, nil
}

// getRecordPath returns the empty file in the user's cache directory whose presence shows
// that the user has written the command in an experiment file.
func getRecordPath(id string) (string, error) {
	cacheDir, err := os.UserCacheDir()
	return filepath.Join(cacheDir, "sketchlab", "commands", id), err
}

// recordUserCommand ignores errors: without the record, the user only has to pass a flag.
func recordUserCommand(id string) {
	path, err := getRecordPath(id)
	if err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, nil, 0o600)
	}
}

func isUserCommand(id string) bool {
	path, err := getRecordPath(id)
	return err == nil && files.Exists(path)
}
