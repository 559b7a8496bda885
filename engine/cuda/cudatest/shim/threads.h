// What the shim gives to compiled kernels.
#pragma once

struct Dim { unsigned x, y, z; };

extern Dim threadIdx, blockIdx, blockDim, gridDim;
extern char *block_memory;

struct Kernel {
	int arguments;
	void (*call)(const unsigned long *words);
};

void __syncthreads();

// run_warp_collective waits until all 32 lanes pass the same call, which receives each lane's state.
void run_warp_collective(void (*call)(void *const *states), void *state);

// copy_async poisons dst immediately, and fills it only in await_copies.
void copy_async(void *dst, const void *src, bool present);
void await_copies();

[[noreturn]] void abort_with_error(const char *message);
