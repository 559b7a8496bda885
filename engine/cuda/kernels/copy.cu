inline void transfer_quad(float *dst, const void *src, long type, long n, bool add) {
	long i = 4 * thread_index();
	if (i >= n) return;
	Quad q = load_quad(src, type, i, n - i);
	store_quad(dst, i, n - i, add ? load_quad(dst, i, n - i) + q : q);
}

KERNEL run_transfer(float *dst, const void *src, long type, long n, long add) { transfer_quad(dst, src, type, n, add); }

struct Transfer { float *dst; const float *src; long n, add; };

KERNEL run_transfers(const Transfer *list) {
	Transfer t = list[blockIdx.y];
	transfer_quad(t.dst, t.src, F32, t.n, t.add);
}

struct RowCopy { long to, from; };

// copy_rows takes copies sorted by destination. The threads of the first copy to a
// row perform all the copies to it, in order.
KERNEL copy_rows(float *dst, const void *src, long type, const RowCopy *copies, long count, long cols, long add) {
	auto [i, col] = get_quad_index(cols);
	if (i >= count || (i > 0 && copies[i - 1].to == copies[i].to)) return;
	long to = copies[i].to, remaining = cols - col;
	Quad sum = load_quad(add ? dst : nullptr, to * cols + col, remaining);
	for (; i < count && copies[i].to == to; i++) {
		Quad q = load_quad(src, type, copies[i].from * cols + col, remaining);
		sum = add ? sum + q : q;
	}
	store_quad(dst, to * cols + col, remaining, sum);
}
