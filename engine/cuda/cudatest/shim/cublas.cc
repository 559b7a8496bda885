// cublasGemmEx. It also rejects what would make the real one slow: an
// address, or a column's length, that is not a multiple of 16 bytes.

#include <cstdint>
#include <cstring>
#include <vector>

#include "shim.h"

namespace {

enum { SUCCESS, NOT_INITIALIZED, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum { R_32F = 0, R_16BF = 14, COMPUTE_32F = 68, COMPUTE_32F_PEDANTIC = 69 };

// A Matrix is column-major, and rows × cols as it is stored.
struct Matrix {
	const void *data;
	int type;
	size_t rows, cols, stride;
	bool transposed;

	Matrix(const void *data, int type, int rows, int cols, int stride, bool transposed)
		: data(data), type(type), rows(transposed ? cols : rows), cols(transposed ? rows : cols), stride(stride), transposed(transposed) {}

	size_t size() const { return type == R_32F ? 4 : 2; }
	bool is_valid() const { return rows <= stride && is_device_range(data, ((cols - 1) * stride + rows) * size()); }
	bool is_aligned() const { return ((uintptr_t)data | rows * size() | stride * size()) % 16 == 0; }

	// to_dense returns the matrix, transposed if requested, as contiguous floats.
	std::vector<float> to_dense() const {
		std::vector<float> x(rows * cols);
		for (size_t j = 0; j < cols; j++) {
			for (size_t i = 0; i < rows; i++) {
				uint32_t bits = type == R_32F ? ((const uint32_t *)data)[j * stride + i] : ((const uint16_t *)data)[j * stride + i] << 16;
				memcpy(&x[transposed ? i * cols + j : j * rows + i], &bits, 4);
			}
		}
		return x;
	}
};

} // namespace

extern "C" {

const char *cublasGetStatusString(int status) {
	return status == INVALID_VALUE ? "CUBLAS_STATUS_INVALID_VALUE" : status == NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_NOT_INITIALIZED";
}

// A handle holds its stream.
int cublasCreate_v2(void ***handle) { return has_context() ? *handle = new void *(), SUCCESS : NOT_INITIALIZED; }
int cublasDestroy_v2(void **handle) { return delete handle, SUCCESS; }
int cublasSetStream_v2(void **handle, void *stream) { return *handle = stream, SUCCESS; }

int cublasGemmEx(void **handle, int transa, int transb, int m, int n, int k, const float *alpha, const void *A, int Atype, int lda,
		const void *B, int Btype, int ldb, const float *beta, float *C, int Ctype, int ldc, int computeType, int algo) {
	std::lock_guard lock(api_mutex);
	Matrix a(A, Atype, m, k, lda, transa), b(B, Btype, k, n, ldb, transb), c(C, Ctype, m, n, ldc, false);
	if (!has_context() || !*handle) return NOT_INITIALIZED;
	if (m < 1 || n < 1 || k < 1 || !a.is_valid() || !b.is_valid() || !c.is_valid()) return INVALID_VALUE;
	if (Atype != Btype || (Atype != R_32F && Atype != R_16BF) || Ctype != R_32F || algo != -1 ||
		(computeType != COMPUTE_32F && computeType != COMPUTE_32F_PEDANTIC) || !a.is_aligned() || !b.is_aligned() || !c.is_aligned()) return NOT_SUPPORTED;
	enqueue([=, alpha = *alpha, beta = *beta] {
		std::vector<float> left = a.to_dense(), right = b.to_dense();
		for (size_t j = 0; j < n; j++) {
			std::vector<float> sums(m);
			for (size_t l = 0; l < k; l++)
				for (size_t i = 0; i < m; i++) sums[i] += left[l * m + i] * right[j * k + l];
			for (size_t i = 0; i < m; i++) C[j * ldc + i] = alpha * sums[i] + (beta ? beta * C[j * ldc + i] : 0);
		}
	});
	return SUCCESS;
}

}
