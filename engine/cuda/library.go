//go:build gpu

package cuda

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
	"gorgonia.org/cu"
)

// LibraryPath names the environment variable that lists directories to search for
// NVIDIA's libraries, before the default locations.
const LibraryPath = "SKETCHLAB_CUDA_PATH"

// openLibrary loads the first of the given library files that it finds.
func openLibrary(names ...string) (uintptr, error) {
	runtime.LockOSThread() // dlerror is thread-local
	defer runtime.UnlockOSThread()
	dirs := append(filepath.SplitList(os.Getenv(LibraryPath)), "") // "" leaves the search to the system
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda"} {
		if root != "" {
			dirs = append(dirs, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
	}
	loadErr := fmt.Errorf("%s is not on %s or LD_LIBRARY_PATH, nor in CUDA_HOME", strings.Join(names, " or "), LibraryPath)
	for _, dir := range dirs {
		for _, name := range names {
			path := filepath.Join(dir, name)
			handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
			if err == nil {
				return handle, nil
			}
			if !strings.HasPrefix(err.Error(), path+": cannot open") {
				loadErr = err // the file exists but fails to load
			}
		}
	}
	return 0, loadErr
}

// listLibraryNames lists the file names of the versions of a toolkit library that the driver supports.
func listLibraryNames(library string) []string {
	if cu.Version() >= 13000 {
		return []string{library + ".so.13", library + ".so.12"}
	}
	return []string{library + ".so.12"}
}

// bindSymbols loads a library, and binds each function variable to its symbol.
func bindSymbols(names []string, functions map[string]any) error {
	library, err := openLibrary(names...)
	if err != nil {
		return err
	}
	for symbol, function := range functions {
		address, err := purego.Dlsym(library, symbol)
		if err != nil {
			return fmt.Errorf("the library is too old: %w", err)
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}
