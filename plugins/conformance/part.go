package conformance

import (
	"fmt"
	"math"
	"slices"

	"sketchlab/engine"
	"sketchlab/plugins"
)

// collectPartOutputs sets up a stage that trains one part, and makes that stage's calls.
func (d decoderTester) collectPartOutputs(index int, batched bool) ([]output, error) {
	parts, err := d.setUpParts(d.client.Method().Parts[index])
	if err != nil {
		return nil, err
	}
	var outputs []output
	switch part := parts[index]; {
	case part.Task != nil:
		return d.collectTaskOutputs(part)
	case part.Head != nil:
		if outputs, err = d.collectHeadOutputs(part, batched); err != nil {
			return nil, err
		}
	}
	layouts, err := d.collectLayouts(batched)
	return append(outputs, layouts...), err
}

func (d decoderTester) collectTaskOutputs(part plugins.Part) ([]output, error) {
	images, err := part.Task.Examples(1, newTestImages()[:2])
	if err != nil {
		return nil, err
	}
	examples := plugins.Examples{Pictures: images, Seed: 1}
	if part.NeedsLatents {
		examples.Latents = []engine.Matrix{newRandomMatrix(1, d.countImageTokens(), featureSize), newRandomMatrix(2, d.countImageTokens(), featureSize)}
	}
	terms, err := part.Task.Learn(examples)
	if err != nil {
		return nil, err
	}
	gradients := make([]float32, countWeights(part))
	err = part.Weights.TakeGradients(gradients)
	return []output{{"the loss and gradients of part " + part.Name, fmt.Sprint(terms), gradients}}, err
}

func countWeights(part plugins.Part) (n int) {
	for _, t := range part.Weights.Tensors() {
		n += t.Len()
	}
	return n
}

// newHeadBatch returns a span for each stream, after as many context images as its index.
func (d decoderTester) newHeadBatch(streams []int) plugins.HeadBatch {
	b := plugins.HeadBatch{Hidden: engine.Matrix{Cols: hiddenSize}, Context: engine.Matrix{Cols: hiddenSize}}
	for _, stream := range streams {
		start := b.Context.Rows
		seed := uint64(stream)
		b.Hidden.Append(newRandomMatrix(10+seed, d.countImageTokens(), hiddenSize).Data)
		b.Context.Append(newRandomMatrix(seed, stream*d.countImageTokens(), hiddenSize).Data)
		b.Spans = append(b.Spans, plugins.HeadSpan{Steps: d.countImageTokens(), Context: engine.Range{Start: start, End: b.Context.Rows}, Seed: seed})
	}
	return b
}

func (d decoderTester) collectHeadOutputs(part plugins.Part, batched bool) ([]output, error) {
	return mapInputs(batched, streams, func(streams []int) (outputs []output, err error) {
		predicted, err := part.Head.Forward(d.newHeadBatch(streams))
		if err != nil {
			return nil, err
		}
		for i, stream := range streams {
			rows := predicted.Slice(i*d.countImageTokens(), (i+1)*d.countImageTokens())
			outputs = append(outputs, output{description: fmt.Sprintf("the head output for span %d", stream), values: rows.Data})
		}
		return outputs, nil
	})
}

// checkGradients checks every head, and leaves the decoder set up for decoding.
func (d decoderTester) checkGradients() (string, error) {
	for i, name := range d.client.Method().Parts {
		if slices.Contains(d.client.Method().Tasks, name) {
			continue
		}
		parts, err := d.setUpParts(name)
		if err == nil && parts[i].Head != nil {
			err = d.checkHeadGradients(parts[i])
		}
		if err != nil {
			return "", err
		}
	}
	_, err := d.setUpParts()
	return "", err
}

// checkHeadGradients checks the gradients of a randomly weighted sum of a head's outputs.
func (d decoderTester) checkHeadGradients(part plugins.Part) error {
	batch := d.newHeadBatch(streams[:2])
	batch.Training = true
	factors := newRandomMatrix(3, batch.Hidden.Rows, featureSize)
	values, gradients := make([]float32, countWeights(part)), make([]float32, countWeights(part))
	if err := part.Weights.Export(values); err != nil {
		return err
	}
	// A zero-initialized layer would zero the gradients of the layers before it.
	for i, x := range newRandomMatrix(4, 1, len(values)).Data {
		values[i] += 0.02 * x
	}
	sum := func() (value, rounding float64, err error) {
		if err := part.Weights.Import(values); err != nil {
			return 0, 0, err
		}
		predicted, err := part.Head.Forward(batch)
		return dot(predicted.Data, factors.Data), roundingTolerance * math.Sqrt(dot(predicted.Data, predicted.Data)), err
	}

	var hidden, context engine.Matrix
	for range 2 { // the second iteration detects gradients that were not cleared
		_, _, err := sum()
		if err != nil {
			return err
		}
		if hidden, context, err = part.Head.Backward(factors); err != nil {
			return err
		}
		if err := part.Weights.TakeGradients(gradients); err != nil {
			return err
		}
	}
	if err := checkGradient("the hidden states", batch.Hidden.Data, hidden.Data, sum); err != nil {
		return err
	}
	if err := checkGradient("the context", batch.Context.Data, context.Data, sum); err != nil {
		return err
	}
	start := 0
	for _, t := range part.Weights.Tensors() {
		end := start + t.Len()
		if err := checkGradient(part.Name+"."+t.Name, values[start:end], gradients[start:end], sum); err != nil {
			return err
		}
		start = end
	}
	return nil
}
