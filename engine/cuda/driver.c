//go:build gpu

// Package cu links libcuda, and exits during initialization if cuInit fails. This file
// defines every driver function that cu references, and nodriver/libcuda.a, an empty
// archive, satisfies its -lcuda. The program therefore starts on any machine, and loads
// the real driver only when a GPU is requested.

#include <cuda.h>
#include <dlfcn.h>

#define QUOTE(...) #__VA_ARGS__
// SYMBOLS stringifies names after cuda.h's macros: cuMemAlloc is cuMemAlloc_v2.
#define SYMBOLS(...) QUOTE(__VA_ARGS__)
#define HIDDEN __attribute__((visibility("hidden")))

static void *driver;

// startDriver stores the handle of libcuda, and calls the real cuInit.
CUresult startDriver(uintptr_t handle) {
	driver = (void *)handle;
	__typeof__(cuInit) *init = dlsym(driver, "cuInit");
	return init ? init(0) : CUDA_ERROR_NOT_FOUND;
}

HIDDEN CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }

#define FORWARD(name, parameters, ...) \
	HIDDEN CUresult name parameters { \
		static __typeof__(name) *_Atomic real; \
		if (!real && driver) real = dlsym(driver, SYMBOLS(name)); \
		return real ? real(__VA_ARGS__) : CUDA_ERROR_NOT_INITIALIZED; \
	}

FORWARD(cuDriverGetVersion, (int *version), version)
FORWARD(cuDeviceGet, (CUdevice *d, int ordinal), d, ordinal)
FORWARD(cuDeviceGetCount, (int *count), count)
FORWARD(cuDeviceGetName, (char *name, int size, CUdevice d), name, size, d)
FORWARD(cuDeviceTotalMem, (size_t *bytes, CUdevice d), bytes, d)
FORWARD(cuDeviceGetAttribute, (int *value, CUdevice_attribute a, CUdevice d), value, a, d)
FORWARD(cuDevicePrimaryCtxRetain, (CUcontext *c, CUdevice d), c, d)
FORWARD(cuDevicePrimaryCtxRelease, (CUdevice d), d)
FORWARD(cuCtxPushCurrent, (CUcontext c), c)
FORWARD(cuCtxPopCurrent, (CUcontext *c), c)
FORWARD(cuMemGetInfo, (size_t *free, size_t *total), free, total)
FORWARD(cuMemAlloc, (CUdeviceptr *p, size_t bytes), p, bytes)
FORWARD(cuMemFree, (CUdeviceptr p), p)
FORWARD(cuMemAllocHost, (void **p, size_t bytes), p, bytes)
FORWARD(cuMemFreeHost, (void *p), p)
FORWARD(cuMemcpyHtoDAsync, (CUdeviceptr dst, const void *src, size_t bytes, CUstream s), dst, src, bytes, s)
FORWARD(cuMemcpyDtoHAsync, (void *dst, CUdeviceptr src, size_t bytes, CUstream s), dst, src, bytes, s)
FORWARD(cuMemsetD8Async, (CUdeviceptr dst, unsigned char value, size_t bytes, CUstream s), dst, value, bytes, s)
FORWARD(cuStreamCreate, (CUstream *s, unsigned flags), s, flags)
FORWARD(cuStreamDestroy, (CUstream s), s)
FORWARD(cuStreamQuery, (CUstream s), s)
FORWARD(cuStreamSynchronize, (CUstream s), s)
FORWARD(cuEventCreate, (CUevent *e, unsigned flags), e, flags)
FORWARD(cuEventDestroy, (CUevent e), e)
FORWARD(cuEventRecord, (CUevent e, CUstream s), e, s)
FORWARD(cuEventSynchronize, (CUevent e), e)
FORWARD(cuModuleLoadData, (CUmodule *m, const void *image), m, image)
FORWARD(cuModuleUnload, (CUmodule m), m)
FORWARD(cuModuleGetFunction, (CUfunction *f, CUmodule m, const char *name), f, m, name)
FORWARD(cuFuncSetAttribute, (CUfunction f, CUfunction_attribute a, int value), f, a, value)
FORWARD(cuLaunchKernel,
	(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
		CUstream s, void **arguments, void **extra),
	f, gx, gy, gz, bx, by, bz, shared, s, arguments, extra)

// The backend calls none of the functions below. To use one, move it to a FORWARD.
HIDDEN CUresult rejectCall(void) { return CUDA_ERROR_NOT_SUPPORTED; }

__asm__(".irp name, " SYMBOLS(
	cuArray3DCreate, cuArray3DGetDescriptor, cuArrayCreate, cuArrayDestroy, cuArrayGetDescriptor, cuCtxCreate,
	cuCtxDestroy, cuCtxDisablePeerAccess, cuCtxEnablePeerAccess, cuCtxGetApiVersion, cuCtxGetCacheConfig,
	cuCtxGetCurrent, cuCtxGetDevice, cuCtxGetFlags, cuCtxGetLimit, cuCtxGetSharedMemConfig,
	cuCtxGetStreamPriorityRange, cuCtxResetPersistingL2Cache, cuCtxSetCacheConfig, cuCtxSetCurrent, cuCtxSetLimit,
	cuCtxSetSharedMemConfig, cuCtxSynchronize, cuDeviceCanAccessPeer, cuDeviceGetP2PAttribute, cuDeviceGetUuid,
	cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxReset, cuDevicePrimaryCtxSetFlags, cuEventElapsedTime,
	cuEventQuery, cuFuncGetAttribute, cuFuncSetCacheConfig, cuFuncSetSharedMemConfig, cuGraphAddChildGraphNode,
	cuGraphAddDependencies, cuGraphAddEmptyNode, cuGraphAddHostNode, cuGraphAddKernelNode, cuGraphAddMemcpyNode,
	cuGraphAddMemsetNode, cuGraphClone, cuGraphCreate, cuGraphDestroy, cuGraphDestroyNode, cuGraphExecDestroy,
	cuGraphGetEdges, cuLinkAddData, cuLinkAddFile, cuLinkComplete, cuLinkCreate, cuLinkDestroy, cuMemAdvise,
	cuMemAllocManaged, cuMemAllocPitch, cuMemGetAddressRange, cuMemPrefetchAsync, cuMemcpy, cuMemcpy2D,
	cuMemcpy2DAsync, cuMemcpy2DUnaligned, cuMemcpy3D, cuMemcpy3DAsync, cuMemcpy3DPeer, cuMemcpy3DPeerAsync,
	cuMemcpyAsync, cuMemcpyAtoA, cuMemcpyAtoD, cuMemcpyAtoH, cuMemcpyAtoHAsync, cuMemcpyDtoA, cuMemcpyDtoD,
	cuMemcpyDtoDAsync, cuMemcpyDtoH, cuMemcpyHtoA, cuMemcpyHtoAAsync, cuMemcpyHtoD, cuMemcpyPeer,
	cuMemcpyPeerAsync, cuMemsetD16, cuMemsetD16Async, cuMemsetD2D16, cuMemsetD2D16Async, cuMemsetD2D32,
	cuMemsetD2D32Async, cuMemsetD2D8, cuMemsetD2D8Async, cuMemsetD32, cuMemsetD32Async, cuMemsetD8,
	cuModuleGetGlobal, cuModuleGetSurfRef, cuModuleGetTexRef, cuModuleLoad, cuModuleLoadDataEx,
	cuModuleLoadFatBinary, cuOccupancyMaxActiveBlocksPerMultiprocessor,
	cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cuPointerGetAttribute, cuPointerSetAttribute,
	cuStreamAttachMemAsync, cuStreamCreateWithPriority, cuStreamGetFlags, cuStreamGetPriority, 
	cuStreamWaitEvent, cuStreamWaitValue32, cuStreamWriteValue32, cuSurfRefGetArray, cuSurfRefSetArray,
	cuTexRefGetAddress, cuTexRefGetAddressMode, cuTexRefGetArray, cuTexRefGetBorderColor, cuTexRefGetFilterMode,
	cuTexRefGetFlags, cuTexRefGetFormat, cuTexRefGetMaxAnisotropy, cuTexRefSetAddress, cuTexRefSetAddress2D,
	cuTexRefSetAddressMode, cuTexRefSetArray, cuTexRefSetBorderColor, cuTexRefSetFilterMode, cuTexRefSetFlags,
	cuTexRefSetFormat, cuTexRefSetMaxAnisotropy, cuTexRefSetMipmapFilterMode, cuTexRefSetMipmapLevelBias,
	cuTexRefSetMipmapLevelClamp
) "\n.globl \\name\n.hidden \\name\n.set \\name, rejectCall\n.endr");
