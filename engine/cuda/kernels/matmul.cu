// cast_rows casts a matrix to operands, and pads its rows with zeros to stride.
KERNEL cast_rows(Operand *dst, const void *src, long type, long rows, long cols, long stride) {
	auto [row, col] = get_quad_index(stride);
	if (row < rows) store_operands(dst, row * stride + col, load_quad(src, type, row * cols + col, cols - col));
}

// apply_epilogue sets c = addend + bias + sums. The row stride of sums is stride.
KERNEL apply_epilogue(float *c, const float *addend, const float *bias, const float *sums, long rows, long cols, long stride) {
	auto [row, col] = get_quad_index(cols);
	if (row >= rows) return;
	long offset = row * cols + col, remaining = cols - col;
	store_quad(c, offset, remaining, load_quad(addend, offset, remaining) + load_quad(bias, col, remaining) + load_quad(sums, row * stride + col, remaining));
}
