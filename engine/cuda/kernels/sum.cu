KERNEL add(float *dst, const float *a, const float *b, long n) {
	long i = 4 * thread_index();
	store_quad(dst, i, n - i, load_quad(a, i, n - i) + load_quad(b, i, n - i));
}

KERNEL scale(float *dst, const float *x, float factor, long n) {
	long i = 4 * thread_index();
	Quad q = load_quad(x, i, n - i);
	UNROLLED(j, 4) q[j] *= factor;
	store_quad(dst, i, n - i, q);
}

// sum_squares writes each block's partial sum.
KERNEL sum_squares(float *sums, const float *x, long n) {
	double sum = 0;
	for (long i = 4 * thread_index(); i < n; i += 4L * gridDim.x * blockDim.x) {
		Quad q = load_quad(x, i, n - i);
		sum += q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3];
	}
	float total = reduce_block<Sum>(sum);
	if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

KERNEL sum_rows(float *sums, long rows, long cols, long split_rows, long add, const float *x) {
	reduce_columns(sums, rows, cols, split_rows, add, [=](long row, long col) { return load_quad(x, row * cols + col, cols - col); });
}
