package registry

import (
	"errors"
	"fmt"
	"math"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// ErrNotFinite is wrapped by the error for a response that contains NaN or infinity.
var ErrNotFinite = errors.New("NaN or infinite")

// parseMatrix converts m, and verifies that it has shape [rows, cols] and as many values.
func parseMatrix(m *wire.Matrix, rows, cols int) (engine.Matrix, error) {
	got := m.ToEngine()
	if rows == 0 && got.Rows == 0 {
		got.Cols = cols // an empty matrix matches any column count
	}
	if got.Rows != rows || got.Cols != cols {
		return got, fmt.Errorf("shape is [%d, %d], expected [%d, %d]", got.Rows, got.Cols, rows, cols)
	}
	if len(got.Data) != rows*cols {
		return got, fmt.Errorf("shape is [%d, %d], but the data has %d values", rows, cols, len(got.Data))
	}
	return got, nil
}

// areFinite reports whether the vectors hold neither NaN nor infinity.
func areFinite(vectors ...[]float32) bool {
	const exponent = 0xff << 23
	for _, v := range vectors {
		for _, x := range v {
			if math.Float32bits(x)&exponent == exponent {
				return false
			}
		}
	}
	return true
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// parseImages converts w, and verifies that it holds count images with consistent sizes.
func parseImages(w *wire.Pictures, count int) ([]*picture.RGB, error) {
	results := wire.ToEngineImages(w.GetPictures())
	if len(results) != count {
		return nil, fmt.Errorf("returned %d images, expected %d", len(results), count)
	}
	for i, p := range results {
		if p.Width < 1 || p.Height < 1 || len(p.Pix) != 3*p.Width*p.Height {
			return nil, fmt.Errorf("image %d is %d×%d and has %d bytes, expected a positive size and 3 bytes per pixel", i, p.Width, p.Height, len(p.Pix))
		}
	}
	return results, nil
}

func parseGrid(g *wire.Grid) plugins.Grid {
	return plugins.Grid{Rows: int(g.GetRows()), Cols: int(g.GetCols())}
}
