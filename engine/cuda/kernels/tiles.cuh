// Products of tiles in shared memory, of 64 rows and SLICE_SIZE columns. A block has 4
// warps, and each accumulates 16 rows of a result in its registers.

constexpr int TILE = 64, TILE_THREADS = 128;
constexpr int COPY_ELEMENTS = 16 / sizeof(Operand); // elements in one 16-byte copy
constexpr int PITCH = SLICE_SIZE + COPY_ELEMENTS;        // the padding avoids bank conflicts

// A Fragment is a warp's 16 rows of a result. A lane holds 4 elements, indexed by e, of each 8 columns.
template <int COLS> using Fragment = float[COLS / 8][4];

inline int get_fragment_row(int e) { return 16 * warp_id() + lane_id() / 4 + e / 2 * 8; }
inline int get_fragment_col(int n, int e) { return 8 * n + lane_id() % 4 * 2 + e % 2; }

inline Operand *get_shared_tile(int index) { return (Operand *)get_dynamic_shared() + index * TILE * PITCH; }

#if EXACT

// accumulate_nt adds a × bᵀ to c.
inline void accumulate_nt(Fragment<TILE> &c, const Operand *a, const Operand *b) {
	for (int k = 0; k < SLICE_SIZE; k++) {
		UNROLLED(n, TILE / 8) UNROLLED(e, 4) c[n][e] += a[get_fragment_row(e) * PITCH + k] * b[get_fragment_col(n, e) * PITCH + k];
	}
}

// accumulate_nn adds p × b to c. The four lanes of a row exchange p by shuffles.
inline void accumulate_nn(Fragment<SLICE_SIZE> &c, const Fragment<TILE> &p, const Operand *b) {
	for (int lane_mask = 0; lane_mask < 4; lane_mask++) {
		UNROLLED(m, TILE / 8) UNROLLED(e, 4) {
			float weight = __shfl_xor_sync(ALL_LANES, p[m][e], lane_mask);
			const Operand *row = b + (get_fragment_col(m, e) ^ 2 * lane_mask) * PITCH;
			UNROLLED(n, SLICE_SIZE / 8) UNROLLED(j, 2) c[n][e / 2 * 2 + j] += weight * row[get_fragment_col(n, j)];
		}
	}
}

#else

inline void accumulate_nt(Fragment<TILE> &c, const Operand *a, const Operand *b) {
	a += (16 * warp_id() + lane_id() % 16) * PITCH + lane_id() / 16 * 8;
	b += (lane_id() % 8 + lane_id() / 16 * 8) * PITCH + lane_id() / 8 % 2 * 8;
	UNROLLED(k, SLICE_SIZE / 16) {
		unsigned left[4], right[4];
		load_matrices(left, a + 16 * k);
		UNROLLED(n, TILE / 16) {
			load_matrices(right, b + 16 * n * PITCH + 16 * k);
			multiply_add(c[2 * n], left, right[0], right[1]);
			multiply_add(c[2 * n + 1], left, right[2], right[3]);
		}
	}
}

inline void accumulate_nn(Fragment<SLICE_SIZE> &c, const Fragment<TILE> &p, const Operand *b) {
	b += lane_id() % 16 * PITCH + lane_id() / 16 * 8;
	UNROLLED(k, TILE / 16) {
		unsigned left[4], right[4];
		UNROLLED(i, 4) left[i] = to_bf16(p[2 * k + i / 2][i % 2 * 2], p[2 * k + i / 2][i % 2 * 2 + 1]);
		UNROLLED(n, SLICE_SIZE / 16) {
			load_transposed(right, b + 16 * k * PITCH + 16 * n);
			multiply_add(c[2 * n], left, right[0], right[1]);
			multiply_add(c[2 * n + 1], left, right[2], right[3]);
		}
	}
}

#endif
