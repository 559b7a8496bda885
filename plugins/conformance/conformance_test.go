package conformance

import (
	"os"
	"strings"
	"testing"

	"sketchlab/plugins"
	"sketchlab/registry"
)

// The test binary is also a plugin, of the kind and with the defect in its arguments.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "serve" {
		Main(m, newFakePlugin(plugins.Kind(os.Args[2]), defect(os.Args[3])))
		return
	}
	Main(m, newFakePlugin(plugins.KindLoss, ""))
}

func newServeCommand(t *testing.T, kind, defectName string) []string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return []string{self, "serve", kind, defectName}
}

func TestValidPluginsPass(t *testing.T) {
	Test(t, map[string]any{"mode": "b"})
	Test(t, nil, newServeCommand(t, "encoder", "")...)
	Test(t, nil, newServeCommand(t, "decoder", "")...)
	Test(t, nil, newServeCommand(t, "decoder", "head")...)
}

func TestEachDefectFailsItsCheck(t *testing.T) {
	for _, test := range []struct{ kind, defectName, check, cause, hint string }{
		{"encoder", "protocol", "handshake", "incompatible API version", "this version of the SDK"},
		{"sampler", "", "handshake", `kind is "sampler"`, "expected encoder, loss or decoder"},
		{"encoder", "version", "handshake", "version is empty", "set one"},
		{"encoder", "help", "options", "mode has no help", "one-line description"},
		{"encoder", "default", "options", `default "c"`, "one of its choices"},
		{"loss", "reserved", "options", "option weight", "rename it"},
		{"encoder", "shape", "shapes", "shape is [2, 3], expected [4, 3]", "shape that the contract specifies"},
		{"loss", "shape", "shapes", "gradient of the targets", "shape that the contract specifies"},
		{"decoder", "shape", "shapes", "has 63 values", "shape that the contract specifies"},
		{"decoder", "head shape", "shapes", "part head: head output", "shape that the contract specifies"},
		{"encoder", "nan", "finite values", "image 4", "guard divisions"},
		{"loss", "nan", "finite values", "NaN", "guard divisions"},
		{"encoder", "random", "determinism", "the calls were the same", "seed every random generator"},
		{"encoder", "unseeded", "determinism", "only the process was new", "seed every random generator"},
		{"encoder", "fingerprint", "determinism", "fingerprint differs", "content of the weights"},
		{"decoder", "random", "determinism", "the layout of sample 0", "seed every random generator"},
		{"encoder", "batch", "batch equals single", "features of image 0", "across the batch"},
		{"loss", "batch", "batch equals single", "gradients of row 1", "across the batch"},
		{"decoder", "batch", "batch equals single", "action of stream 0", "across the batch"},
		{"loss", "scale", "gradients", "of the predictions", "sign and scale"},
		{"loss", "no target gradient", "gradients", "of the targets", "sign and scale"},
		{"decoder", "head scale", "gradients", "the hidden states", "sign and scale"},
		{"decoder", "head no gradient", "gradients", "head.scale", "sign and scale"},
		{"decoder", "head uncleared", "gradients", "head.scale", "sign and scale"},
		{"decoder", "stateful", "no memory", "reverse order", "from its state alone"},
		{"decoder", "wrong repeat", "repeats", "after 4 latents", "count only the steps whose action equals it"},
		{"decoder", "never ends", "stops", "still open after 4096 latents", "force its end"},
		{"decoder", "ignores close", "stops", "close=true", "whenever its state has close set"},
	} {
		t.Run(test.kind+" "+test.defectName, func(t *testing.T) {
			t.Parallel()
			r := registry.New(registry.Config{})
			defer r.Close()
			var last Result
			for result := range Run(t.Context(), r, registry.Spec{Name: "fake", Command: newServeCommand(t, test.kind, test.defectName)}) {
				last = result
			}
			if last.Check != test.check || last.Err == nil ||
				!strings.Contains(last.Err.Error(), test.cause) || !strings.Contains(last.Err.Error(), test.hint) {
				t.Errorf("got last result %v, expected %s to fail with %q and %q", last, test.check, test.cause, test.hint)
			}
		})
	}
}
