package engine

// A Backend owns memory and runs kernels on it. Calls execute in order and are not safe for
// concurrent use. A shape mismatch is a bug in the caller and panics.
//
// A row's result never depends on the other rows of a call, nor on the thread count. Where rows are
// pixels, the same holds for each image. The rounding of a MatMul may depend on the row count if A
// is transposed or, on a GPU, unless DecodeMode is set.
type Backend interface {
	Memory

	// MatMul computes a matrix product.
	MatMul(MatMul)
	// Add sets dst = a + b.
	Add(dst, a, b Tensor)
	// Scale sets dst = factor · x.
	Scale(dst, x Tensor, factor float32)
	// AddRowSum adds the sum of x's rows to the one row of dst.
	AddRowSum(dst, x Tensor)
	// CopyRows copies or adds rows of src, which may be of any type, to rows of dst.
	CopyRows(dst, src Tensor, copies []RowCopy, add bool)

	// Normalize sets y to x with each row normalized.
	Normalize(n Norm, y, x, weight, bias Tensor)
	// NormalizeGrad sets or adds to dx, and adds to dweight. Either may be absent.
	NormalizeGrad(n Norm, dx, dweight, dy, x, weight Tensor, add bool)

	// NormalizeGroups sets y to x with each group of each image normalized.
	NormalizeGroups(n GroupNorm, y, x, weight, bias Tensor)
	// NormalizeGroupsGrad sets or adds to dx, and adds to dweight and dbias. Any of them may be
	// absent.
	NormalizeGroupsGrad(n GroupNorm, dx, dweight, dbias, dy, x, weight Tensor, add bool)

	// Convolve computes a convolution.
	Convolve(Convolution)
	// ConvolveGrad adds the gradient of a convolution's weight to dweight.
	ConvolveGrad(size ImageSize, dweight, dy, x Tensor)

	// Activate sets y = f(x) · gated, or f(x) if gated is absent. y may alias x.
	Activate(f Activation, y, x, gated Tensor)
	// ActivateGrad sets dx, and dgated if gated exists. dx may alias dy.
	ActivateGrad(f Activation, dx, dgated, dy, x, gated Tensor)

	// ApplyRoPE rotates each head of each row of x by the same row of cosSin, which holds n cosines
	// and then n sines. Element i of a head pairs with element i + n, and elements from 2n on are
	// unchanged. y may alias x.
	ApplyRoPE(y, x, cosSin Tensor, headSize int, inverse bool)

	// Attend sets y = softmax(a.Scale · q × Kᵀ) × V, masked by a.KeyRanges.
	Attend(a Attention, y, q Tensor, kv []KVBlock)
	// AttendGrad sets dq and adds to dkv, which has the shapes of kv.
	AttendGrad(a Attention, dq Tensor, dkv []KVBlock, dy, q Tensor, kv []KVBlock)

	// CrossEntropy returns the summed loss of logits against labels, and replaces logits by the
	// gradient of scale times that sum.
	CrossEntropy(logits Tensor, labels []int32, scale float32) float64

	// ArgMax writes each row's maximum to maxima and its first column index to columns.
	ArgMax(columns []int32, maxima []float32, x Tensor)

	// SumSquares returns the sum of the squares of x's elements.
	SumSquares(x Tensor) float64
	// AdamW updates weights and both moments, and clears grads.
	AdamW(a AdamW, weights, grads, mean, variance Tensor)

	// Close frees every buffer that is still in use.
	Close()
}

// Memory is the part of a backend that allocates and copies tensors.
type Memory interface {
	// New returns a float32 tensor of zeros.
	New(rows, cols int) Tensor
	// Wrap returns a read-only tensor with the little-endian elements in data. It may keep using data,
	// which must outlive it.
	Wrap(t DType, rows, cols int, data []byte) Tensor
	// Write copies src into dst.
	Write(dst Tensor, src []float32)
	// Read copies src, of any type, into dst.
	Read(dst []float32, src Tensor)
	// Copy copies src, of any type, into dst. It is a no-op if they alias.
	Copy(dst, src Tensor)
	// Clear sets dst to zero.
	Clear(dst Tensor)
}

// A MatMul is the GEMM C = Addend + Bias + op(A) × op(B), where op transposes an operand if TransA
// or TransB is set.
type MatMul struct {
	C, A, B        Tensor // only B may be a 16-bit type
	TransA, TransB bool
	// Addend, if it exists, has the shape of C and may alias it.
	Addend Tensor
	// Bias, if it exists, is one row, added to each row of C.
	Bias Tensor
	// DecodeMode selects the kernel for A × Bᵀ with few rows in A, as in a decode step. It reads B
	// once, without packing, and sums in a different order. The caller selects it, because selecting
	// by row count would make a row's result depend on its batch.
	DecodeMode bool
}

// A RowCopy copies Rows consecutive rows from source row From to destination row To.
type RowCopy struct{ To, From, Rows int }

// A Norm is an RMS norm or, if Centered, a layer norm.
type Norm struct {
	Centered bool
	Epsilon  float32
	// Offset is added to the weight. Gemma stores weight − 1.
	Offset float32
}

// An ImageSize is the size of each image in a tensor. Such a tensor has the NHWC layout:
// [images · Height · Width, channels].
type ImageSize struct{ Height, Width int }

// Pixels returns the number of tensor rows per image.
func (s ImageSize) Pixels() int { return s.Height * s.Width }

// A GroupNorm normalizes over all pixels of an image, separately for each of Groups equal ranges of
// its channels.
type GroupNorm struct {
	Size    ImageSize
	Groups  int
	Epsilon float32
}

// A Convolution is Y = Addend + Bias + X ⋆ Weight, for a 3 × 3 filter with zero padding of 1.
type Convolution struct {
	Size ImageSize
	Y, X Tensor
	// Weight is [out, in · 3 · 3], of any type.
	Weight Tensor
	// Addend and Bias are as in a [MatMul].
	Addend, Bias Tensor
	// Transposed maps out channels to in channels, as the input's gradient requires.
	Transposed bool
}

// An Activation is an elementwise function x·Φ(x), where Φ is a sigmoid curve.
type Activation uint8

// The activations.
const (
	SiLU      Activation = iota // Φ = σ(x)
	GELU                        // Φ is the standard normal CDF
	GELUTanh                    // Φ = σ(√(8/π) (x + 0.044715 x³))
	QuickGELU                   // Φ = σ(1.702 x)
)

// A Position is a token's temporal, height and width index, for RoPE.
type Position [3]int32

// Attention describes scaled dot-product attention with grouped queries.
type Attention struct {
	HeadSize int
	Scale    float32
	// KeyRanges is the attention mask: for each query, the non-empty range of keys that it attends to,
	// indexed over the concatenated KV blocks.
	KeyRanges []Range
	// DecodeMode selects the kernel for queries that have few keys in common. See [MatMul].
	DecodeMode bool
}

// A KVBlock is consecutive keys and their values, both [rows, heads × head size].
type KVBlock struct{ Keys, Values Tensor }

// A Range is the half-open integer interval [Start, End).
type Range struct{ Start, End int }

// Len returns the number of integers in r.
func (r Range) Len() int { return r.End - r.Start }

// Intersect returns the integers that are in both r and other. If there are none, it is an empty
// range at one end of r.
func (r Range) Intersect(other Range) Range {
	clamp := func(i int) int { return min(max(i, r.Start), r.End) }
	return Range{clamp(other.Start), clamp(other.End)}
}

// AdamW holds the hyperparameters of one optimizer step.
type AdamW struct {
	Step                                int // counted from 1
	LearningRate, Beta1, Beta2, Epsilon float64
	WeightDecay                         float64
	// GradScale multiplies the gradient first, for clipping.
	GradScale float64
}
