package parity

import (
	"math"
	"path/filepath"
	"testing"

	"sketchlab/engine/cpu"
	"sketchlab/engine/models"
	"sketchlab/engine/models/qwen25vit"
	"sketchlab/engine/models/qwen3vit"
	"sketchlab/engine/picture"
	"sketchlab/internal/backbone/gemma3"
	"sketchlab/internal/backbone/smolvlm"
)

// TestPixelsMatchTransformers checks each processor, with the checkpoint's settings,
// to within one level of 255.
func TestPixelsMatchTransformers(t *testing.T) {
	backend := cpu.New()
	defer backend.Close()
	type views = []*picture.RGB
	resizeNative := func(m *models.NativeViT, p *picture.RGB) views {
		width, height, err := picture.FitGrid(p.Width, p.Height, m.Config.TokenSide(), m.MinPixels, m.MaxPixels)
		return views{p.Resize(must(width, err), height, m.Processor.Filter)}
	}
	resizeQwen25 := func(f *models.Folder, p *picture.RGB) views {
		return resizeNative(must(qwen25vit.Load(backend, f, false)), p)
	}
	for name, preprocess := range map[string]func(*models.Folder, *picture.RGB) views{
		"qwen-4": resizeQwen25,
		"skila":  resizeQwen25,
		"qwen3-4": func(f *models.Folder, p *picture.RGB) views {
			return resizeNative(must(qwen3vit.Load(backend, f, false)), p)
		},
		"clip": func(f *models.Folder, p *picture.RGB) views {
			return views{must(must(models.LoadCLIP(backend, f)).ResizeAndCrop(p))}
		},
		"siglip": func(f *models.Folder, p *picture.RGB) views {
			return views{must(must(models.LoadSigLIP(backend, f)).ResizeAndCrop(p))}
		},
		"gemma": func(f *models.Folder, p *picture.RGB) views {
			return views{must(must(gemma3.LoadTower(backend, f)).ViT.ResizeAndCrop(p))}
		},
		"smolvlm": func(f *models.Folder, p *picture.RGB) views {
			tiles, _ := must(smolvlm.LoadTower(backend, f)).SplitImage(p, math.MaxInt)
			return tiles
		},
	} {
		for _, size := range []string{"37x23", "9x14", "90x131"} {
			t.Run(name+"/"+size, func(t *testing.T) {
				dir := must(models.OpenFolder(filepath.Join(checkpoints, name)))
				defer dir.Close()
				expected := must(readGolden(t, dir.Dir).tensors.Tensor("pixels." + size))
				got := preprocess(dir, loadImages(size)[0])
				if height := len(got) * got[0].Height; height != expected.Shape[0] || got[0].Width != expected.Shape[1] {
					t.Fatalf("got %d views of %d × %d, expected a stack of shape %v", len(got), got[0].Width, got[0].Height, expected.Shape)
				}
				for i, level := range expected.Float32s() {
					n := len(got[0].Pix)
					if pixel := got[i/n].Pix[i%n]; math.Abs(float64(pixel)-float64(level)) > 1 {
						t.Fatalf("element %d: got %d, expected %v", i, pixel, level)
					}
				}
			})
		}
	}
}
