// gain1 and gain2 are 1 − β, step and correction include the moments' bias corrections,
// and decay_factor is 1 − learning rate · weight decay.
KERNEL adamw(float *weights, float *grads, float *mean, float *variance, long n,
		float grad_scale, float gain1, float gain2, float step, float correction, float epsilon, float decay_factor) {
	long i = 4 * thread_index(), remaining = n - i;
	Quad w = load_quad(weights, i, remaining), g = load_quad(grads, i, remaining), m = load_quad(mean, i, remaining), v = load_quad(variance, i, remaining);
	UNROLLED(j, 4) {
		float grad = g[j] * grad_scale;
		m[j] += (grad - m[j]) * gain1;
		v[j] += (grad * grad - v[j]) * gain2;
		w[j] = w[j] * decay_factor - step * m[j] / (sqrtf(v[j]) * correction + epsilon);
	}
	store_quad(weights, i, remaining, w);
	store_quad(grads, i, remaining, Quad{});
	store_quad(mean, i, remaining, m);
	store_quad(variance, i, remaining, v);
}
