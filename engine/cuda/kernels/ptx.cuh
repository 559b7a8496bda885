// Instructions that need inline PTX. This is the only kernel source that the
// host shim does not run: cudatest/shim/device.h emulates each function.
#ifdef __CUDA_ARCH__

inline char *get_dynamic_shared() {
	extern __shared__ __align__(16) char memory[];
	return memory;
}

// to_bf16 rounds two floats to nearest, and packs them in memory order.
inline unsigned to_bf16(float first, float second) {
	unsigned pair;
	asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
	return pair;
}

inline float from_f16(unsigned short bits) {
	float x;
	asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
	return x;
}

inline float exp2_approx(float x) {
	asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
	return x;
}

inline unsigned get_shared_address(const void *p) { return __cvta_generic_to_shared(p); }

// copy_async starts copying 16 bytes to shared memory, or zero-fills them unless present.
inline void copy_async(void *dst, const void *src, bool present) {
	asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
		:: "r"(get_shared_address(dst)), "l"(src), "r"(present ? 16 : 0) : "memory");
}

// await_copies waits for this thread's copies.
inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// load_matrices loads four 8 × 8 matrices for a warp. Lane 8m + r supplies the address of row r
// of matrix m, and lane 4g + t receives columns 2t and 2t + 1 of row g of each.
inline void load_matrices(unsigned (&m)[4], const void *row) {
	asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
		: "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(get_shared_address(row)) : "memory");
}

// load_transposed is like load_matrices, with each matrix transposed.
inline void load_transposed(unsigned (&m)[4], const void *row) {
	asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
		: "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(get_shared_address(row)) : "memory");
}

// multiply_add adds a × bᵀ to c on tensor cores, all in 8 × 8 matrices as above.
// a is 16 × 16 (top left, bottom left, top right, bottom right), b is 8 × 16, and
// c is 16 × 8 (top, bottom).
inline void multiply_add(float (&c)[4], const unsigned (&a)[4], unsigned b_left, unsigned b_right) {
	asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
		"{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
		: "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
		: "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_left), "r"(b_right));
}

#endif
