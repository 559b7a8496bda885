// arg_max writes each row's maximum and its first column, which is exact in a float.
// A NaN is selected only in column 0, as in a sequential loop that compares with >.
KERNEL arg_max(float *results, const float *x, long cols) {
	x += blockIdx.x * cols;
	float thread_max = x[0], column = 0;
	FOR_ROW_QUADS(col, cols) {
		Quad q = load_quad(x, col, cols - col, thread_max);
		UNROLLED(j, 4) if (q[j] > thread_max) thread_max = q[j], column = col + j;
	}
	float max_value = reduce_block<Max>(thread_max);
	column = -reduce_block<Max>(thread_max < max_value ? LOWEST : -column);
	if (threadIdx.x == 0) results[2 * blockIdx.x] = max_value, results[2 * blockIdx.x + 1] = column;
}
