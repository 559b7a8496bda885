package randommodel

import "fmt"

// PatchSize is the side of every tower's patches, in pixels.
const PatchSize = 14

// A ViT is the vision tower of SigLIP or of CLIP, saved alone.
type ViT struct {
	TransformerSize
	CLIP      bool
	ImageSize int // of its images
}

// The released shapes: SigLIP2's so400m, and CLIP's L/14.
var (
	SigLIP = ViT{TransformerSize: TransformerSize{1152, 4304, 27, 16}, ImageSize: 384}
	CLIP   = ViT{TransformerSize: TransformerSize{1024, 4096, 24, 16}, CLIP: true, ImageSize: 336}
)

// SequenceLength returns the length of a image's sequence.
func (v ViT) SequenceLength() int {
	patches := (v.ImageSize / PatchSize) * (v.ImageSize / PatchSize)
	if v.CLIP {
		return patches + 1
	}
	return patches
}

// Write makes dir, which must not exist.
func (v ViT) Write(dir string) error {
	modelType, processor := "siglip", `{"image_processor_type": "SiglipImageProcessor", "size": {"height": %d, "width": %[1]d}}`
	if v.CLIP {
		modelType, processor = "clip", `{"image_processor_type": "CLIPImageProcessor", "size": %d, "crop_size": %[1]d}`
	}
	l := v.buildLayout()
	return l.write(dir, map[string]string{
		"config.json": fmt.Sprintf(`{"model_type": "%s_vision_model", "hidden_size": %d, "intermediate_size": %d, "num_hidden_layers": %d,
  "num_attention_heads": %d, "image_size": %d, "patch_size": %d}`, modelType, v.HiddenSize, v.IntermediateSize, v.Layers, v.Heads, v.ImageSize, PatchSize),
		"preprocessor_config.json": fmt.Sprintf(processor, v.ImageSize),
	}, l.generateTensors())
}

func (v ViT) buildLayout() (l layout) {
	size := v.HiddenSize
	mlp := func(block string) {
		l.addLayer(block+"mlp.fc1", true, v.IntermediateSize, size)
		l.addLayer(block+"mlp.fc2", true, size, v.IntermediateSize)
	}
	l.addLayer("embeddings.patch_embedding", !v.CLIP, size, 3, PatchSize, PatchSize)
	l.addLayer("embeddings.position_embedding", false, v.SequenceLength(), size)
	for i := range v.Layers {
		block := fmt.Sprintf("encoder.layers.%d.", i)
		l.addLayer(block+"layer_norm1", true, size)
		l.addLayer(block+"layer_norm2", true, size)
		for _, name := range []string{"q", "k", "v", "out"} {
			l.addLayer(block+"self_attn."+name+"_proj", true, size, size)
		}
		mlp(block)
	}
	l.addLayer("post_layernorm", true, size)
	if v.CLIP {
		l.addTensor("embeddings.class_embedding", size)
		l.addLayer("pre_layrnorm", true, size) // sic
		return l
	}
	l.addTensor("head.probe", 1, 1, size)
	l.addTensor("head.attention.in_proj_weight", 3*size, size)
	l.addTensor("head.attention.in_proj_bias", 3*size)
	l.addLayer("head.attention.out_proj", true, size, size)
	l.addLayer("head.layernorm", true, size)
	mlp("head.")
	return l
}
