// Package render is Latent Sketchpad's sketch decoder, which decodes latents to
// images. AlignerNet maps an image's latents to the features of a VAE's
// encoder, and the rest of that VAE maps those to pixels.
package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"sketchlab/decoders/sketchpad/aligner"
	"sketchlab/decoders/sketchpad/vae"
	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/plugins"
)

const (
	// tokenSide is a token's side in pixels, if the sketch size follows the grid.
	tokenSide = 8
	// maxMicroBatchPixels bounds the pixels of one micro-batch, and so its memory.
	maxMicroBatchPixels = 1 << 17
)

// A Decoder is a [plugins.Renderer]. It keeps its files open until its
// process exits.
type Decoder struct {
	backend   engine.Backend
	vae       *vae.Model
	aligner   *aligner.Model
	posterior *vae.Posterior // for the aligner's features
	parts     []plugins.Part

	size, latentSize engine.ImageSize
	microBatchSize   int // images
	batch            aligner.Batch
	latents          engine.Matrix // of the current micro-batch

	plan   *nn.Plan // from latents to images
	output nn.Value
}

// New returns the decoder for images whose tokens form grid.
func New(b engine.Backend, o plugins.Options, setup plugins.Setup, grid plugins.Grid) (*Decoder, error) {
	s, err := readSettings(o)
	if err != nil {
		return nil, err
	}
	examples, err := newExampleSampler(s, grid)
	if err != nil {
		return nil, err
	}
	d := &Decoder{backend: b, latents: engine.Matrix{Cols: setup.LatentWidth}}
	if err := d.loadVAE(s, setup.Seed); err != nil {
		return nil, err
	}
	side := cmp.Or(s.side, tokenSide*max(grid.Rows, grid.Cols))
	stride := d.vae.Stride()
	if side%stride != 0 {
		return nil, newOptionError("sketch_side", "must be a multiple of %d for this VAE, not %d", stride, side)
	}
	d.size = engine.ImageSize{Height: side, Width: side}
	d.latentSize = engine.ImageSize{Height: side / stride, Width: side / stride}
	d.microBatchSize = max(1, maxMicroBatchPixels/d.size.Pixels())
	if err := d.loadAligner(s, setup, grid); err != nil {
		return nil, err
	}

	if s.vae == "" {
		d.parts = append(d.parts, d.newVAEPart(examples))
	}
	d.parts = append(d.parts, d.newAlignerPart(examples))
	if s.shortTraining && s.checkpoint == "" {
		d.aligner.InitAttention(b, func(query int) int { return findLatentIndex(query, d.latentSize, grid, d.aligner.Latents/grid.Len()) })
	}

	moments := d.posterior.ComputeMoments(d.aligner.Forward(nn.NewGraph().Input(&d.latents), &d.batch), d.latentSize)
	d.output = d.decodeLatents(nn.Call(&latentSampler{}, d.vae.LatentChannels, nil, moments))
	d.plan, err = d.output.Graph().Compile(b, d.output)
	return d, err
}

func (d *Decoder) loadVAE(s settings, seed uint64) error {
	if s.vae == "" {
		d.vae = vae.New(models.NewSource(d.backend).Seeded(seed), s.trainedVAE)
		return nil
	}
	dir, err := openVAE(s.vae)
	if err != nil {
		return err
	}
	if d.vae, err = vae.Load(d.backend, dir); err != nil {
		_ = dir.Close()
	}
	return err
}

func (d *Decoder) loadAligner(s settings, setup plugins.Setup, grid plugins.Grid) error {
	c := s.aligner
	c.Latents, c.LatentSize = grid.Len()*setup.FeatureWidth/setup.LatentWidth, setup.LatentWidth
	c.Queries, c.HiddenSize = d.latentSize.Pixels(), d.vae.FeatureChannels()
	c.Positions = max(c.Positions, aligner.FirstPosition+c.Latents)
	if c.HiddenSize%c.Heads != 0 {
		return newOptionError("aligner_heads", "must divide the VAE's last channel count, %d, and %d does not", c.HiddenSize, c.Heads)
	}
	if s.checkpoint == "" {
		d.aligner = aligner.New(models.NewSource(d.backend).Seeded(setup.Seed), c)
		d.posterior = d.vae.Posterior
		return nil
	}

	file, err := weights.OpenPickle(s.checkpoint, "aligner_net.")
	if err != nil {
		return err
	}
	trained, frozen := models.NewSource(d.backend, file), models.NewSource(d.backend, file)
	d.aligner = aligner.New(trained, c)
	d.posterior = vae.NewPosterior(frozen.In("conv_out"), frozen.In("quant_conv"), d.vae.Config)
	err = cmp.Or(trained.Err(), frozen.Err())
	if trained.In("encoder.layers.%d", c.Layers).Has("ffn.fc1.weight") {
		err = newOptionError("aligner_layers", "is %d, but %s has more", c.Layers, s.checkpoint)
	}
	if err != nil {
		_ = file.Close()
	}
	return err
}

// findLatentIndex returns the latent that covers a pixel of a feature map of the given size.
// If perToken is a square number, a token's latents tile it in row-major order.
func findLatentIndex(pixel int, size engine.ImageSize, grid plugins.Grid, perToken int) int {
	side := int(math.Sqrt(float64(perToken)))
	y, x := pixel/size.Width*grid.Rows*side/size.Height, pixel%size.Width*grid.Cols*side/size.Width
	return (y/side*grid.Cols+x/side)*perToken + y%side*side + x%side
}

// Parts returns the parts that [PartNames] names.
func (d *Decoder) Parts() []plugins.Part { return d.parts }

// Render implements [plugins.Renderer].
func (d *Decoder) Render(latents []engine.Matrix) ([]*picture.RGB, error) {
	var images []*picture.RGB
	var pixels engine.Matrix
	for microBatch := range slices.Chunk(latents, d.microBatchSize) {
		d.aligner.PackBatch(&d.batch, len(microBatch))
		if err := d.setLatents(microBatch); err != nil {
			return nil, err
		}
		if err := d.plan.Run(); err != nil {
			return nil, err
		}
		d.plan.Read(&pixels, d.output)
		for values := range slices.Chunk(pixels.Data, 3*d.size.Pixels()) {
			images = append(images, quantizeImage(values, d.size))
		}
	}
	return images, nil
}

func (d *Decoder) setLatents(images []engine.Matrix) error {
	d.latents.Reset()
	for _, m := range images {
		if expected := d.aligner.Latents * d.aligner.LatentSize; len(m.Data) != expected {
			return fmt.Errorf("a sketch has %d × %d latent values, but the sketch decoder takes %d", m.Rows, m.Cols, expected)
		}
		d.latents.Append(m.Data)
	}
	return nil
}

func (d *Decoder) decodeLatents(z nn.Value) nn.Value {
	return d.vae.Decode(z, d.latentSize, &d.batch.Queries)
}

// quantizeImage maps [-1, 1] to 8-bit levels, rounding down.
func quantizeImage(values []float32, size engine.ImageSize) *picture.RGB {
	p := picture.New(size.Width, size.Height)
	for i, v := range values {
		p.Pix[i] = uint8(255 * min(max(v/2+0.5, 0), 1))
	}
	return p
}
