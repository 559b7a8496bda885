// CUDA C++ for the host, and the functions of kernels/ptx.cuh as the PTX manual
// defines their instructions.

#include "threads.h"

#define __global__
#define __shared__ static // blocks run one at a time
#define __launch_bounds__(...)

extern "C" {
float erfcf(float), expf(float), exp2f(float), logf(float), log2f(float), sqrtf(float), fmaxf(float, float), ldexpf(float, int);
}

template <class T> T min(T a, T b) { return a < b ? a : b; }

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

inline float __shfl_xor_sync(unsigned, float x, int lane_mask) {
	struct Lane { float input, output; int lane_mask; } lane_state = {x, 0, lane_mask};
	run_warp_collective([](void *const *states) {
		auto lanes = (Lane *const *)states;
		for (int i = 0; i < 32; i++) lanes[i]->output = lanes[i ^ lanes[i]->lane_mask]->input;
	}, &lane_state);
	return lane_state.output;
}

inline float exp2_approx(float x) { return exp2f(x); }

inline char *get_dynamic_shared() { return block_memory; }

inline unsigned to_bf16(float first, float second) {
	auto round = [](float x) {
		unsigned bits = __builtin_bit_cast(unsigned, x);
		return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
	};
	return round(first) | round(second) << 16;
}

inline float from_f16(unsigned short bits) {
	int exponent = bits >> 10 & 31, fraction = bits & 1023;
	float size = exponent == 31 ? __uint_as_float(0x7f800000 | fraction << 13)
		: exponent == 0 ? ldexpf(fraction, -24) : ldexpf(1024 + fraction, exponent - 25);
	return bits >> 15 ? -size : size;
}

template <bool TRANSPOSED> void ldmatrix(unsigned (&m)[4], const void *row) {
	if ((long)row % 16) abort_with_error("ldmatrix is not aligned");
	struct Lane { unsigned *m; const unsigned short *row; } lane_state = {m, (const unsigned short *)row};
	run_warp_collective([](void *const *states) {
		auto lanes = (Lane *const *)states;
		for (int i = 0; i < 4; i++) {
			auto element = [=](int r, int c) -> unsigned { return TRANSPOSED ? lanes[8 * i + c]->row[r] : lanes[8 * i + r]->row[c]; };
			for (int lane = 0; lane < 32; lane++) lanes[lane]->m[i] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
		}
	}, &lane_state);
}

inline void load_matrices(unsigned (&m)[4], const void *row) { ldmatrix<false>(m, row); }
inline void load_transposed(unsigned (&m)[4], const void *row) { ldmatrix<true>(m, row); }

// The indices are those of "Matrix fragments for mma.m16n8k16".
inline void multiply_add(float (&c)[4], const unsigned (&a)[4], unsigned b_left, unsigned b_right) {
	struct Lane { float *c; const unsigned *a; unsigned b[2]; } lane_state = {c, a, {b_left, b_right}};
	run_warp_collective([](void *const *states) {
		auto lanes = (Lane *const *)states;
		auto element = [](const unsigned *pairs, int i) { return __uint_as_float(i % 2 ? pairs[i / 2] & 0xffff0000 : pairs[i / 2] << 16); };
		float left[16][16], right[16][8], sums[16][8] = {};
		for (int lane = 0; lane < 32; lane++) {
			int group = lane / 4, first_col = lane % 4 * 2;
			for (int i = 0; i < 8; i++) left[group + i / 2 % 2 * 8][first_col + i % 2 + i / 4 * 8] = element(lanes[lane]->a, i);
			for (int i = 0; i < 4; i++) right[first_col + i % 2 + i / 2 * 8][group] = element(lanes[lane]->b, i);
		}
		for (int row = 0; row < 16; row++)
			for (int k = 0; k < 16; k++)
				for (int col = 0; col < 8; col++) sums[row][col] += left[row][k] * right[k][col];
		for (int lane = 0; lane < 32; lane++)
			for (int i = 0; i < 4; i++) lanes[lane]->c[i] += sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
	}, &lane_state);
}

// EXPORT describes a kernel to the driver: its argument count, and a function that
// decodes each argument from the start of a word.
template <class T> T decode_argument(const unsigned long *word) {
	static_assert(sizeof(T) == 8 || __is_same(T, float), "a kernel takes pointers, longs and floats");
	if (__is_same(T, float) && *word >> 32) abort_with_error("a float parameter received a non-float argument");
	T value;
	__builtin_memcpy(&value, word, sizeof value);
	return value;
}

template <class... T> constexpr int count_arguments(void (*)(T...)) { return sizeof...(T); }

template <class... T> void call_kernel(void (*kernel)(T...), const unsigned long *words) {
	struct OrderedCall { OrderedCall(void (*kernel)(T...), T... values) { kernel(values...); } };
	OrderedCall{kernel, decode_argument<T>(words++)...};
}

#define EXPORT(kernel) \
	extern "C" [[gnu::visibility("default")]] const Kernel kernel##_entry = { \
		count_arguments(kernel), [](const unsigned long *words) { call_kernel(kernel, words); }};
