// Tiled attention with an online softmax. No score is written to global memory, and
// a block skips the tiles that are fully masked.
//
// Every grid is [tile, query head, slice]. A head is packed as slices of SLICE_SIZE
// operands; a block sums scores over all slices, and computes one slice of the output.
// Scores are scaled by log₂ e, so that the softmax uses exp2.

#define TILED_KERNEL KERNEL __launch_bounds__(TILE_THREADS)

constexpr float LOG2_E = 1.44269504f;

// masked_score is the score of a masked key: −∞.
inline float masked_score() { return __uint_as_float(0xff800000); }

// A Tile is up to 64 queries, and the smallest range that covers their key ranges.
struct Tile { Range queries, keys; };

// A Range32 is a range of queries or keys, in 32-bit registers.
struct Range32 {
	int start, end;
	Range32() = default;
	Range32(long start, long end) : start(start), end(end) {}
	Range32(Range r) : Range32(r.start, r.end) {}
	bool contains(int i) const { return unsigned(i - start) < unsigned(end - start); }
};

// A PackedHead is this block's head in a packed tensor that has one head per group_size query heads.
struct PackedHead {
	const Operand *data;
	int stride;

	PackedHead(const Operand *packed, long group_size)
		: data(packed + blockIdx.y / group_size * gridDim.z * SLICE_SIZE), stride(gridDim.y / group_size * gridDim.z * SLICE_SIZE) {}

	// load_tile starts copying the first 64 of rows to a tile, and zero-fills any beyond rows.end.
	void load_tile(Operand *tile, Range32 rows, int slice) const {
		int row = threadIdx.x / 8, col = threadIdx.x % 8 * COPY_ELEMENTS; // 8 threads copy 128 bytes of a row
		const Operand *first = data + (long)rows.start * stride + slice * SLICE_SIZE + col;
		UNROLLED(row_step, TILE / 16) {
			bool present = row + 16 * row_step < rows.end - rows.start;
			const Operand *src = first + (present ? (row + 16 * row_step) * stride : 0);
			UNROLLED(col_step, (SLICE_SIZE / COPY_ELEMENTS + 7) / 8) {
				int shift = col_step * 8 * COPY_ELEMENTS;
				if (col + shift < SLICE_SIZE) copy_async(tile + (row + 16 * row_step) * PITCH + col + shift, src + shift, present);
			}
		}
	}
};

// An OperandPair is rows of (q, dy) or of (k, v).
struct OperandPair {
	PackedHead first, second;
	Range32 rows;
};

enum { OUTER_FIRST, INNER_FIRST, INNER_SECOND, OUTER_SECOND }; // tiles in shared memory

// compute_scores adds outer.first × inner.firstᵀ to s and, if GRAD, outer.second × inner.secondᵀ
// to dp. If a head is one slice, the outer tiles are loaded once and stay in shared memory.
// The block's own slice is processed last, so the caller can reuse the inner tiles.
template <bool GRAD> void compute_scores(Fragment<TILE> &s, Fragment<TILE> &dp, const OperandPair &outer, const OperandPair &inner, bool &outer_loaded) {
	for (int step = 1; step <= gridDim.z; step++) {
		int slice = (blockIdx.z + step) % gridDim.z;
		__syncthreads();
		if (!outer_loaded) {
			outer.first.load_tile(get_shared_tile(OUTER_FIRST), outer.rows, slice);
			if (GRAD) outer.second.load_tile(get_shared_tile(OUTER_SECOND), outer.rows, slice);
			outer_loaded = gridDim.z == 1;
		}
		inner.first.load_tile(get_shared_tile(INNER_FIRST), inner.rows, slice);
		if (GRAD || step == gridDim.z) inner.second.load_tile(get_shared_tile(INNER_SECOND), inner.rows, slice);
		await_copies();
		__syncthreads();
		accumulate_nt(s, get_shared_tile(OUTER_FIRST), get_shared_tile(INNER_FIRST));
		if (GRAD) accumulate_nt(dp, get_shared_tile(OUTER_SECOND), get_shared_tile(INNER_SECOND));
	}
}

// head_index is the index of this block's head of a row, among the heads of all rows.
inline long head_index(long row) { return row * gridDim.y + blockIdx.y; }

// store_fragment stores this block's slice of some rows of an output, whose heads are not padded.
inline void store_fragment(float *dst, const Fragment<SLICE_SIZE> &x, Range32 rows, long head_size) {
	UNROLLED(n, SLICE_SIZE / 8) UNROLLED(e, 4) {
		int row = rows.start + get_fragment_row(e), col = blockIdx.z * SLICE_SIZE + get_fragment_col(n, e);
		if (row < rows.end && col < head_size) dst[head_index(row) * head_size + col] = x[n][e];
	}
}

// attend sets y = P × V, P = softmax(scale · Q × Kᵀ). Given dy, it writes stats for the
// backward pass instead of y: for each head of each query, the base-2 log-sum-exp of the
// scores, and then delta = dy · y over each slice.
TILED_KERNEL attend(float *y, float *stats, const Operand *q, const Operand *dy, const Operand *k, const Operand *v,
		const Tile *tiles, const Range *key_ranges, long group_size, long head_size, float scale) {
	OperandPair queries = {{q, 1}, {dy, 1}, tiles[blockIdx.x].queries}, keys = {{k, group_size}, {v, group_size}, tiles[blockIdx.x].keys};
	Range32 row_keys[2] = {}; // a lane has two rows
	UNROLLED(r, 2) {
		int query = queries.rows.start + get_fragment_row(2 * r);
		if (query < queries.rows.end) row_keys[r] = key_ranges[query];
	}
	Fragment<SLICE_SIZE> sums = {};
	float max_value[2] = {LOWEST, LOWEST}, total[2] = {};
	for (bool outer_loaded = false; keys.rows.start < keys.rows.end; keys.rows.start += TILE) {
		Fragment<TILE> s = {};
		compute_scores<false>(s, s, queries, keys, outer_loaded);
		float rescale[2] = {max_value[0], max_value[1]};
		UNROLLED(n, TILE / 8) UNROLLED(e, 4) {
			s[n][e] = row_keys[e / 2].contains(keys.rows.start + get_fragment_col(n, e)) ? s[n][e] * (scale * LOG2_E) : masked_score();
			max_value[e / 2] = fmaxf(max_value[e / 2], s[n][e]);
		}
		UNROLLED(r, 2) {
			max_value[r] = reduce_lanes<Max, 4>(max_value[r]);
			rescale[r] = exp2_approx(rescale[r] - max_value[r]);
			total[r] *= rescale[r];
		}
		UNROLLED(n, TILE / 8) UNROLLED(e, 4) total[e / 2] += s[n][e] = exp2_approx(s[n][e] - max_value[e / 2]);
		UNROLLED(n, SLICE_SIZE / 8) UNROLLED(e, 4) sums[n][e] *= rescale[e / 2];
		accumulate_nn(sums, s, get_shared_tile(INNER_SECOND));
	}
	UNROLLED(r, 2) total[r] = reduce_lanes<Sum, 4>(total[r]);
	float inverse_total[2] = {1 / total[0], 1 / total[1]};
	UNROLLED(n, SLICE_SIZE / 8) UNROLLED(e, 4) sums[n][e] *= inverse_total[e / 2];
	if (!dy) return store_fragment(y, sums, queries.rows, head_size);

	UNROLLED(r, 2) {
		long query = min(queries.rows.start + get_fragment_row(2 * r), queries.rows.end - 1);
		const Operand *row = queries.second.data + query * queries.second.stride + blockIdx.z * SLICE_SIZE;
		float delta = 0;
		UNROLLED(n, SLICE_SIZE / 8) UNROLLED(j, 2) delta += sums[n][2 * r + j] * operand_to_float(row[get_fragment_col(n, j)]);
		delta = reduce_lanes<Sum, 4>(delta);
		if (lane_id() % 4 == 0 && queries.rows.contains(queries.rows.start + get_fragment_row(2 * r))) {
			float *query_stats = stats + head_index(query) * (1 + gridDim.z);
			if (blockIdx.z == 0) query_stats[0] = max_value[r] + log2f(total[r]);
			query_stats[1 + blockIdx.z] = delta;
		}
	}
}

// QueryStats is what the backward pass needs for one query.
struct alignas(16) QueryStats {
	Range32 keys;
	float log_sum_exp, delta;

	// compute_score_grad turns a score into P, and dP = dy · v into dS = scale · P · (dP − dy · y).
	void compute_score_grad(float &s, float &dp, int key, float scale) const {
		s = exp2_approx(keys.contains(key) ? s * (scale * LOG2_E) - log_sum_exp : masked_score());
		dp = scale * s * (dp - delta);
	}
};

inline QueryStats load_query_stats(Range32 queries, int index, const Range *key_ranges, const float *stats) {
	long query = queries.start + index;
	if (query >= queries.end) return {};
	const float *query_stats = stats + head_index(query) * (1 + gridDim.z);
	float delta = 0;
	for (int slice = 0; slice < gridDim.z; slice++) delta += query_stats[1 + slice];
	return {key_ranges[query], query_stats[0], delta};
}

// attend_grad_queries sets dQ = dS × K.
TILED_KERNEL attend_grad_queries(float *dq, const float *stats, const Operand *q, const Operand *dy, const Operand *k, const Operand *v,
		const Tile *tiles, const Range *key_ranges, long group_size, long head_size, float scale) {
	OperandPair queries = {{q, 1}, {dy, 1}, tiles[blockIdx.x].queries}, keys = {{k, group_size}, {v, group_size}, tiles[blockIdx.x].keys};
	QueryStats stats_of_row[2];
	UNROLLED(r, 2) stats_of_row[r] = load_query_stats(queries.rows, get_fragment_row(2 * r), key_ranges, stats);
	Fragment<SLICE_SIZE> sums = {};
	for (bool outer_loaded = false; keys.rows.start < keys.rows.end; keys.rows.start += TILE) {
		Fragment<TILE> s = {}, dp = {};
		compute_scores<true>(s, dp, queries, keys, outer_loaded);
		UNROLLED(n, TILE / 8) UNROLLED(e, 4) stats_of_row[e / 2].compute_score_grad(s[n][e], dp[n][e], keys.rows.start + get_fragment_col(n, e), scale);
		accumulate_nn(sums, dp, get_shared_tile(INNER_FIRST));
	}
	store_fragment(dq, sums, queries.rows, head_size);
}

// attend_grad_keys sets dK = dSᵀ × Q and dV = Pᵀ × dY, separately for each query head. A
// block has 64 of the count keys, and tile_ranges gives the tiles that may attend to them.
TILED_KERNEL attend_grad_keys(float *dk, float *dv, const Range *tile_ranges, long count,
		const float *stats, const Operand *q, const Operand *dy, const Operand *k, const Operand *v,
		const Tile *tiles, const Range *key_ranges, long group_size, long head_size, float scale) {
	__shared__ QueryStats stats_of_col[TILE];
	long first = (long)blockIdx.x * TILE;
	OperandPair keys = {{k, group_size}, {v, group_size}, {first, min(first + TILE, count)}}, queries = {{q, 1}, {dy, 1}, {}};
	Fragment<SLICE_SIZE> key_sums = {}, value_sums = {};
	bool outer_loaded = false;
	for (Range32 t = tile_ranges[blockIdx.x]; t.start < t.end; t.start++) {
		Range32 tile_keys = tiles[t.start].keys;
		if (tile_keys.end <= keys.rows.start || keys.rows.end <= tile_keys.start) continue;
		queries.rows = tiles[t.start].queries;
		__syncthreads();
		if (threadIdx.x < TILE) stats_of_col[threadIdx.x] = load_query_stats(queries.rows, threadIdx.x, key_ranges, stats);
		Fragment<TILE> s = {}, dp = {};
		compute_scores<true>(s, dp, keys, queries, outer_loaded);
		UNROLLED(n, TILE / 8) UNROLLED(e, 4) stats_of_col[get_fragment_col(n, e)].compute_score_grad(s[n][e], dp[n][e], keys.rows.start + get_fragment_row(e), scale);
		accumulate_nn(value_sums, s, get_shared_tile(INNER_SECOND));
		accumulate_nn(key_sums, dp, get_shared_tile(INNER_FIRST));
	}
	store_fragment(dk, key_sums, keys.rows, head_size);
	store_fragment(dv, value_sums, keys.rows, head_size);
}
