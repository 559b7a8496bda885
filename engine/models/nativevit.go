package models

import (
	"cmp"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/engine/weights"
)

// A NativeViT is a frozen vision transformer for images at their native resolution,
// with 2D RoPE. It is not safe for concurrent use.
//
// A token is a square of patches, and an attention window is a square of tokens, so
// patches are packed by window and then by token.
type NativeViT struct {
	Config    NativeViTConfig
	Processor *ImageProcessor
	// MinPixels and MaxPixels are the processor's bounds on an image's area.
	MinPixels, MaxPixels int
	// Source holds the tower's parameters, under their names in the checkpoint.
	Source Source

	// The architecture sets the rest before the first Encode.

	// Forward maps the patch embeddings, [patches, hidden], to outputs with a row for
	// each token. A token's features are its rows, concatenated. The views attend
	// within a window and within an image.
	Forward func(patches nn.Value, windowed, full View) []nn.Value
	// WindowSide, unless 0, is the side of a window in tokens.
	WindowSide int
	// PrepareBatch, if set, fills the graph inputs that Forward added, before each run.
	PrepareBatch func([]PatchPosition)

	backend        engine.Backend
	videoEmbedding *Linear
	rope           *RoPE
	batch          nativeBatch
	plan           *nn.Plan
	outputs        []nn.Value
	featureSize    int
	result         engine.Matrix
}

// A PatchPosition locates a patch in an image of Rows × Cols patches.
type PatchPosition struct{ Row, Col, Rows, Cols int }

// A nativeBatch holds the inputs of one forward pass.
type nativeBatch struct {
	pixels, ropeTable     engine.Matrix
	windowMask, imageMask nn.Scope
	positions             []PatchPosition
	destinations          [][]float32 // each token's row in its image's features
}

// NewNativeViT reads the processor's settings and loads the patch embedding.
func NewNativeViT(b engine.Backend, f *Folder, c NativeViTConfig, patchBias bool) (*NativeViT, error) {
	m := &NativeViT{Config: c, backend: b}
	if err := m.readProcessor(f); err != nil {
		return nil, err
	}
	// Half of a head rotates with the row, and half with the column.
	pairs := c.HiddenSize / c.Heads / 4
	m.rope = NewRoPE(slices.Repeat(RoPEFrequencies(pairs, c.RoPE.Base), 2), [3]int{0, pairs, pairs})
	m.Source = f.NewSource(b).FindModule("patch_embed.proj.weight", "visual", "model.visual")
	m.videoEmbedding = newPatchEmbedding(m.Source.In("patch_embed.proj"), c.HiddenSize, patchBias, 3, c.Frames, c.PatchSize, c.PatchSize)
	return m, nil
}

// compilePlan reads a matrix, so it is deferred until the first image.
func (m *NativeViT) compilePlan() (err error) {
	embedding := &Linear{Weight: sumFrames(m.backend, m.videoEmbedding.Weight), Bias: m.videoEmbedding.Bias}
	b := &m.batch
	b.pixels.Cols = embedding.Weight.Value.Cols
	b.ropeTable.Cols = m.Config.HiddenSize / m.Config.Heads

	g := nn.NewGraph()
	patches := embedding.Forward(g.Input(&b.pixels))
	ropeTable := g.Input(&b.ropeTable)
	m.outputs = m.Forward(patches, View{Scope: &b.windowMask, RoPETable: ropeTable}, View{Scope: &b.imageMask, RoPETable: ropeTable})
	m.featureSize = 0
	for _, output := range m.outputs {
		m.featureSize += output.Cols()
	}
	m.plan, err = g.Compile(m.backend, m.outputs...)
	return err
}

// sumFrames converts a video kernel, [hidden, 3, frames, side, side], to one for
// a still image, which transformers repeats in every frame.
func sumFrames(m engine.Memory, video *nn.Param) *nn.Param {
	hiddenSize, frames, side := video.Shape[0], video.Shape[2], video.Shape[3]
	area := side * side
	kernel := make([]float32, video.Value.Len())
	m.Read(kernel, video.Value)
	sum := make([]float32, len(kernel)/frames)
	for i, w := range kernel {
		sum[i/(frames*area)*area+i%area] += w
	}
	t := weights.FromFloat32s([]int{hiddenSize, 3, side, side}, sum)
	return &nn.Param{Name: video.Name, Shape: t.Shape, Value: m.Wrap(t.Type, hiddenSize, 3*area, t.Data)}
}

// A ResizeFunc returns the size at which an image is encoded: whole tokens on each side.
type ResizeFunc func(width, height int) (int, int, error)

// Encode returns the features of each image.
func (m *NativeViT) Encode(images []*picture.RGB, chooseSize ResizeFunc) ([]Features, error) {
	if m.plan == nil {
		if err := m.compilePlan(); err != nil {
			return nil, err
		}
	}
	features := make([]Features, 0, len(images))
	for len(features) < len(images) {
		m.batch.reset()
		for len(features) < len(images) && m.batch.pixels.Rows < batchPatches {
			image := images[len(features)]
			width, height, err := chooseSize(image.Width, image.Height)
			if err != nil {
				return nil, err
			}
			features = append(features, m.packImage(image.Resize(width, height, m.Processor.Filter)))
		}
		if err := m.runBatch(); err != nil {
			return nil, err
		}
	}
	return features, nil
}

// packImage adds an image to the batch, and returns the features that runBatch will fill.
func (m *NativeViT) packImage(image *picture.RGB) Features {
	b := &m.batch
	merge := m.Config.MergeSize
	rows, cols := image.Height/m.Config.TokenSide(), image.Width/m.Config.TokenSide()
	f := Features{Tokens: engine.NewMatrix(rows*cols, m.featureSize), Rows: rows, Cols: cols}
	patches := image.Patches(m.Config.PatchSize, m.Processor.normalization)

	packToken := func(row, col int) {
		b.destinations = append(b.destinations, f.Tokens.Row(row*cols+col))
		for i := range merge * merge {
			y, x := row*merge+i/merge, col*merge+i%merge
			b.pixels.Append(patches.Row(y*cols*merge + x))
			m.rope.Append(&b.ropeTable, engine.Position{0, int32(y), int32(x)})
			if m.PrepareBatch != nil {
				b.positions = append(b.positions, PatchPosition{y, x, rows * merge, cols * merge})
			}
		}
	}
	window := cmp.Or(m.WindowSide, max(rows, cols))
	for top := 0; top < rows; top += window {
		for left := 0; left < cols; left += window {
			height, width := min(window, rows-top), min(window, cols-left)
			for i := range height * width {
				packToken(top+i/width, left+i%width)
			}
			n := height * width * merge * merge
			b.windowMask.Full(n, n)
		}
	}
	b.imageMask.Full(patches.Rows, patches.Rows)
	return f
}

func (m *NativeViT) runBatch() error {
	if m.PrepareBatch != nil {
		m.PrepareBatch(m.batch.positions)
	}
	if err := m.plan.Run(); err != nil {
		return err
	}
	offset := 0
	for _, output := range m.outputs {
		m.plan.Read(&m.result, output)
		for i, destination := range m.batch.destinations {
			copy(destination[offset:], m.result.Row(i))
		}
		offset += output.Cols()
	}
	return nil
}

func (b *nativeBatch) reset() {
	b.pixels.Reset()
	b.ropeTable.Reset()
	b.windowMask.Reset()
	b.imageMask.Reset()
	b.positions = b.positions[:0]
	b.destinations = b.destinations[:0]
}
