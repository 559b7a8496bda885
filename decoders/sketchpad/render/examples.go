package render

import (
	"math/rand/v2"

	"sketchlab/decoders/sketchpad/render/internal/quickdraw"
	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// Each use of a step's seed has its own random stream.
const (
	examplesStream = iota
	noiseStream
)

// A VAE that is trained here has targets that overshoot black and white by a margin.
// Rendering clamps, so small errors then leave both colors exact.
const (
	margin = 0.3
	// saturationLevels is the distance from 0 or 255 within which a level gets the overshot target.
	saturationLevels = 5
)

// An exampleSampler selects the images to train on, and converts them to targets.
type exampleSampler struct {
	datasetFraction float64
	shifts          plugins.Grid // if set, half of the dataset's images are shifted by whole cells of it
	drawings        quickdraw.Source
	levels          [256]float32
}

func newExampleSampler(s settings, grid plugins.Grid) (*exampleSampler, error) {
	e := &exampleSampler{datasetFraction: s.datasetFraction, drawings: quickdraw.Generate}
	for level := range e.levels {
		e.levels[level] = float32(level)/127.5 - 1
	}
	if s.shortTraining {
		e.shifts = grid
	}
	if s.vae == "" {
		for level := range saturationLevels + 1 {
			e.levels[level], e.levels[255-level] = -1-margin, 1+margin
		}
	}
	if s.quickdraw != "" {
		dataset, err := quickdraw.Open(s.quickdraw)
		if err != nil {
			return nil, err
		}
		e.drawings = dataset.SampleDrawing
	}
	return e, nil
}

// sampleImages keeps each offered image with probability datasetFraction, and replaces the others with drawings.
func (e *exampleSampler) sampleImages(seed uint64, offered []*picture.RGB) (chosen []*picture.RGB, err error) {
	random := rand.New(rand.NewPCG(seed, examplesStream))
	for _, p := range offered {
		switch g := e.shifts; {
		case random.Float64() >= e.datasetFraction:
			if p, err = quickdraw.Paint(e.drawings, random); err != nil {
				return nil, err
			}
		case g.Len() > 0 && random.IntN(2) == 0:
			p = rollImage(p, random.IntN(g.Cols)*p.Width/g.Cols, random.IntN(g.Rows)*p.Height/g.Rows)
		}
		chosen = append(chosen, p)
	}
	return chosen, nil
}

// rollImage shifts an image left and up, cyclically. The aligner is trained on each
// position separately, and would get no signal at those that the data leaves blank.
func rollImage(p *picture.RGB, left, up int) *picture.RGB {
	shifted := picture.New(p.Width, p.Height)
	rowBytes := 3 * p.Width
	for y := range p.Height {
		src, dst := p.Pix[(y+up)%p.Height*rowBytes:][:rowBytes], shifted.Pix[y*rowBytes:]
		copy(dst[copy(dst, src[3*left:]):], src[:3*left])
	}
	return shifted
}

// buildTargets sets dst to the pixels of images at the given size. It returns how many
// differ from their image's background, the more frequent of black and white.
func (e *exampleSampler) buildTargets(dst *engine.Matrix, images []*picture.RGB, size engine.ImageSize) (foreground int) {
	dst.Resize(len(images)*size.Pixels(), 3)
	for i, p := range images {
		levels := p.Resize(size.Width, size.Height, picture.Bilinear).Pix
		values := dst.Data[3*i*size.Pixels():]
		var black, white int
		for offset := 0; offset < len(levels); offset += 3 {
			switch [3]uint8(levels[offset:]) {
			case [3]uint8{}:
				black++
			case [3]uint8{255, 255, 255}:
				white++
			}
		}
		for offset, level := range levels {
			values[offset] = e.levels[level]
		}
		foreground += size.Pixels() - max(black, white)
	}
	return foreground
}

// SampleNoise returns the standard normal samples of the training step with that seed,
// two for each element of the VAE's latents: one for the predicted posterior, and
// one for the target posterior.
func SampleNoise(seed uint64, elements int) [][2]float32 {
	random := rand.New(rand.NewPCG(seed, noiseStream))
	noise := make([][2]float32, elements)
	for i := range noise {
		noise[i] = [2]float32{float32(random.NormFloat64()), float32(random.NormFloat64())}
	}
	return noise
}
