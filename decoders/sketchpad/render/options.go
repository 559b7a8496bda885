package render

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"sketchlab/decoders/sketchpad/aligner"
	"sketchlab/decoders/sketchpad/render/internal/quickdraw"
	"sketchlab/decoders/sketchpad/vae"
	"sketchlab/engine/digest"
	"sketchlab/engine/hub"
	"sketchlab/engine/models"
	"sketchlab/plugins"
)

// The names of the parts.
const (
	vaePart     = "vae"
	alignerPart = "sketch_decoder"
)

// Options are the sketch decoder's. A zero or empty value selects the preset's.
var Options = []plugins.Option{
	{Name: "sketch_preset", Default: "paper", Choices: []string{"paper", "small"}, Help: "the sketch decoder's sizes; small trains its own VAE and needs no download"},
	{Name: "sketch_side", Default: 0, Help: "pixels in a sketch's side (paper: 224; small: 8 for each token)"},
	{Name: "sketch_checkpoint", Default: "", Path: true, Help: "a sketch decoder to start from, as the authors' .ckpt file"},
	{Name: "sketch_share", Default: -1.0, Help: "the fraction of the sketch decoder's examples that are dataset images; -1 is the preset's (paper: 0; small: 0.9)"},
	{Name: "quickdraw", Default: "", Path: true, Help: "a directory of Quick, Draw! .ndjson files for the other examples; without one, strokes are generated"},
	{Name: "vae", Default: "", Path: true, Help: "an AutoencoderKL, as a directory or a Hub id (paper: stabilityai/sdxl-vae; small: none, so one is trained)"},
	{Name: "vae_widths", Default: "", Help: "channels at each level of a VAE that is trained (small: 16,32,32)"},
	{Name: "vae_channels", Default: 0, Help: "latent channels of a VAE that is trained (small: 8)"},
	{Name: "aligner_layers", Default: 0, Help: "layers in each half of AlignerNet (paper: 12; small: 1)"},
	{Name: "aligner_heads", Default: 0, Help: "its attention heads (paper: 8; small: 1)"},
	{Name: "aligner_mlp", Default: 0, Help: "the intermediate size of its MLPs (paper: 3072; small: 128)"},
}

// settings are the options, with defaults from their preset.
type settings struct {
	side                  int // 0 to follow the grid
	datasetFraction       float64
	checkpoint, quickdraw string
	vae                   string
	trainedVAE            vae.Config // if vae is empty
	aligner               aligner.Config
	// shortTraining initializes the aligner's attention, and shifts the dataset's images.
	shortTraining bool
}

var presets = map[string]settings{
	"paper": {side: 224, vae: "stabilityai/sdxl-vae", aligner: aligner.Config{Layers: 12, Heads: 8, IntermediateSize: 3072, Positions: 32768}},
	"small": {
		datasetFraction: 0.9, shortTraining: true,
		trainedVAE: vae.Config{BlockChannels: []int{16, 32, 32}, Layers: 1, LatentChannels: 8, Groups: 4},
		aligner:    aligner.Config{Layers: 1, Heads: 1, IntermediateSize: 128},
	},
}

// getVAESource returns the VAE's directory or Hub ID, or "" if it is trained.
func getVAESource(o plugins.Options) string {
	return cmp.Or(o.String("vae"), presets[o.String("sketch_preset")].vae)
}

func newOptionError(option, format string, args ...any) error {
	return &plugins.OptionError{Option: option, Problem: fmt.Sprintf(format, args...)}
}

func readSettings(o plugins.Options) (settings, error) {
	s := presets[o.String("sketch_preset")]
	s.checkpoint, s.quickdraw = o.String("sketch_checkpoint"), o.String("quickdraw")
	s.vae = getVAESource(o)
	for _, size := range []struct {
		name    string
		value   *int
		maximum int
	}{
		{"sketch_side", &s.side, 2048}, {"vae_channels", &s.trainedVAE.LatentChannels, 1024},
		{"aligner_layers", &s.aligner.Layers, 128}, {"aligner_heads", &s.aligner.Heads, 1024}, {"aligner_mlp", &s.aligner.IntermediateSize, 1 << 16},
	} {
		n := o.Int(size.name)
		if n < 0 || n > size.maximum {
			return s, newOptionError(size.name, "must be from 1 to %d, not %d", size.maximum, n)
		}
		*size.value = cmp.Or(n, *size.value)
	}
	if fraction := o.Float("sketch_share"); fraction >= 0 && fraction <= 1 {
		s.datasetFraction = fraction
	} else if fraction != -1 {
		return s, newOptionError("sketch_share", "must be from 0 to 1, not %g", fraction)
	}

	const loaded = "is for a VAE that is trained, but %s is loaded"
	switch widths := o.String("vae_widths"); {
	case s.vae != "" && widths != "":
		return s, newOptionError("vae_widths", loaded, s.vae)
	case s.vae != "" && o.Int("vae_channels") != 0:
		return s, newOptionError("vae_channels", loaded, s.vae)
	case s.vae == "" && s.checkpoint != "":
		return s, newOptionError("sketch_checkpoint", "needs vae to name the VAE that it was trained with")
	case widths != "":
		return s, s.parseBlockChannels(widths)
	}
	return s, nil
}

func (s *settings) parseBlockChannels(list string) error {
	s.trainedVAE.BlockChannels = nil
	for field := range strings.SplitSeq(list, ",") {
		channels, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil {
			return newOptionError("vae_widths", "must be numbers separated by commas, not %q", list)
		}
		s.trainedVAE.BlockChannels = append(s.trainedVAE.BlockChannels, channels)
	}
	if err := s.trainedVAE.ValidateBlockChannels(); err != nil {
		return newOptionError("vae_widths", "%v", err)
	}
	return nil
}

// ValidateOptions returns a [*plugins.OptionError] if an option is invalid. It opens no file.
func ValidateOptions(o plugins.Options) error {
	_, err := readSettings(o)
	return err
}

// PartNames returns the names of the parts, in the order in which to train them.
func PartNames(o plugins.Options) []string {
	if getVAESource(o) == "" {
		return []string{vaePart, alignerPart}
	}
	return []string{alignerPart}
}

// Fingerprint identifies the files that the options name, by their content.
func Fingerprint(o plugins.Options) (string, error) {
	s, err := readSettings(o)
	if err != nil {
		return "", err
	}
	var vae, checkpoint, drawings string
	if s.vae != "" {
		dir, err := openVAE(s.vae)
		if err != nil {
			return "", err
		}
		defer dir.Close()
		if vae, err = dir.Fingerprint(); err != nil {
			return "", err
		}
	}
	if s.checkpoint != "" {
		if checkpoint, err = digest.HashFiles(s.checkpoint); err != nil {
			return "", err
		}
	}
	if s.quickdraw != "" {
		dataset, err := quickdraw.Open(s.quickdraw)
		if err != nil {
			return "", err
		}
		if drawings, err = digest.HashFiles(dataset.Files...); err != nil {
			return "", err
		}
	}
	return vae + "/" + checkpoint + "/" + drawings, nil
}

func openVAE(source string) (*models.Folder, error) {
	dir, err := hub.Model(context.Background(), source, hub.LogTo(os.Stderr))
	if err != nil {
		return nil, err
	}
	return models.OpenFolder(dir)
}
