package main

import (
	"errors"
	"path/filepath"
	"time"

	"sketchlab/decoders/sketchpad"
	"sketchlab/engine"
	"sketchlab/plugins"
)

// visionHead is the vision head on a batch of images, each with one earlier image as context.
// It generates them token by token or, in training, runs a forward and a backward pass.
type visionHead struct {
	Input      int `json:"input"`
	HiddenSize int `json:"hidden_size"`
	Heads      int `json:"heads"`
	Grid       int `json:"grid"`
	Batch      int `json:"batch"`
	// Response is the number of tokens to generate. It is 0 in training.
	Response int `json:"response"`
	Repeats  int `json:"repeats"`
}

func (*visionHead) scriptName() string { return "head_baseline.py" }

func (w *visionHead) tokenCount() int { return w.Grid * w.Grid }

func (w *visionHead) generateInputs() (hidden, context, grad engine.Matrix) {
	rows := w.Batch * w.tokenCount()
	return generateMatrix(1, rows, w.Input), generateMatrix(2, rows, w.Input), generateMatrix(3, rows, w.HiddenSize)
}

// openDecoder returns the decoder and its head, which has the paper's ten blocks.
func (w *visionHead) openDecoder() (decoder plugins.Decoder, part plugins.Part, err error) {
	plugin, err := sketchpad.Plugin.New(withDefaults(sketchpad.Plugin.Options, plugins.Options{
		"grid": w.Grid, "head_heads": w.Heads, "sketch_preset": "small",
	}))
	if err != nil {
		return nil, part, err
	}
	parts, err := plugin.(plugins.Learner).Parts(plugins.Setup{Width: w.Input, FeatureWidth: w.HiddenSize, LatentWidth: w.HiddenSize, Seed: 1})
	if err != nil {
		return nil, part, err
	}
	return plugin.(plugins.Decoder), parts[0], nil
}

func (w *visionHead) prepareInputs(dir string) error {
	_, part, err := w.openDecoder()
	if err != nil {
		return err
	}
	hidden, context, grad := w.generateInputs()
	return errors.Join(
		writeWeights(filepath.Join(dir, "head.safetensors"), part.Weights),
		writeInputs(dir, map[string]engine.Matrix{"hidden": hidden, "context": context, "grad": grad}))
}

func (w *visionHead) timeInProcess(engine.Backend, string) (result, error) {
	decoder, part, err := w.openDecoder()
	if err != nil {
		return result{}, err
	}
	if w.Response == 0 {
		return w.timeTraining(part.Head)
	}
	return w.timeDecoding(decoder)
}

func (w *visionHead) timeTraining(h plugins.Head) (result, error) {
	hidden, context, grad := w.generateInputs()
	batch := plugins.HeadBatch{Hidden: hidden, Context: context}
	for firstRow := 0; firstRow < hidden.Rows; firstRow += w.tokenCount() {
		batch.Spans = append(batch.Spans, plugins.HeadSpan{Steps: w.tokenCount(), Context: engine.Range{Start: firstRow, End: firstRow + w.tokenCount()}})
	}
	return timeRepeats(w.Repeats, func() ([]float64, error) {
		features, err := h.Forward(batch)
		if err != nil {
			return nil, err
		}
		dhidden, _, err := h.Backward(grad)
		if err != nil {
			return nil, err
		}
		return append(computeChecksums(features.Data), computeChecksums(dhidden.Data)...), nil
	})
}

// timeDecoding times each image's tokens after the first, which also reads the context.
func (w *visionHead) timeDecoding(d plugins.Decoder) (r result, err error) {
	hidden, context, _ := w.generateInputs()
	specialTokenIDs := make([]int32, len(d.Method().Markers))
	for range w.Repeats {
		var start time.Time
		var features []float32
		for token := range w.Response {
			states := make([]plugins.State, w.Batch)
			for i := range states {
				firstRow := i * w.tokenCount()
				states[i] = plugins.State{Stream: i, Latents: token, Hidden: hidden.Row(firstRow + token)}
				if token == 0 {
					states[i].Context = context.Slice(firstRow, firstRow+w.tokenCount())
				}
			}
			actions, err := d.Step(specialTokenIDs, states)
			if err != nil {
				return r, err
			}
			for _, a := range actions {
				features = append(features, a.Input...)
			}
			if token == 0 {
				start = time.Now()
			}
		}
		r.Seconds = append(r.Seconds, time.Since(start).Seconds()/float64(w.Response-1))
		r.Outputs = computeChecksums(features)
	}
	return r, nil
}
