// Package builtin holds the plugins that ship with sketchlab.
//
// Every plugin is a process, so a program that uses these starts copies of itself to serve
// them. It calls [ServeIfRequested] at the top of main, and passes the result of
// [NewRegistry] to package experiments. To use an installed sketchlab as the server, call
// [NewRegistryFor] with its path.
package builtin

import (
	"fmt"
	"io"
	"os"
	"slices"

	"sketchlab/decoders/sketchpad"
	"sketchlab/decoders/skila"
	"sketchlab/decoders/text"
	"sketchlab/encoders/clip"
	"sketchlab/encoders/qwenvit"
	"sketchlab/encoders/siglip2"
	"sketchlab/losses/cosine"
	"sketchlab/losses/l1"
	"sketchlab/losses/mse"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// serveArgs, followed by KIND/NAME, are the arguments that make a program serve a plugin.
var serveArgs = []string{"plugin", "serve"}

// ListPlugins returns the built-in plugins.
func ListPlugins() []plugins.Plugin {
	return []plugins.Plugin{
		qwenvit.Plugin, clip.Plugin, siglip2.Plugin,
		mse.Plugin, cosine.Plugin, l1.Plugin,
		skila.Plugin, skila.Visual, skila.Pause, text.Plugin, sketchpad.Plugin,
	}
}

// Find returns the plugin named "KIND/NAME", among the built-in ones and extra.
func Find(qualifiedName string, extra ...plugins.Plugin) (plugins.Plugin, bool) {
	for _, p := range append(ListPlugins(), extra...) {
		if qualifiedName == string(p.Kind)+"/"+p.Name {
			return p, true
		}
	}
	return plugins.Plugin{}, false
}

// ServeIfRequested serves a plugin and exits, if a registry has started this process for
// that purpose. Otherwise it returns at once. extra must be what [NewRegistry] is given.
func ServeIfRequested(extra ...plugins.Plugin) {
	args := os.Args[1:]
	if len(args) != len(serveArgs)+1 || !slices.Equal(args[:len(serveArgs)], serveArgs) {
		return
	}
	if p, ok := Find(args[len(serveArgs)], extra...); ok {
		plugins.Serve(p)
		os.Exit(0)
	}
}

// NewRegistry returns a registry in which this program serves the built-in plugins and
// extra. What plugins print goes to output, which may be nil.
func NewRegistry(output io.Writer, extra ...plugins.Plugin) (*registry.Registry, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("locating this program, to serve its plugins: %w", err)
	}
	return NewRegistryFor([]string{executable}, output, extra...), nil
}

// NewRegistryFor is [NewRegistry] for plugins that another command serves.
func NewRegistryFor(command []string, output io.Writer, extra ...plugins.Plugin) *registry.Registry {
	c := registry.Config{BuiltinCommand: slices.Concat(command, serveArgs), Log: output}
	for _, p := range append(ListPlugins(), extra...) {
		c.Builtins = append(c.Builtins, p.Info)
	}
	return registry.New(c)
}
