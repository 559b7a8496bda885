package main

import (
	"context"
	"errors"
	"path/filepath"

	"sketchlab/engine/weights"
	"sketchlab/internal/randommodel"
)

// encoding is one image through "sketchlab encode". sketchlab's time is its
// whole process, while PyTorch's excludes startup and loading.
type encoding struct {
	// Exactly one of ViT and Qwen is set.
	ViT     randommodel.ViT
	Qwen    qwen
	Repeats int
	Plugin  string
}

// qwenSide is the plugin's default, in tokens.
const qwenSide = 14

func (*encoding) scriptName() string { return "encode_baseline.py" }

func (w *encoding) estimateCost() cost {
	if w.ViT.ImageSize == 0 {
		return cost{flops: countTowerFLOPs(w.Qwen, qwenSide*qwenSide)}
	}
	return cost{flops: countViTFLOPs(w.ViT)}
}

func (w *encoding) prepareInputs(dir string) error {
	path := filepath.Join(dir, imageName)
	if w.ViT.ImageSize == 0 {
		w.Plugin = "qwenvit"
		return errors.Join(linkCheckpoint(dir, encoderName, w.Qwen), writeImage(path, qwenSide*tokenSide, qwenSide*tokenSide))
	}
	w.Plugin = "siglip2"
	if w.ViT.CLIP {
		w.Plugin = "clip"
	}
	return errors.Join(linkCheckpoint(dir, encoderName, w.ViT), writeImage(path, w.ViT.ImageSize, w.ViT.ImageSize))
}

func (w *encoding) run(ctx context.Context, t *trial) (r result, err error) {
	out := t.path("features.safetensors")
	for range w.Repeats {
		_, seconds, err := t.timeCommand(ctx, "encode", "--device", t.harness.options.device, "--plugin", w.Plugin, "--source", t.path(encoderName), "--out", out, t.path(imageName))
		if err != nil {
			return r, err
		}
		r.Seconds = append(r.Seconds, seconds)
	}
	file, err := weights.OpenFile(out)
	if err != nil {
		return r, err
	}
	defer file.Close()
	features, err := file.Tensor("features")
	if err != nil {
		return r, err
	}
	// Take a strided sample: the final norm fixes the mean square of whole rows, even wrong ones.
	var sample []float32
	for values := features.Float32s(); len(sample) < 512; {
		sample = append(sample, values[len(sample)*(len(values)/512)])
	}
	r.Outputs = computeChecksums(sample)
	return r, nil
}
