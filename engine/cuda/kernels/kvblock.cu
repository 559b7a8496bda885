// Packing of KV blocks before tiled attention, and the GQA reduction after it.

// A KVBlock holds the keys and values in [start, end).
struct KVBlock { const float *keys, *values; long start, end; };

struct KeyRow { const float *key, *value; };

inline KeyRow find_key(const KVBlock *blocks, long count, long key, long cols) {
	long low = 0;
	for (long high = count - 1; low < high;) {
		long middle = (low + high) / 2;
		if (blocks[middle].end > key) high = middle;
		else low = middle + 1;
	}
	long offset = (key - blocks[low].start) * cols;
	return {blocks[low].keys + offset, blocks[low].values + offset};
}

// pack_kv_blocks concatenates the KV blocks as operands, each head padded with zeros.
KERNEL pack_kv_blocks(Operand *keys, Operand *values, const KVBlock *blocks, long count, long heads, long size, long padded) {
	auto [head, col] = get_quad_index(padded);
	if (head >= blocks[count - 1].end * heads) return;
	KeyRow row = find_key(blocks, count, head / heads, heads * size);
	long offset = head % heads * size + col;
	store_operands(keys, head * padded + col, load_quad(row.key, offset, size - col));
	store_operands(values, head * padded + col, load_quad(row.value, offset, size - col));
}

// sum_query_groups reduces x, which is [heads, group_size, size], over its second dimension.
KERNEL sum_query_groups(float *sums, const float *x, long heads, long group_size, long size) {
	auto [head, col] = get_quad_index(size);
	if (head >= heads) return;
	Quad sum = {};
	for (long group_index = 0; group_index < group_size; group_index++) sum = sum + load_quad(x, (head * group_size + group_index) * size + col, size - col);
	store_quad(sums, head * size + col, size - col, sum);
}
