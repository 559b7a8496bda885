// Package vae is diffusers' AutoencoderKL, the last stage of Latent Sketchpad's sketch decoder.
package vae

import (
	"fmt"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
)

// A Config describes a [Model], under diffusers' names.
type Config struct {
	// BlockChannels has the channel count of each level. Each level halves an image's sides.
	BlockChannels []int `json:"block_out_channels"`
	// Layers counts a level's residual blocks. The decoder has one more.
	Layers         int  `json:"layers_per_block"`
	LatentChannels int  `json:"latent_channels"`
	Groups         int  `json:"norm_num_groups"`
	Attention      bool `json:"mid_block_add_attention"`
}

// FeatureChannels returns the channel count of the encoder's features.
func (c Config) FeatureChannels() int { return c.BlockChannels[len(c.BlockChannels)-1] }

// Stride returns the ratio of an image's side to its latent's side.
func (c Config) Stride() int { return 1 << (len(c.BlockChannels) - 1) }

// A Model is an AutoencoderKL. Images and latents have one row per pixel. Its
// methods take the size of their input, and a mask for full attention among the
// pixels of each latent.
type Model struct {
	Config
	Posterior        *Posterior
	Params           []*nn.Param
	encoder, decoder convStack
	postQuant        *models.Linear
	toPixels         *convolution
}

// A convStack is an encoder or a decoder, up to its last convolution.
type convStack struct {
	in     *convolution
	levels []resolutionLevel
	middle midBlock
	norm   *groupNorm
}

type resolutionLevel struct {
	blocks   []*residualBlock
	resample *convolution // nil in the last level
}

// Load loads a directory that diffusers saved.
func Load(m engine.Memory, f *models.Folder) (*Model, error) {
	c, err := readConfig(f.Config)
	if err != nil {
		return nil, err
	}
	s := models.NewSource(m, f.Weights)
	return New(s, c), s.Err()
}

func readConfig(s models.Settings) (Config, error) {
	c := struct {
		Config
		Class      string `json:"_class_name"`
		Activation string `json:"act_fn"`
	}{Config: Config{BlockChannels: []int{64}, Layers: 1, LatentChannels: 4, Groups: 32, Attention: true}, Activation: "silu"}
	switch err := s.Decode(&c); {
	case err != nil:
		return c.Config, err
	case c.Class != "AutoencoderKL":
		return c.Config, s.Errorf("_class_name %q is not supported here; expected AutoencoderKL", c.Class)
	case c.Activation != "silu":
		return c.Config, s.Errorf("act_fn %q is not supported; expected silu", c.Activation)
	case c.Layers > maxDepth:
		return c.Config, s.Errorf("layers_per_block must be from 1 to %d, not %d", maxDepth, c.Layers)
	}
	if err := s.CheckSizes(map[string]int{"layers_per_block": c.Layers, "latent_channels": c.LatentChannels, "norm_num_groups": c.Groups}); err != nil {
		return c.Config, err
	}
	if err := c.ValidateBlockChannels(); err != nil {
		return c.Config, s.Errorf("block_out_channels %w", err)
	}
	return c.Config, nil
}

// maxDepth bounds the levels, and the layers in each.
const maxDepth = 8

// ValidateBlockChannels checks c.BlockChannels. The caller prefixes the error with the key's name.
func (c Config) ValidateBlockChannels() error {
	const maxChannels = 1 << 13
	if n := len(c.BlockChannels); n < 1 || n > maxDepth {
		return fmt.Errorf("must list from 1 to %d channel counts, not %d", maxDepth, n)
	}
	for _, channels := range c.BlockChannels {
		if channels < 1 || channels > maxChannels || channels%c.Groups != 0 {
			return fmt.Errorf("must be multiples of %d up to %d, not %d", c.Groups, maxChannels, channels)
		}
	}
	return nil
}

// New returns the VAE whose tensors are in s, which must not have provided any other parameter.
func New(s models.Source, c Config) *Model {
	encoder, decoder := s.In("encoder"), s.In("decoder")
	decoderChannels := slices.Clone(c.BlockChannels)
	slices.Reverse(decoderChannels)
	v := &Model{
		Config: c,
		encoder: convStack{
			in:     newConvolution(encoder.In("conv_in"), 3, c.BlockChannels[0]),
			levels: c.newLevels(encoder, "down", c.BlockChannels, c.Layers),
			middle: c.newMidBlock(encoder.In("mid_block")),
			norm:   c.newNorm(encoder.In("conv_norm_out"), c.FeatureChannels()),
		},
		Posterior: NewPosterior(encoder.In("conv_out"), s.In("quant_conv"), c),
		postQuant: newPointwiseConvolution(s.In("post_quant_conv"), c.LatentChannels, c.LatentChannels),
		decoder: convStack{
			in:     newConvolution(decoder.In("conv_in"), c.LatentChannels, c.FeatureChannels()),
			middle: c.newMidBlock(decoder.In("mid_block")),
			levels: c.newLevels(decoder, "up", decoderChannels, c.Layers+1),
			norm:   c.newNorm(decoder.In("conv_norm_out"), c.BlockChannels[0]),
		},
		toPixels: newConvolution(decoder.In("conv_out"), c.BlockChannels[0], 3),
	}
	v.Params = s.Params()
	return v
}

func (c Config) newLevels(s models.Source, direction string, blockChannels []int, layers int) []resolutionLevel {
	levels := make([]resolutionLevel, len(blockChannels))
	in := blockChannels[0]
	for i, out := range blockChannels {
		s := s.In("%s_blocks.%d", direction, i)
		for j := range layers {
			levels[i].blocks = append(levels[i].blocks, c.newResidualBlock(s.In("resnets.%d", j), in, out))
			in = out
		}
		if i < len(blockChannels)-1 {
			levels[i].resample = newConvolution(s.In("%ssamplers.0.conv", direction), out, out)
		}
	}
	return levels
}

// EncodeFeatures returns the encoder's features of images, which are the posterior's input.
func (v *Model) EncodeFeatures(pixels nn.Value, size engine.ImageSize, mask *nn.Scope) nn.Value {
	e := &v.encoder
	x := e.in.forward(size, pixels)
	for _, level := range e.levels {
		for _, block := range level.blocks {
			x = block.forward(size, x)
		}
		if level.resample != nil {
			x = nn.Subsample(size, level.resample.forward(size, x))
			size = engine.ImageSize{Height: size.Height / 2, Width: size.Width / 2}
		}
	}
	return e.norm.forwardSiLU(size, e.middle.forward(size, x, mask))
}

// Decode returns the images for latents, with values of about -1 to 1.
func (v *Model) Decode(latents nn.Value, size engine.ImageSize, mask *nn.Scope) nn.Value {
	d := &v.decoder
	x := d.middle.forward(size, d.in.forward(size, v.postQuant.Forward(latents)), mask)
	for _, level := range d.levels {
		for _, block := range level.blocks {
			x = block.forward(size, x)
		}
		if level.resample != nil {
			x = nn.Upsample(size, x)
			size = engine.ImageSize{Height: 2 * size.Height, Width: 2 * size.Width}
			x = level.resample.forward(size, x)
		}
	}
	return v.toPixels.forward(size, d.norm.forwardSiLU(size, x))
}

// A Posterior is the last two layers of a VAE's encoder.
type Posterior struct {
	out   *convolution
	quant *models.Linear
}

// NewPosterior returns the posterior whose layers are in out and quant.
func NewPosterior(out, quant models.Source, c Config) *Posterior {
	return &Posterior{newConvolution(out, c.FeatureChannels(), 2*c.LatentChannels), newPointwiseConvolution(quant, 2*c.LatentChannels, 2*c.LatentChannels)}
}

// ComputeMoments returns each latent pixel's means, and then its log-variances.
func (p *Posterior) ComputeMoments(features nn.Value, size engine.ImageSize) nn.Value {
	return p.quant.Forward(p.out.forward(size, features))
}
