// A block processes one row in two passes: the softmax's maximum and sum, then the gradient.
KERNEL cross_entropy(float *logits, Operand *logits_copy, float *losses, const int *labels, long cols, float scale) {
	long row = blockIdx.x * cols, label = labels[blockIdx.x];
	float thread_max = LOWEST, total = 0;
	FOR_ROW_QUADS(col, cols) {
		Quad q = load_quad(logits, row + col, cols - col, LOWEST);
		float previous_max = thread_max;
		UNROLLED(j, 4) thread_max = fmaxf(thread_max, q[j]);
		total *= expf(previous_max - thread_max);
		UNROLLED(j, 4) total += expf(q[j] - thread_max);
	}
	float max_value = reduce_block<Max>(thread_max);
	total = reduce_block<Sum>(total * expf(thread_max - max_value));
	float gain = scale / total;
	FOR_ROW_QUADS(col, cols) {
		Quad q = load_quad(logits, row + col, cols - col);
		UNROLLED(j, 4) {
			bool is_label = col + j == label;
			if (is_label) losses[blockIdx.x] = max_value - q[j] + logf(total);
			q[j] = expf(q[j] - max_value) * gain - (is_label ? scale : 0);
		}
		store_quad(logits, row + col, cols - col, q);
		store_operands(logits_copy, row + col, q);
	}
}
