package main

import (
	"io"
	"strings"
	"testing"

	"sketchlab/experiments/builtin"
	"sketchlab/plugins"
	"sketchlab/plugins/conformance"
)

func TestPluginCommand(t *testing.T) {
	t.Setenv("SKETCHLAB_PLUGIN_PATH", "")
	t.Setenv("PATH", "")
	for args, expectedTexts := range map[string][]string{
		"list": {
			"encoder clip (version 1, built in)", "loss cosine", "decoder pause",
			`feed = "self"`, "(self or target)", "(decoding only)",
		},
		"serve loss/huber": {`error: "loss/huber" is not the KIND/NAME of a built-in plugin`},
		"lsit":             {`error: unknown command "lsit"`},
	} {
		var out strings.Builder
		cmd := newPluginCommand()
		cmd.SetArgs(strings.Fields(args))
		cmd.SetOut(&out)
		cmd.SetErr(io.Discard)
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			out.WriteString("error: " + err.Error())
		}
		for _, expected := range expectedTexts {
			if !strings.Contains(out.String(), expected) {
				t.Errorf("plugin %s lacks %q:\n%s", args, expected, &out)
			}
		}
	}
}

func TestBuiltinsConform(t *testing.T) {
	for _, p := range builtin.ListPlugins() {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			var options map[string]any
			if p.Kind == plugins.KindEncoder {
				options = map[string]any{"source": "builtin:tiny"}
			} else if p.Name == "sketchpad" {
				options = map[string]any{
					"grid": 2, "head_cross_layers": 1, "head_self_layers": 1, "head_pictures": 2, "head_positions": 64,
					"sketch_preset": "small", "sketch_side": 16,
				}
			}
			conformance.Test(t, options, "sketchlab", "plugin", "serve", string(p.Kind)+"/"+p.Name)
		})
	}
}
