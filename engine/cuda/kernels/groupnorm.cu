// A group norm's statistics are [images, channels], equal within a group. The
// formulas are those of norm.cu, with means taken over one group of one image.

// sum_centered sums (x − mean) · factor, or (x − mean)² if factor is absent.
KERNEL sum_centered(float *sums, long rows, long cols, long split_rows, long add, const float *x, const float *mean, const float *factor) {
	reduce_columns(sums, rows, cols, split_rows, add, [=](long row, long col) {
		long offset = row * cols + col, remaining = cols - col;
		Quad q = load_quad(x, offset, remaining), m = load_quad(mean, blockIdx.z * cols + col, remaining), f = load_quad(factor, offset, remaining);
		UNROLLED(j, 4) q[j] = (q[j] - m[j]) * (factor ? f[j] : q[j] - m[j]);
		return q;
	});
}

// average_groups converts n per-channel sums, times weight if present, to means over
// each group of group_size channels.
KERNEL average_groups(float *means, const float *sums, const float *weight, long n, long cols, long group_size, long pixels) {
	long i = thread_index();
	if (i >= n) return;
	double sum = 0;
	for (long j = i - i % group_size, end = j + group_size; j < end; j++) sum += sums[j] * (weight ? weight[j % cols] : 1);
	means[i] = sum / (group_size * pixels);
}

// invert_deviations converts each variance to 1 / √(variance + epsilon).
KERNEL invert_deviations(float *x, long n, float epsilon) {
	long i = thread_index();
	if (i < n) x[i] = 1 / sqrtf(x[i] + epsilon);
}

KERNEL scale_elements(float *x, const float *scale, long n) {
	long i = thread_index();
	if (i < n) x[i] *= scale[i];
}

KERNEL normalize_groups(float *y, const float *x, const float *mean, const float *scale, const float *weight, const float *bias,
		long rows, long cols, long pixels) {
	auto [row, col] = get_quad_index(cols);
	if (row >= rows) return;
	long offset = row * cols + col, channel = row / pixels * cols + col, remaining = cols - col;
	Quad q = load_quad(x, offset, remaining), m = load_quad(mean, channel, remaining), s = load_quad(scale, channel, remaining);
	Quad w = load_quad(weight, col, remaining), b = load_quad(bias, col, remaining);
	UNROLLED(j, 4) q[j] = (q[j] - m[j]) * s[j] * w[j] + b[j];
	store_quad(y, offset, remaining, q);
}

// dot_mean is mean(du · u), and grad_mean is mean(du).
KERNEL normalize_groups_grad(float *dx, const float *dy, const float *x, const float *mean, const float *scale, const float *weight,
		const float *dot_mean, const float *grad_mean, long rows, long cols, long pixels, long add) {
	auto [row, col] = get_quad_index(cols);
	if (row >= rows) return;
	long offset = row * cols + col, channel = row / pixels * cols + col, remaining = cols - col;
	Quad q = load_quad(x, offset, remaining), d = load_quad(dy, offset, remaining), w = load_quad(weight, col, remaining), sum = load_quad(add ? dx : nullptr, offset, remaining);
	Quad m = load_quad(mean, channel, remaining), s = load_quad(scale, channel, remaining), a = load_quad(dot_mean, channel, remaining), h = load_quad(grad_mean, channel, remaining);
	UNROLLED(j, 4) sum[j] += s[j] * (d[j] * w[j] - (q[j] - m[j]) * s[j] * a[j] - h[j]);
	store_quad(dx, offset, remaining, sum);
}
