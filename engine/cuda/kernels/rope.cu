// apply_rope treats x as count heads of size elements. Each row of cos_sin applies to heads of them.
KERNEL apply_rope(float *y, const float *x, const float *cos_sin, long count, long heads, long size, long half, float sign) {
	auto [head, col] = get_quad_index(half);
	if (head >= count) return;
	long offset = head * size + col, table_offset = head / heads * 2 * half + col, remaining = half - col;
	Quad a = load_quad(x, offset, remaining), b = load_quad(x, offset + half, remaining), c = load_quad(cos_sin, table_offset, remaining), s = load_quad(cos_sin, table_offset + half, remaining), p, q;
	UNROLLED(j, 4) {
		p[j] = a[j] * c[j] - b[j] * s[j] * sign;
		q[j] = b[j] * c[j] + a[j] * s[j] * sign;
	}
	store_quad(y, offset, remaining, p);
	store_quad(y, offset + half, remaining, q);
}
