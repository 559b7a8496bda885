// The driver, with cuda.h's own signatures. It rejects what a real one would, and
// exposes bugs: new memory holds NaNs, and ends at a guard page.

#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "shim.h"

std::mutex api_mutex;

struct CUctx_st { size_t used; };
struct CUevent_st { size_t work_count; }; // the number of work items enqueued before it
struct CUfunc_st { const Kernel *kernel; unsigned shared = 48 << 10; };

namespace {

constexpr int DEVICE_COUNT = 2, MAX_SHARED_BYTES = 99 << 10; // the lowest limit of any supported GPU

struct Allocation { size_t size; CUcontext context; };

bool started;
CUctx_st contexts[DEVICE_COUNT];
thread_local std::vector<CUcontext> current;
std::map<char *, Allocation, std::greater<>> allocations;
std::deque<std::function<void()>> queue;
size_t completed_count;

size_t get_total_memory() {
	const char *mebibytes = getenv("SKETCHLAB_SHIM_MEMORY");
	return (mebibytes ? atol(mebibytes) : 16 << 10) << 20;
}

size_t get_free_memory() { return get_total_memory() - std::min(current.back()->used, get_total_memory()); }

size_t get_page_size() { return getpagesize(); }
size_t round_to_pages(size_t size) { return (size + get_page_size() - 1) / get_page_size() * get_page_size(); }

// allocate_guarded returns the end of new memory that has a guard page on each side.
char *allocate_guarded(size_t size) {
	char *all = (char *)mmap(nullptr, round_to_pages(size) + 2 * get_page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (all == MAP_FAILED || mprotect(all + get_page_size(), round_to_pages(size), PROT_READ | PROT_WRITE)) abort_with_error("the host is out of memory");
	return all + get_page_size() + round_to_pages(size);
}

void run_until(size_t count) {
	for (; completed_count < count; completed_count++) queue.front()(), queue.pop_front();
}

} // namespace

bool has_context() { return !current.empty(); }

bool is_device_range(const void *start, size_t size) {
	auto found = allocations.lower_bound((char *)start);
	return found != allocations.end() && (char *)start + size <= found->first + found->second.size;
}

void enqueue(std::function<void()> work) { queue.push_back(work); }
void drain_queue() { run_until(completed_count + queue.size()); }

#define REQUIRE(condition, error) \
	if (!(condition)) return CUDA_ERROR_##error
#define STARTED \
	std::lock_guard lock(api_mutex); \
	REQUIRE(started, NOT_INITIALIZED)
#define IN_CONTEXT \
	STARTED; \
	REQUIRE(has_context(), INVALID_CONTEXT)
#define SUCCEED(...) return (__VA_ARGS__), CUDA_SUCCESS

CUresult cuInit(unsigned) {
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	REQUIRE(!visible || *visible, NO_DEVICE);
	SUCCEED(started = true);
}

CUresult cuDriverGetVersion(int *version) { SUCCEED(*version = 12000); }
CUresult cuDeviceGetCount(int *count) { STARTED; SUCCEED(*count = DEVICE_COUNT); }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { STARTED; SUCCEED(strncpy(name, "host shim", size)); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { STARTED; SUCCEED(*bytes = get_total_memory()); }

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	STARTED;
	REQUIRE(0 <= ordinal && ordinal < DEVICE_COUNT, INVALID_DEVICE);
	SUCCEED(*device = ordinal);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
	STARTED;
	bool major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
	REQUIRE(major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, NOT_SUPPORTED);
	SUCCEED(*value = major ? 9 : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { STARTED; SUCCEED(*context = &contexts[device]); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { STARTED; SUCCEED(current.push_back(context)); }
CUresult cuCtxPopCurrent(CUcontext *context) { IN_CONTEXT; SUCCEED(*context = current.back(), current.pop_back()); }

CUresult cuMemGetInfo(size_t *free, size_t *total) { IN_CONTEXT; SUCCEED(*free = get_free_memory(), *total = get_total_memory()); }

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
	IN_CONTEXT;
	REQUIRE(size > 0, INVALID_VALUE);
	REQUIRE(size <= get_free_memory(), OUT_OF_MEMORY);
	size = (size + 255) / 256 * 256;
	char *start = allocate_guarded(size) - size;
	allocations[start] = {size, current.back()}, current.back()->used += size;
	SUCCEED(*pointer = (CUdeviceptr)memset(start, 0xff, size));
}

CUresult cuMemFree(CUdeviceptr pointer) {
	IN_CONTEXT;
	REQUIRE(allocations.count((char *)pointer), INVALID_VALUE);
	Allocation a = allocations.extract((char *)pointer).mapped();
	a.context->used -= a.size;
	SUCCEED(munmap((char *)pointer + a.size - round_to_pages(a.size) - get_page_size(), round_to_pages(a.size) + 2 * get_page_size()));
}

CUresult cuMemAllocHost(void **pointer, size_t size) { IN_CONTEXT; SUCCEED(*pointer = malloc(size)); }
CUresult cuMemFreeHost(void *pointer) { IN_CONTEXT; SUCCEED(free(pointer)); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t size, CUstream) {
	IN_CONTEXT;
	REQUIRE(is_device_range((void *)dst, size), INVALID_VALUE);
	SUCCEED(enqueue([=] { memcpy((void *)dst, src, size); }));
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t size, CUstream) {
	IN_CONTEXT;
	REQUIRE(is_device_range((void *)src, size), INVALID_VALUE);
	SUCCEED(enqueue([=] { memcpy(dst, (void *)src, size); }));
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t size, CUstream) {
	IN_CONTEXT;
	REQUIRE(is_device_range((void *)dst, size), INVALID_VALUE);
	SUCCEED(enqueue([=] { memset((void *)dst, value, size); }));
}

CUresult cuStreamCreate(CUstream *stream, unsigned) { IN_CONTEXT; SUCCEED(*stream = (CUstream)malloc(1)); }
CUresult cuStreamDestroy(CUstream stream) { IN_CONTEXT; SUCCEED(free(stream)); }
CUresult cuStreamSynchronize(CUstream) { IN_CONTEXT; SUCCEED(drain_queue()); }
CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuEventCreate(CUevent *event, unsigned) { IN_CONTEXT; SUCCEED(*event = new CUevent_st{}); }
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT; SUCCEED(delete event); }
CUresult cuEventRecord(CUevent event, CUstream) { IN_CONTEXT; SUCCEED(event->work_count = completed_count + queue.size()); }
CUresult cuEventSynchronize(CUevent event) { IN_CONTEXT; SUCCEED(run_until(event->work_count)); }

// An image is the path of the library that nvrtc.cc has built.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
	IN_CONTEXT;
	REQUIRE(*module = (CUmodule)dlopen((const char *)image, RTLD_NOW), INVALID_IMAGE);
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule) { IN_CONTEXT; return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
	IN_CONTEXT;
	auto kernel = (const Kernel *)dlsym(module, (std::string(name) + "_entry").c_str());
	REQUIRE(kernel, NOT_FOUND);
	SUCCEED(*function = new CUfunc_st{kernel});
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
	IN_CONTEXT;
	REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= MAX_SHARED_BYTES, INVALID_VALUE);
	SUCCEED(function->shared = value);
}

// Blocks and threads run in ascending or descending order, chosen at random for each
// launch, so a result that depends on their order is not reproducible.
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y, unsigned threads_z,
		unsigned shared, CUstream, void **arguments, void **) {
	IN_CONTEXT;
	REQUIRE(x - 1 < 0x7fffffff && y - 1 < 0xffff && z - 1 < 0xffff && threads - 1 < 1024 && shared <= function->shared, INVALID_VALUE);
	REQUIRE(threads % 32 == 0 && threads_y * threads_z == 1, NOT_SUPPORTED);
	std::vector<unsigned long> words;
	for (int i = 0; i < function->kernel->arguments; i++) words.push_back(*(unsigned long *)arguments[i]);
	bool reverse = random() % 2;
	SUCCEED(enqueue([=] {
		static char *shared_end = allocate_guarded(MAX_SHARED_BYTES);
		std::function<void()> kernel = [&] { function->kernel->call(words.data()); };
		gridDim = {x, y, z}, blockDim = {threads, 1, 1}, block_memory = shared_end - shared;
		for (size_t blocks = (size_t)x * y * z, step = 0; step < blocks; step++) {
			size_t block = reverse ? blocks - 1 - step : step;
			blockIdx = {unsigned(block % x), unsigned(block / x % y), unsigned(block / x / y)};
			memset(block_memory, 0xff, shared);
			run_block(kernel, reverse);
		}
	}));
}
