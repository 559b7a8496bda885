enum Activation { SILU, GELU, GELU_TANH, QUICK_GELU }; // as engine.Activation

// A Gate is Φ(x) and Φ′(x), for an activation x · Φ(x).
struct Gate { float phi, derivative; };

inline Gate compute_gate(long f, float x) {
	if (f == GELU) return {erfcf(-0.70710678f * x) / 2, 0.39894228f * expf(-x * x / 2)};
	float c1 = f == SILU ? 1 : f == QUICK_GELU ? 1.702f : 1.59576912f, c3 = f == GELU_TANH ? 0.044715f * c1 : 0;
	float phi = 1 / (1 + expf(-x * (c1 + c3 * x * x)));
	return {phi, phi * (1 - phi) * (c1 + 3 * c3 * x * x)};
}

KERNEL activate(long f, float *y, Operand *y_copy, const float *x, const float *gated, long n) {
	long i = 4 * thread_index();
	if (i >= n) return;
	Quad q = load_quad(x, i, n - i), g = load_quad(gated, i, n - i, 1);
	UNROLLED(j, 4) q[j] = q[j] * compute_gate(f, q[j]).phi * g[j];
	store_quad(y, i, n - i, q);
	store_operands(y_copy, i, q);
}

KERNEL activate_grad(long f, float *dx, Operand *dx_copy, float *dgated, Operand *dgated_copy,
		const float *dy, const float *x, const float *gated, long n) {
	long i = 4 * thread_index();
	if (i >= n) return;
	Quad d = load_quad(dy, i, n - i), q = load_quad(x, i, n - i), g = load_quad(gated, i, n - i, 1), dq, dg;
	UNROLLED(j, 4) {
		Gate c = compute_gate(f, q[j]);
		dq[j] = d[j] * g[j] * (c.phi + q[j] * c.derivative);
		dg[j] = d[j] * q[j] * c.phi;
	}
	store_quad(dgated, i, n - i, dg);
	store_operands(dgated_copy, i, dg);
	store_quad(dx, i, n - i, dq);
	store_operands(dx_copy, i, dq);
}
