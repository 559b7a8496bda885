package parity

import (
	"path/filepath"
	"testing"

	"sketchlab/encoders/clip"
	"sketchlab/encoders/qwenvit"
	"sketchlab/encoders/siglip2"
	"sketchlab/plugins"
)

func TestEncodersMatchTransformers(t *testing.T) {
	for _, test := range []struct {
		plugin         plugins.Plugin
		directory, sub string
		images         []string // at sizes that need no resampling
	}{
		{clip.Plugin, "clip", "", []string{"16x16", "23x16"}},
		{clip.Plugin, "clip", "vision", []string{"16x16", "23x16"}},
		{siglip2.Plugin, "siglip", "", []string{"18x18"}},
		{siglip2.Plugin, "siglip", "vision", []string{"18x18"}},
		{qwenvit.Plugin, "qwen-4", "", []string{"40x40"}},
		{qwenvit.Plugin, "skila", "", []string{"40x40"}},
		{qwenvit.Plugin, "qwen3-4", "", []string{"40x40"}},
		{qwenvit.Plugin, "qwen3", "", []string{"40x40"}},
	} {
		t.Run(filepath.Join(test.directory, test.sub), func(t *testing.T) {
			dir := filepath.Join(checkpoints, test.directory)
			options := plugins.Options{"source": filepath.Join(dir, test.sub), "size": 40}
			checkEncoder(t, configurePlugin[plugins.Encoder](test.plugin, options), readGolden(t, dir), test.images...)
		})
	}
}

func checkEncoder(t *testing.T, e plugins.Encoder, g *golden, names ...string) {
	for i, f := range must(e.Encode(loadImages(names...))) {
		if f.Grid.Rows != f.Grid.Cols || f.Grid.Len() != f.Tokens.Rows {
			t.Errorf("%d tokens in a grid of %v", f.Tokens.Rows, f.Grid)
		}
		assertClose(t, "features", f.Tokens.Data, g.readTensor("features."+names[i]))
		if name := "summary." + names[i]; g.tensors.Has(name) || f.Summary != nil {
			assertClose(t, "summary", f.Summary, g.readTensor(name))
		}
	}
}
