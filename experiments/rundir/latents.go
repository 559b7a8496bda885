package rundir

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"

	"gonum.org/v1/gonum/floats"

	"sketchlab/engine"
	"sketchlab/tables"
)

const latentsFile = "latents.f32"

// An Extent locates a matrix of little-endian float32 in a decoding's latents file.
type Extent struct {
	Offset int64 `json:"offset"` // in bytes
	Rows   int   `json:"rows"`
	Cols   int   `json:"cols"`
}

func (e Extent) endOffset() int64 { return e.Offset + 4*int64(e.Rows)*int64(e.Cols) }

func appendLatents(file io.Writer, offset int64, latents engine.Matrix) (Extent, error) {
	return Extent{Offset: offset, Rows: latents.Rows, Cols: latents.Cols}, binary.Write(file, binary.LittleEndian, latents.Data)
}

// ReadLatents reads the latents of one span of a decoding. A span that was stored
// without them gives an empty matrix.
func (r *Reader) ReadLatents(id string, span Span) (engine.Matrix, error) {
	extent := span.Stored
	if extent == nil {
		return engine.Matrix{}, nil
	}
	file, err := os.Open(r.decodingPath(id, latentsFile))
	if err != nil {
		return engine.Matrix{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return engine.Matrix{}, err
	}
	if extent.Rows < 0 || extent.Cols < 0 || extent.endOffset() > info.Size() {
		return engine.Matrix{}, fmt.Errorf("%s is corrupt: it has %d bytes, but %s refers to %d×%d latents at offset %d",
			file.Name(), info.Size(), predictionsFile, extent.Rows, extent.Cols, extent.Offset)
	}
	latents := engine.Matrix{Rows: extent.Rows, Cols: extent.Cols, Data: make([]float32, extent.Rows*extent.Cols)}
	section := io.NewSectionReader(file, extent.Offset, extent.endOffset()-extent.Offset)
	return latents, binary.Read(section, binary.LittleEndian, latents.Data)
}

func (r *Reader) computeLatentStats(id string) (tables.LatentStats, error) {
	predictions, err := r.ReadPredictions(id)
	if err != nil {
		return tables.LatentStats{}, err
	}
	var stats tables.LatentStats
	var cosines cosineAccumulator
	for _, prediction := range predictions {
		if len(prediction.Spans) == 0 {
			continue
		}
		stats.Triggered++
		for _, span := range prediction.Spans {
			stats.Spans++
			stats.Steps += span.Steps
			if span.Forced {
				stats.Forced++
			}
		}
		first, err := r.ReadLatents(id, prediction.Spans[0])
		if err != nil {
			return tables.LatentStats{}, err
		}
		cosines.add(first)
	}
	stats.Similarity = cosines.mean()
	return stats, nil
}

// A cosineAccumulator computes the mean cosine over all pairs of spans, step by step, in
// linear time: for n unit vectors u, Σ_{i≠j} uᵢ·uⱼ = |Σu|² − n.
type cosineAccumulator struct {
	sums   [][]float64 // [step, hidden size]
	counts []float64   // [step]
}

func (c *cosineAccumulator) add(span engine.Matrix) {
	row := make([]float64, span.Cols)
	for step := range span.Rows {
		if step == len(c.sums) {
			c.sums = append(c.sums, make([]float64, span.Cols))
			c.counts = append(c.counts, 0)
		}
		for i := range row {
			row[i] = float64(span.Data[step*span.Cols+i])
		}
		if norm := floats.Norm(row, 2); norm > 0 && !math.IsInf(norm, 0) {
			floats.AddScaled(c.sums[step], 1/norm, row)
			c.counts[step]++
		}
	}
}

func (c *cosineAccumulator) mean() *float64 {
	var total, pairs float64
	for step, n := range c.counts {
		total += floats.Dot(c.sums[step], c.sums[step]) - n
		pairs += n * (n - 1)
	}
	if pairs == 0 {
		return nil
	}
	return new(total / pairs)
}
