//go:build gpu

package cuda

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sketchlab/engine"
)

//go:embed kernels
var kernelFiles embed.FS

// A program is kernels that are compiled together.
type program struct {
	operandType engine.DType
	// sliceSize is the column count of the attention tiles. If 0, the program holds all the other kernels.
	sliceSize int
}

func (p program) buildSource() string {
	files := []string{"kernels/tiles.cuh", "kernels/attention.cu"}
	if p.sliceSize == 0 {
		all, _ := fs.Glob(kernelFiles, "kernels/*.cu") // the pattern is well formed
		files = slices.DeleteFunc(all, func(name string) bool { return slices.Contains(files, name) })
	}
	var source strings.Builder
	fmt.Fprintf(&source, "#define EXACT %t\n#define SLICE_SIZE %d\n", p.operandType == engine.F32, p.sliceSize)
	for _, name := range append([]string{"kernels/ptx.cuh", "kernels/common.cuh"}, files...) {
		text, _ := kernelFiles.ReadFile(name) // it is embedded
		fmt.Fprintf(&source, "#line 1 %q\n%s", name, text)
	}
	return source.String()
}

var nvrtc struct {
	errorString func(status int32) string
	archCount   func(count *int32) int32
	archs       func(archs []int32) int32
	create      func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32
	destroy     func(program *uintptr) int32
	compile     func(program uintptr, count int32, options []*byte) int32
	log         nvrtcOutput
	cubin, ptx  nvrtcOutput
}

type nvrtcOutput struct {
	size func(program uintptr, size *uint64) int32
	get  func(program uintptr, dst []byte) int32
}

var loadNVRTC = sync.OnceValue(func() error {
	return bindSymbols(listLibraryNames("libnvrtc"), map[string]any{
		"nvrtcGetErrorString":       &nvrtc.errorString,
		"nvrtcGetNumSupportedArchs": &nvrtc.archCount,
		"nvrtcGetSupportedArchs":    &nvrtc.archs,
		"nvrtcCreateProgram":        &nvrtc.create,
		"nvrtcDestroyProgram":       &nvrtc.destroy,
		"nvrtcCompileProgram":       &nvrtc.compile,
		"nvrtcGetProgramLogSize":    &nvrtc.log.size,
		"nvrtcGetProgramLog":        &nvrtc.log.get,
		"nvrtcGetCUBINSize":         &nvrtc.cubin.size,
		"nvrtcGetCUBIN":             &nvrtc.cubin.get,
		"nvrtcGetPTXSize":           &nvrtc.ptx.size,
		"nvrtcGetPTX":               &nvrtc.ptx.get,
	})
})

func convertNVRTCStatus(status int32) error {
	if status == 0 {
		return nil
	}
	return errors.New(nvrtc.errorString(status))
}

func (o nvrtcOutput) read(program uintptr) (string, error) {
	var size uint64
	if err := convertNVRTCStatus(o.size(program, &size)); err != nil {
		return "", err
	}
	data := make([]byte, size)
	err := convertNVRTCStatus(o.get(program, data))
	return string(data), err
}

// images maps each program and compute capability to a function that compiles it once.
var images sync.Map

func (p program) getImage(capability int) (string, error) {
	once, _ := images.LoadOrStore([2]any{p, capability}, sync.OnceValues(func() (string, error) {
		image, _, err := p.compile(capability)
		return image, err
	}))
	return once.(func() (string, error))()
}

// compile produces a cubin, which even a driver older than NVRTC can load. For
// a GPU newer than NVRTC it produces PTX, which the driver compiles.
func (p program) compile(capability int, options ...string) (image, log string, err error) {
	if err := loadNVRTC(); err != nil {
		return "", "", fmt.Errorf("loading NVRTC: %w", err)
	}
	output, target := nvrtc.ptx, "compute_80"
	if slices.Contains(listSupportedCapabilities(), int32(capability)) {
		output, target = nvrtc.cubin, fmt.Sprint("sm_", capability)
	}
	var arguments []*byte
	for _, option := range append(options, "--gpu-architecture="+target, "--std=c++17", "--device-as-default-execution-space") {
		argument, _ := unix.BytePtrFromString(option) // it has no NUL
		arguments = append(arguments, argument)
	}
	var handle uintptr
	if err := convertNVRTCStatus(nvrtc.create(&handle, p.buildSource(), "kernels.cu", 0, 0, 0)); err != nil {
		return "", "", err
	}
	defer nvrtc.destroy(&handle)
	err = convertNVRTCStatus(nvrtc.compile(handle, int32(len(arguments)), arguments))
	log, _ = nvrtc.log.read(handle)
	log = strings.TrimRight(log, "\x00\n")
	if err != nil {
		return "", log, fmt.Errorf("%w: %s", err, log)
	}
	image, err = output.read(handle)
	return image, log, err
}

func listSupportedCapabilities() []int32 {
	var count int32
	nvrtc.archCount(&count)
	capabilities := make([]int32, count)
	nvrtc.archs(capabilities)
	return capabilities
}
