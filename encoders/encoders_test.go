package encoders

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/encoders/clip"
	"sketchlab/encoders/qwenvit"
	"sketchlab/encoders/siglip2"
	"sketchlab/engine/models"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

const checkpoints = "../testdata/models/"

var allEncoders = []plugins.Plugin{clip.Plugin, qwenvit.Plugin, siglip2.Plugin}

type encoder interface {
	plugins.Encoder
	plugins.Fingerprinter
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openEncoder(p plugins.Plugin, source string) encoder {
	return must(p.New(plugins.Options{"source": source, "size": 0})).(encoder)
}

func newNoiseImages(n, width, height int) (images []*picture.RGB) {
	random := rand.NewChaCha8([32]byte{})
	for range n {
		p := picture.New(width, height)
		must(random.Read(p.Pix))
		images = append(images, p)
	}
	return images
}

func TestFeaturesDoNotDependOnTheBatch(t *testing.T) {
	images := slices.Concat(newNoiseImages(150, 32, 32), newNoiseImages(1, 1, 1), newNoiseImages(2, 50, 21)) // more than one pass
	for _, p := range allEncoders {
		batched, e := must(openEncoder(p, models.Tiny).Encode(images)), openEncoder(p, models.Tiny)
		for i, f := range batched {
			single := must(e.Encode(images[i : i+1]))[0]
			if !slices.Equal(f.Tokens.Data, single.Tokens.Data) || !slices.Equal(f.Summary, single.Summary) {
				t.Fatalf("%s: image %d differs between batches", p.Name, i)
			}
		}
	}
}

func TestTinyTokensDependMostlyOnTheirOwnPixels(t *testing.T) {
	const cell = 6 // row 1, column 2
	images := newNoiseImages(2, 32, 32)
	for i := range images[0].Pix {
		if x, y := i/3%32, i/3/32; y/8*4+x/8 != cell {
			images[1].Pix[i] = images[0].Pix[i]
		}
	}
	for _, p := range allEncoders {
		f := must(openEncoder(p, models.Tiny).Encode(images))
		if f[0].Grid != (plugins.Grid{Rows: 4, Cols: 4}) || f[0].Tokens.Cols != 64 {
			t.Fatalf("%s: a grid of %v, %d columns", p.Name, f[0].Grid, f[0].Tokens.Cols)
		}
		var meanSquare, inside, outside float32
		for i, x := range f[0].Tokens.Data {
			meanSquare += x * x / float32(len(f[0].Tokens.Data))
			if d := x - f[1].Tokens.Data[i]; i/64 == cell {
				inside += d * d
			} else {
				outside += d * d
			}
		}
		if meanSquare < 0.5 || meanSquare > 2 || outside > inside/20 {
			t.Errorf("%s: mean square %v; a new cell moves its token by %v and the others by %v", p.Name, meanSquare, inside, outside)
		}
	}
}

func TestFingerprintFollowsContent(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(checkpoints+"clip")); err != nil {
		t.Fatal(err)
	}
	fingerprint := func(source string) string { return must(openEncoder(clip.Plugin, source).Fingerprint()) }
	original := fingerprint(checkpoints + "clip")
	if fingerprint(dir) != original {
		t.Error("a copy has another fingerprint")
	}
	if err := os.WriteFile(filepath.Join(dir, "preprocessor_config.json"), []byte(`{"size": 20, "crop_size": 16}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if fingerprint(dir) == original || fingerprint(models.Tiny) == original {
		t.Error("other features have the same fingerprint")
	}
}

func TestNewRejectsInvalidCheckpointsAndOptions(t *testing.T) {
	for _, test := range []struct {
		plugin                   plugins.Plugin
		directory, file, content string
		expected                 string
	}{
		{clip.Plugin, "siglip", "", "", `config.json: model_type "siglip" is not supported`},
		{qwenvit.Plugin, "llama", "", "", `config.json: model_type "llama" is not supported`},
		{siglip2.Plugin, "siglip", "config.json", `{"model_type": "siglip2"}`, "NaFlex"},
		{siglip2.Plugin, "siglip", "config.json", `{"model_type": "siglip"}`, `model.safetensors: tensor "vision_model.embeddings.patch_embedding.weight" has shape [16 3 4 4]`},
		{siglip2.Plugin, "siglip", "config.json", `{"model_type": "siglip", "vision_config": {"patch_size": 0}}`, "config.json: vision_config: patch_size must be"},
		{clip.Plugin, "clip", "preprocessor_config.json", `{"size": 8, "crop_size": 16}`, "preprocessor_config.json: size and crop_size do not give"},
		{clip.Plugin, "clip", "preprocessor_config.json", `{"image_std": [1]}`, "preprocessor_config.json: image_std"},
	} {
		dir := t.TempDir()
		err := os.CopyFS(dir, os.DirFS(checkpoints+test.directory))
		if test.file != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, test.file), []byte(test.content), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
		if _, err := test.plugin.New(plugins.Options{"source": dir, "size": 0}); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("got %v, expected %q", err, test.expected)
		}
	}
	_, err := qwenvit.Plugin.New(plugins.Options{"source": models.Tiny, "size": 30})
	if optionErr, ok := errors.AsType[*plugins.OptionError](err); !ok || optionErr.Option != "size" {
		t.Errorf("a size of 30 gave %v", err)
	}
}

func BenchmarkTiny(b *testing.B) {
	images := newNoiseImages(1000, 32, 32)
	for _, p := range allEncoders {
		b.Run(p.Name, func(b *testing.B) {
			e := openEncoder(p, models.Tiny)
			for b.Loop() {
				must(e.Encode(images))
			}
		})
	}
}
