// A block's threads are coroutines. Each warp runs to its next barrier before the next
// warp starts, so that a missing barrier gives a wrong result deterministically.

#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "shim.h"

Dim threadIdx, blockIdx, blockDim, gridDim;
char *block_memory;

namespace {

enum State { FINISHED, IN_WARP, AT_BARRIER };

struct Copy { void *dst; const void *src; };

struct Thread {
	bool started;
	jmp_buf context_buffer; // unlike swapcontext, a jump makes no system call
	State state;
	void (*call)(void *const *);
	std::vector<Copy> copies;
};

Thread threads[1024];
void *states[32];
jmp_buf scheduler;
const std::function<void()> *running;
bool on_own_stack;

void suspend_thread(State state) {
	if (!on_own_stack) abort_with_error("some lanes of a warp wait for one that has finished");
	threads[threadIdx.x].state = state;
	if (!_setjmp(threads[threadIdx.x].context_buffer)) _longjmp(scheduler, 1);
}

void run_thread_loop() {
	for (;;) (*running)(), suspend_thread(FINISHED);
}

State resume_thread(unsigned index) {
	Thread &t = threads[index];
	threadIdx.x = index, on_own_stack = true;
	if (!_setjmp(scheduler)) {
		if (t.started) _longjmp(t.context_buffer, 1);
		ucontext_t context;
		getcontext(&context);
		context.uc_stack.ss_sp = malloc(context.uc_stack.ss_size = 64 << 10);
		makecontext(&context, run_thread_loop, 0);
		t.started = true;
		setcontext(&context);
	}
	return threads[index].state;
}

// run_warp runs a warp to its next barrier, or to its end.
State run_warp(unsigned warp, bool first_phase, bool reverse) {
	auto thread = [=](unsigned step) { return 32 * warp + (reverse ? 31 - step : step); };
	for (;; first_phase = false) {
		State state = resume_thread(thread(0));
		for (unsigned step = 1; step < 32; step++) {
			if (first_phase && state == FINISHED) { // a lane that never waits needs no stack
				threadIdx.x = thread(step), on_own_stack = false;
				(*running)();
			} else if (resume_thread(thread(step)) != state || (state == IN_WARP && threads[thread(step)].call != threads[thread(0)].call)) {
				abort_with_error("the lanes of a warp diverge at a synchronization point");
			}
		}
		if (state != IN_WARP) return state;
		threads[thread(0)].call(states);
	}
}

} // namespace

void run_block(const std::function<void()> &kernel, bool reverse) {
	running = &kernel;
	unsigned warps = blockDim.x / 32;
	for (bool first_phase = true;; first_phase = false) {
		unsigned waiting = 0;
		for (unsigned step = 0; step < warps; step++) waiting += run_warp(reverse ? warps - 1 - step : step, first_phase, reverse) == AT_BARRIER;
		if (waiting == 0) return;
		if (waiting < warps) abort_with_error("some warps of a block miss a barrier");
	}
}

void __syncthreads() { suspend_thread(AT_BARRIER); }

void run_warp_collective(void (*call)(void *const *), void *state) {
	threads[threadIdx.x].call = call, states[threadIdx.x % 32] = state;
	suspend_thread(IN_WARP);
}

void copy_async(void *dst, const void *src, bool present) {
	if (((uintptr_t)dst | (uintptr_t)src) % 16) abort_with_error("cp.async is not aligned");
	memset(dst, 0xff, 16);
	threads[threadIdx.x].copies.push_back({dst, present ? src : nullptr});
}

void await_copies() {
	for (Copy c : threads[threadIdx.x].copies) c.src ? memcpy(c.dst, c.src, 16) : memset(c.dst, 0, 16);
	threads[threadIdx.x].copies.clear();
}

void abort_with_error(const char *message) {
	fprintf(stderr, "CUDA shim: %s, in block (%u, %u, %u)\n", message, blockIdx.x, blockIdx.y, blockIdx.z);
	abort();
}
