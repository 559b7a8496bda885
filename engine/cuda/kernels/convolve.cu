// unfold_pixels (im2col) writes a row with the 3 × 3 window of each of the pixels
// [first, first + rows) of an image, channel by channel as in a filter.
KERNEL unfold_pixels(Operand *dst, const float *x, long first, long rows, long stride, long height, long width, long channels) {
	auto [row, col] = get_quad_index(stride);
	if (row >= rows) return;
	long line = (first + row) / width, column = (first + row) % width;
	Quad q;
	UNROLLED(j, 4) {
		long channel = (col + j) / 9, tap = (col + j) % 9, y = line + tap / 3 - 1, z = column + tap % 3 - 1;
		bool inside = channel < channels && 0 <= y && y < height && 0 <= z && z < width;
		q[j] = inside ? x[(y * width + z) * channels + channel] : 0;
	}
	store_operands(dst, row * stride + col, q);
}

// flip_filter converts [out, in, 3, 3] to the [in, out, 3, 3] filter of the transposed convolution.
KERNEL flip_filter(Operand *dst, const void *weight, long type, long in, long out, long stride) {
	auto [row, col] = get_quad_index(stride);
	if (row >= in) return;
	Quad q;
	UNROLLED(j, 4) {
		long channel = (col + j) / 9, tap = 8 - (col + j) % 9;
		q[j] = load_quad(weight, type, (channel * in + row) * 9 + tap, channel < out)[0];
	}
	store_operands(dst, row * stride + col, q);
}
