// A block takes one row. A norm's result is u · weight + bias, u = (x − mean) · scale.
struct Moments { float mean, scale; };

inline Moments compute_moments(const float *x, long cols, bool centered, float epsilon) {
	float mean = 0, squares = 0;
	if (centered) {
		FOR_ROW_QUADS(col, cols) {
			Quad q = load_quad(x, col, cols - col);
			UNROLLED(j, 4) mean += q[j];
		}
		mean = reduce_block<Sum>(mean) / cols;
	}
	FOR_ROW_QUADS(col, cols) {
		Quad q = load_quad(x, col, cols - col, mean);
		UNROLLED(j, 4) squares += (q[j] - mean) * (q[j] - mean);
	}
	return {mean, 1 / sqrtf(reduce_block<Sum>(squares) / cols + epsilon)};
}

KERNEL normalize(float *y, Operand *y_copy, const float *x, const float *weight, const float *bias, long cols,
		long centered, float epsilon, float offset) {
	long row = blockIdx.x * cols;
	Moments m = compute_moments(x + row, cols, centered, epsilon);
	FOR_ROW_QUADS(col, cols) {
		long remaining = cols - col;
		Quad q = load_quad(x, row + col, remaining), w = load_quad(weight, col, remaining), b = load_quad(bias, col, remaining);
		UNROLLED(j, 4) q[j] = (q[j] - m.mean) * m.scale * (w[j] + offset) + b[j];
		store_quad(y, row + col, remaining, q);
		store_operands(y_copy, row + col, q);
	}
}

// With du = dy · weight, dx = scale · (du − u · mean(du · u) − mean(du)), the last
// term only if centered.
KERNEL normalize_grad(float *dx, Moments *moments, const float *dy, const float *x, const float *weight, long cols,
		long centered, float epsilon, float offset, long add) {
	long row = blockIdx.x * cols;
	Moments m = compute_moments(x + row, cols, centered, epsilon);
	if (threadIdx.x == 0) moments[blockIdx.x] = m;
	if (!dx) return;
	Quad u, du;
	auto read = [&](long col) {
		Quad w = load_quad(weight, col, cols - col);
		u = load_quad(x, row + col, cols - col), du = load_quad(dy, row + col, cols - col);
		UNROLLED(j, 4) u[j] = (u[j] - m.mean) * m.scale, du[j] *= w[j] + offset;
	};
	float dot_mean = 0, grad_mean = 0;
	FOR_ROW_QUADS(col, cols) {
		read(col);
		UNROLLED(j, 4) dot_mean += du[j] * u[j], grad_mean += du[j];
	}
	dot_mean = reduce_block<Sum>(dot_mean) / cols;
	grad_mean = centered ? reduce_block<Sum>(grad_mean) / cols : 0;
	FOR_ROW_QUADS(col, cols) {
		read(col);
		Quad q = load_quad(add ? dx : nullptr, row + col, cols - col);
		UNROLLED(j, 4) q[j] += m.scale * (du[j] - u[j] * dot_mean - grad_mean);
		store_quad(dx, row + col, cols - col, q);
	}
}

// sum_weight_grads sums dy · u.
KERNEL sum_weight_grads(float *sums, long rows, long cols, long split_rows, long add, const float *dy, const float *x, const Moments *moments) {
	reduce_columns(sums, rows, cols, split_rows, add, [=](long row, long col) {
		Quad q = load_quad(x, row * cols + col, cols - col), d = load_quad(dy, row * cols + col, cols - col);
		Moments m = moments[row];
		UNROLLED(j, 4) q[j] = (q[j] - m.mean) * m.scale * d[j];
		return q;
	});
}
