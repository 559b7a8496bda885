//go:build gpu

// Package cudatest runs the CUDA backend on a machine with no GPU, for tests.
//
// Its shim emulates the driver, cuBLAS, NVRTC and NCCL, so all of the backend's
// Go code runs unchanged, and the kernels' source is compiled for the host.
// It reports two GPUs, each with the MiB in SKETCHLAB_SHIM_MEMORY, or 16 GiB.
package cudatest

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sketchlab/engine/cuda"
)

//go:embed shim
var sources embed.FS

// Real reports whether tests are to run on a real GPU: SKETCHLAB_REAL_GPU is set.
func Real() bool { return os.Getenv("SKETCHLAB_REAL_GPU") != "" }

// Install makes this process and its children use the shim, unless [Real]. It must precede
// the first call of package cuda. On first use it builds the shim in the user's cache
// directory, with g++ and the headers that CGO_CFLAGS names.
func Install() error {
	if Real() || Installed() {
		return nil
	}
	dir, err := buildShim()
	if err != nil {
		return fmt.Errorf("building the CUDA shim: %w", err)
	}
	return os.Setenv(cuda.LibraryPath, dir)
}

// Installed reports whether this process, or its parent, has installed the shim.
func Installed() bool {
	_, err := os.Stat(filepath.Join(os.Getenv(cuda.LibraryPath), library))
	return err == nil
}

const library = "cudashim.so"

func buildShim() (dir string, err error) {
	shim, _ := fs.Sub(sources, "shim") // it is embedded
	names, _ := fs.Glob(shim, "*")
	hash := sha256.New()
	for _, name := range names {
		text, _ := fs.ReadFile(shim, name)
		hash.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(cache, "sketchlab-cuda-shim", fmt.Sprintf("%.8x", hash.Sum(nil)))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	buildDir, err := os.MkdirTemp(filepath.Dir(dir), "build")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(buildDir)
	if err := errors.Join(os.CopyFS(buildDir, shim), compileShim(buildDir, dir)); err != nil {
		return "", err
	}
	if err := os.Rename(buildDir, dir); err != nil && !errors.Is(err, fs.ErrExist) { // a concurrent test may have built it first
		return "", err
	}
	return dir, nil
}

// compileShim builds the shim in buildDir, to be run from dir.
func compileShim(buildDir, dir string) error {
	compiler, err := exec.LookPath("g++")
	if err != nil {
		return err
	}
	arguments := append(strings.Fields(os.Getenv("CGO_CFLAGS")), "-I/usr/local/cuda/include",
		"-std=c++17", "-O3", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-o", library,
		fmt.Sprintf("-DSHIM_DIR=%q", dir), fmt.Sprintf("-DCOMPILER=%q", compiler), fmt.Sprintf("-DTOOL_PATH=%q", os.Getenv("PATH")),
		"driver.cc", "threads.cc", "nvrtc.cc", "cublas.cc", "nccl.cc", "-ldl")
	command := exec.Command(compiler, arguments...)
	command.Dir = buildDir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	for _, name := range []string{"libcuda.so.1", "libcublas.so.12", "libnvrtc.so.12", "libnccl.so.2"} {
		err = errors.Join(err, os.Symlink(library, filepath.Join(buildDir, name)))
	}
	return err
}
