package backbone

import (
	"strings"
	"testing"

	"sketchlab/plugins"
)

var symbolicImageTokens = []string{plugins.PictureStart, plugins.PictureToken, plugins.PictureEnd}

func TestImageGenerationGridTokensAndLatents(t *testing.T) {
	const qwen = "<|vision_start|><|image_pad|><|vision_end|>"
	for _, test := range []struct {
		source                 string
		grid                   plugins.Grid
		tokens                 string
		latentSize, projection int
		projected              bool
	}{
		{Tiny, plugins.Grid{Rows: 12, Cols: 9}, qwen, 16, 4, true},
		{checkpoints + "qwen-4", plugins.Grid{Rows: 1, Cols: 2}, qwen, 16, 4, true},
		{checkpoints + "gemma-4", plugins.Grid{Rows: 2, Cols: 2}, "<start_of_image><image_soft_token><end_of_image>", 16, 1, false},
	} {
		b := openBackbone(t, Config{Source: test.source})
		if got := b.encodeBlankImage(ImageLimits{MaxTokens: 1, Grid: test.grid}, 300, 1)[0]; got.Grid != test.grid || got.Tokens.Rows != test.grid.Len() {
			t.Errorf("%s: %d tokens in a grid of %v", test.source, got.Tokens.Rows, got.Grid)
		}
		if got := b.Tokenizer.Decode(must(b.AddSpecialTokens(symbolicImageTokens))); got != test.tokens {
			t.Errorf("%s: an image's tokens are %s", test.source, got)
		}
		if n := len(b.Params(Projection)); b.LatentSize != test.latentSize || n != test.projection || b.vision.NonlinearProjection != test.projected {
			t.Errorf("%s: latents of %d, %d parameters in the projection, projected %v", test.source, b.LatentSize, n, b.vision.NonlinearProjection)
		}
		fingerprint := func(l ImageLimits) string { return must(must(b.Tower(l)).Fingerprint()) }
		if n := test.grid.Len(); fingerprint(ImageLimits{Grid: test.grid}) == fingerprint(ImageLimits{MinTokens: n, MaxTokens: n}) {
			t.Errorf("%s: the fingerprint ignores the grid", test.source)
		}
	}
}

func TestImageGenerationIsRejectedWhereUnsupported(t *testing.T) {
	for _, c := range []Config{{Source: checkpoints + "smolvlm"}, {Source: checkpoints + "llama", Tower: indexEncoder{}}} {
		b := openBackbone(t, c)
		_, towerErr := b.Tower(ImageLimits{Grid: plugins.Grid{Rows: 2, Cols: 2}})
		_, tokensErr := b.AddSpecialTokens(symbolicImageTokens)
		for _, err := range []error{towerErr, tokensErr} {
			if err == nil || !strings.Contains(err.Error(), "cannot generate images") {
				t.Errorf("%s: got %v", c.Source, err)
			}
		}
	}
}
