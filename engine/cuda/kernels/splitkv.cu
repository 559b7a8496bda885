// Split-KV attention for a decoding step, in float32, reading the KV caches in place. Each
// query's keys are divided into splits, so that even one query occupies the GPU.

constexpr int SPLIT_KEYS = 64, SPLIT_WARPS = 8, SPLIT_COLS = 128;

struct Split { long query, start, end; };

// attend_splits has a grid of [split, key head, 8 of its query heads], and a warp for
// each of those heads, so that the keys are loaded once for all. For each head it
// writes size sums of exp(score − max) · value, then the maximum and the sum of the weights.
KERNEL attend_splits(float *partials, const float *q, const Split *splits, const KVBlock *blocks, long count, long group_size, long size, float scale) {
	__shared__ KeyRow rows[SPLIT_KEYS];
	__shared__ float tile[SPLIT_KEYS][SPLIT_COLS + 1], weights[SPLIT_WARPS][SPLIT_KEYS]; // + 1 avoids bank conflicts
	Split split = splits[blockIdx.x];
	int keys = split.end - split.start;
	long group_index = blockIdx.z * SPLIT_WARPS + warp_id(), heads = gridDim.y * group_size, head = blockIdx.y * group_size + group_index;
	bool active = group_index < group_size;
	if (threadIdx.x < keys) rows[threadIdx.x] = find_key(blocks, count, split.start + threadIdx.x, gridDim.y * size);

	// load_tile loads key or value columns from first on, and returns how many this warp processes.
	auto load_tile = [&](bool values, long first) {
		__syncthreads();
		Quad loaded[SPLIT_KEYS / SPLIT_WARPS];
		long col = first + 4 * lane_id();
		UNROLLED(i, SPLIT_KEYS / SPLIT_WARPS) {
			int key = i * SPLIT_WARPS + warp_id();
			loaded[i] = load_quad(key >= keys ? nullptr : values ? rows[key].value : rows[key].key, blockIdx.y * size + col, size - col);
		}
		UNROLLED(i, SPLIT_KEYS / SPLIT_WARPS) UNROLLED(j, 4) tile[i * SPLIT_WARPS + warp_id()][4 * lane_id() + j] = loaded[i][j];
		__syncthreads();
		return active ? (int)min(size - first, (long)SPLIT_COLS) : 0;
	};

	float scores[2] = {}; // of keys lane and lane + 32
	for (long first = 0; first < size; first += SPLIT_COLS) {
		for (int col = 0, cols = load_tile(false, first); col < cols; col++) {
			float element = q[(split.query * heads + head) * size + first + col];
			UNROLLED(i, 2) scores[i] += element * tile[lane_id() + 32 * i][col];
		}
	}
	UNROLLED(i, 2) scores[i] = lane_id() + 32 * i < keys ? scores[i] * scale : LOWEST;
	float max_value = reduce_lanes<Max>(fmaxf(scores[0], scores[1]));
	UNROLLED(i, 2) weights[warp_id()][lane_id() + 32 * i] = scores[i] = expf(scores[i] - max_value);
	float total = reduce_lanes<Sum>(scores[0] + scores[1]);

	long partial = (blockIdx.x * heads + head) * (size + 2);
	if (active && lane_id() == 0) partials[partial + size] = max_value, partials[partial + size + 1] = total;
	for (long first = 0; first < size; first += SPLIT_COLS) {
		for (int col = lane_id(), cols = load_tile(true, first); col < cols; col += 32) {
			float sum = 0;
			for (int key = 0; key < keys; key++) sum += weights[warp_id()][key] * tile[key][col];
			partials[partial + first + col] = sum;
		}
	}
}

// reduce_splits computes each element of y from the partial results of its query's splits.
KERNEL reduce_splits(float *y, const float *partials, const Range *splits, long queries, long heads, long size) {
	long i = thread_index(), query = i / (heads * size), head = i / size % heads;
	if (query >= queries) return;
	Range query_splits = splits[query];
	auto partial = [=](long split) { return partials + (split * heads + head) * (size + 2); };
	float max_value = LOWEST, sum = 0, total = 0;
	for (long split = query_splits.start; split < query_splits.end; split++) max_value = fmaxf(max_value, partial(split)[size]);
	for (long split = query_splits.start; split < query_splits.end; split++) {
		float weight = expf(partial(split)[size] - max_value);
		sum += weight * partial(split)[i % size];
		total += weight * partial(split)[size + 1];
	}
	y[i] = sum / total;
}
