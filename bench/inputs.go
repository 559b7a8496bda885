package main

import (
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
	"sketchlab/plugins"
)

// generateMatrix returns the same values in every process.
func generateMatrix(seed uint64, rows, cols int) engine.Matrix {
	m := engine.NewMatrix(rows, cols)
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range m.Data {
		m.Data[i] = float32(random.NormFloat64())
	}
	return m
}

// generateTokens samples IDs uniformly from [first, first+count).
func generateTokens(sequences, length int, first int32, count int) [][]int32 {
	tokens := make([][]int32, sequences)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range tokens {
		for range length {
			tokens[i] = append(tokens[i], first+random.Int32N(int32(count)))
		}
	}
	return tokens
}

const imageName = "image.png"

// writeImage writes colored tiles, seeded by the file's name. Images have
// their model's input size, since libraries round a resize differently.
func writeImage(path string, width, height int) error {
	const tile = 20
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(filepath.Base(path)))), 1))
	tiles := picture.New(width/tile+1, height/tile+1)
	for i := range tiles.Pix {
		tiles.Pix[i] = uint8(random.IntN(256))
	}
	p := picture.New(width, height)
	for i := range width * height {
		copy(p.Pix[3*i:3*i+3], tiles.Pix[3*(i/width/tile*tiles.Width+i%width/tile):])
	}
	return os.WriteFile(path, p.PNG(), 0o644)
}

// writeInputs saves, for the baselines, the inputs that sketchlab generates in its own process.
func writeInputs(dir string, inputs map[string]engine.Matrix) error {
	tensors := map[string]weights.Tensor{}
	for name, m := range inputs {
		tensors[name] = weights.FromFloat32s([]int{m.Rows, m.Cols}, m.Data)
	}
	return weights.Write(filepath.Join(dir, "inputs.safetensors"), tensors, nil)
}

func writeWeights(path string, w plugins.Weights) error {
	size := 0
	for _, t := range w.Tensors() {
		size += t.Len()
	}
	values := make([]float32, size)
	tensors := map[string]weights.Tensor{}
	if err := w.Export(values); err != nil {
		return err
	}
	for _, t := range w.Tensors() {
		tensors[t.Name] = weights.FromFloat32s(t.Shape, values[:t.Len()])
		values = values[t.Len():]
	}
	return weights.Write(path, tensors, map[string]string{"format": "pt"})
}

// computeChecksums returns the mean square of each eighth of values.
func computeChecksums(values []float32) (means []float64) {
	for part := range slices.Chunk(values, len(values)/8) {
		var sum float64
		for _, v := range part {
			sum += float64(v * v)
		}
		means = append(means, sum/float64(len(part)))
	}
	return means
}

// withDefaults adds the defaults of the options that o lacks.
func withDefaults(declared []plugins.Option, o plugins.Options) plugins.Options {
	for _, option := range declared {
		if o[option.Name] == nil {
			o[option.Name] = option.Default
		}
	}
	return o
}
