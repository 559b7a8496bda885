// Definitions common to all kernels. A kernel's integer arguments are longs, and a null pointer
// is an absent tensor. No kernel uses atomics, so every sum has a fixed order.

#define KERNEL extern "C" __global__ void
// UNROLLED loops have a fixed count, so that their arrays can be registers.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

enum Type { F32, BF16, F16 }; // as engine.DType

constexpr unsigned ALL_LANES = 0xffffffff;
// LOWEST is the initial value of a maximum. Unlike −∞, it can be subtracted from itself.
constexpr float LOWEST = -3e38f;

inline int lane_id() { return threadIdx.x % 32; }
inline int warp_id() { return threadIdx.x / 32; }
inline long thread_index() { return (long)blockIdx.x * blockDim.x + threadIdx.x; }
inline float from_bf16(unsigned bits) { return __uint_as_float(bits << 16); }

// A Quad is four consecutive elements, which a thread loads or stores as one vector.
struct alignas(16) Quad {
	float v[4];
	float &operator[](int j) { return v[j]; }
};

// A QuadIndex is the row and first column of a thread's quad in a matrix.
struct QuadIndex { long row, col; };

inline QuadIndex get_quad_index(long cols) {
	long quads = (cols + 3) / 4, i = thread_index();
	return {i / quads, i % quads * 4};
}

// load_quad reads the quad at p + offset, of which only the first remaining elements are
// in bounds. The others, or all if p is null, are set to fill.
inline Quad load_quad(const float *p, long offset, long remaining, float fill = 0) {
	if (p && remaining >= 4 && (long)(p + offset) % 16 == 0) return *(const Quad *)(p + offset);
	Quad q;
	UNROLLED(j, 4) q[j] = p && j < remaining ? p[offset + j] : fill;
	return q;
}

inline Quad load_quad(const void *p, long type, long offset, long remaining) {
	if (type == F32) return load_quad((const float *)p, offset, remaining);
	Quad q;
	UNROLLED(j, 4) {
		unsigned short bits = j < remaining ? ((const unsigned short *)p)[offset + j] : 0;
		q[j] = type == BF16 ? from_bf16(bits) : from_f16(bits);
	}
	return q;
}

inline void store_quad(float *p, long offset, long remaining, Quad q) {
	if (!p) return;
	if (remaining >= 4 && (long)(p + offset) % 16 == 0) {
		*(Quad *)(p + offset) = q;
		return;
	}
	UNROLLED(j, 4) if (j < remaining) p[offset + j] = q[j];
}

inline Quad operator+(Quad a, Quad b) {
	UNROLLED(j, 4) a[j] += b[j];
	return a;
}

// An Operand is an element of a GEMM input. Operand rows are aligned, and padded to
// whole quads.
#if EXACT
typedef float Operand;
inline float operand_to_float(Operand x) { return x; }
inline void store_operands(Operand *p, long offset, Quad q) {
	if (p) *(Quad *)(p + offset) = q;
}
#else
typedef unsigned short Operand;
inline float operand_to_float(Operand x) { return from_bf16(x); }
inline void store_operands(Operand *p, long offset, Quad q) {
	if (p) *(unsigned long *)(p + offset) = to_bf16(q[0], q[1]) | (unsigned long)to_bf16(q[2], q[3]) << 32;
}
#endif

struct Sum { float operator()(float a, float b) { return a + b; } };
struct Max { float operator()(float a, float b) { return fmaxf(a, b); } };

// reduce_lanes all-reduces x within each group of LANES consecutive lanes.
template <class Combine, int LANES = 32> float reduce_lanes(float x) {
	_Pragma("unroll") for (int lane_mask = 1; lane_mask < LANES; lane_mask *= 2) x = Combine()(x, __shfl_xor_sync(ALL_LANES, x, lane_mask));
	return x;
}

template <class Combine> float reduce_block(float x) {
	__shared__ float warps[32];
	x = reduce_lanes<Combine>(x);
	__syncthreads(); // an earlier call may still be reading
	if (lane_id() == 0) warps[warp_id()] = x;
	__syncthreads();
	x = warps[0];
	for (int w = 1; w < blockDim.x / 32; w++) x = Combine()(x, warps[w]);
	return x;
}

// FOR_ROW_QUADS iterates over this thread's quads of the row that its block processes.
#define FOR_ROW_QUADS(col, cols) for (long col = 4 * threadIdx.x; col < (cols); col += 4 * blockDim.x)

// reduce_columns sums term(row, col) over each split of split_rows rows in each of several stacked
// matrices. Its grid is [128 columns, split, matrix], and its blocks have 8 warps.
template <class Term> void reduce_columns(float *sums, long rows, long cols, long split_rows, bool add, Term term) {
	__shared__ Quad warps[8][32];
	long col = 4 * (32L * blockIdx.x + lane_id()), first = blockIdx.y * split_rows, end = min(first + split_rows, rows);
	Quad sum = {};
	if (col < cols) {
		for (long row = first + warp_id(); row < end; row += 8) sum = sum + term(blockIdx.z * rows + row, col);
	}
	warps[warp_id()][lane_id()] = sum;
	__syncthreads();
	if (warp_id() > 0) return;
	for (int w = 1; w < 8; w++) sum = sum + warps[w][lane_id()];
	long offset = ((long)blockIdx.z * gridDim.y + blockIdx.y) * cols + col;
	store_quad(sums, offset, cols - col, load_quad(add ? sums : nullptr, offset, cols - col) + sum);
}

struct Range { long start, end; };
