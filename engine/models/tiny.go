package models

import (
	"crypto/sha256"
	"fmt"
)

// Tiny is the source name of a real architecture with small, seeded weights.
//
// A tiny tower outputs one token for every 8 × 8 pixels. Its patch embedding has
// unit gain and its residual branches are small, so a token depends mostly on its
// own pixels.
const Tiny = "builtin:tiny"

const tinySeed = 1

// The JSON of a tiny model is hashed into its fingerprint, white space included.
const (
	tinyProcessor = `"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]`
	tinyViT       = `"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1,
	"num_attention_heads": 2, "image_size": 32, "patch_size": 8`
)

// TinyCLIP returns the tiny model for [LoadCLIP].
func TinyCLIP() *Folder {
	return NewTinyModel("clip", tinyViT, `"size": 32, "crop_size": 32`)
}

// TinySigLIP returns the tiny model for [LoadSigLIP].
func TinySigLIP() *Folder {
	return NewTinyModel("siglip", tinyViT, `"size": {"height": 32, "width": 32}`)
}

// NewTinyModel returns a tiny model, given the JSON members of its vision_config and image_processor.
func NewTinyModel(modelType, vision, processor string) *Folder {
	config := fmt.Appendf(nil, `{"vision_config": {%s}, "image_processor": {%s, %s}}`, vision, tinyProcessor, processor)
	return &Folder{Dir: Tiny, Type: modelType, Config: Settings{Tiny, config}}
}

func (f *Folder) hashTinyConfig() string {
	sum := sha256.Sum256(f.Config.data)
	return fmt.Sprintf("tiny-%s-%x", f.Type, sum[:8])
}
