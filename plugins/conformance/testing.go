package conformance

import (
	"os"
	"testing"

	"sketchlab/plugins"
	"sketchlab/plugins/wire"
	"sketchlab/registry"
)

// Test fails t unless the plugin that command starts passes every check with the
// given options, which may be nil. Without a command, it tests the plugin that
// was given to [Main].
func Test(t *testing.T, options map[string]any, command ...string) {
	t.Helper()
	spec := registry.Spec{Command: command, Options: options}
	if len(command) == 0 {
		self, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		// -test.run prevents infinite recursion if TestMain does not call Main.
		spec.Name = "under test"
		spec.Command = []string{self, "-test.run=^$"}
	}
	r := registry.New(registry.Config{Log: t.Output()})
	defer r.Close()
	for result := range Run(t.Context(), r, spec) {
		if result.Err != nil {
			t.Errorf("%s: %v", result.Check, result.Err)
		} else if result.Note != "" {
			t.Logf("%s: %s", result.Check, result.Note)
		}
	}
}

// Main is the body of a TestMain that lets [Test] start the test binary as p.
func Main(m *testing.M, p plugins.Plugin) {
	if os.Getenv(wire.Handshake.MagicCookieKey) == wire.Handshake.MagicCookieValue {
		plugins.Serve(p)
		return
	}
	m.Run()
}
