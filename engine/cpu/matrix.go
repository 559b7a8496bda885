package cpu

import "sketchlab/engine"

// A matrix is a strided view of float32 elements. A stride of 0 repeats a row.
type matrix struct {
	data       []float32
	rows, cols int
	stride     int // elements between rows
	step       int // elements between columns; 1 unless transposed
}

func newDenseMatrix(data []float32, rows, cols int) matrix { return matrix{data, rows, cols, cols, 1} }

func viewMatrix(t engine.Tensor) matrix { return newDenseMatrix(viewFloats(t), t.Rows, t.Cols) }

func (m matrix) exists() bool { return m.data != nil }

func (m matrix) row(i int) []float32 { return m.data[i*m.stride:][:m.cols] }

// submatrix returns the rows × cols part of m that starts at (i, j).
func (m matrix) submatrix(i, j, rows, cols int) matrix {
	if m.exists() {
		m.data = m.data[i*m.stride+j*m.step:]
		m.rows, m.cols = rows, cols
	}
	return m
}

func (m matrix) transposed() matrix { return matrix{m.data, m.cols, m.rows, m.step, m.stride} }

// asOperand returns m, which must not be transposed, as a GEMM's B operand.
func (m matrix) asOperand() operand {
	return operand{data: asBytes(m.data), rows: m.rows, cols: m.cols, stride: 4 * m.stride}
}

// An operand is a GEMM's B matrix, of any element type.
type operand struct {
	data         []byte
	dtype        engine.DType
	rows, cols   int
	stride       int  // in bytes, between the rows in memory
	isTransposed bool // the rows in memory are the matrix's columns
}

func viewOperand(t engine.Tensor) operand {
	return operand{data: viewBytes(t), dtype: t.Type, rows: t.Rows, cols: t.Cols, stride: t.Cols * t.Type.Size()}
}

func (o operand) transposed() operand {
	o.rows, o.cols = o.cols, o.rows
	o.isTransposed = !o.isTransposed
	return o
}

func (o operand) submatrix(i, j, rows, cols int) operand {
	if o.isTransposed {
		i, j = j, i
	}
	o.data = o.data[i*o.stride+j*o.dtype.Size():]
	o.rows, o.cols = rows, cols
	return o
}
