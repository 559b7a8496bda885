package scaffold

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/mod/modfile"
)

// modulePath is the path of sketchlab's Go module. No proxy serves it, so a plugin
// replaces it by a checkout.
const modulePath = "sketchlab"

// A checkout is a copy of sketchlab's source.
type checkout struct {
	dir string // absolute
	mod *modfile.File
}

// findCheckout opens the checkout at sdk or, if sdk is empty, the one that contains dir.
func findCheckout(sdk, dir string) (checkout, error) {
	if sdk != "" {
		c, err := openCheckout(sdk)
		if err != nil {
			return c, fmt.Errorf("--sdk %s is not a checkout of sketchlab: %w", sdk, err)
		}
		return c, nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return checkout{}, err
	}
	for ; ; dir = filepath.Dir(dir) {
		if c, err := openCheckout(dir); err == nil {
			return c, nil
		}
		if dir == filepath.Dir(dir) {
			return checkout{}, errors.New("a plugin builds against sketchlab's source: pass the directory of your checkout as --sdk PATH")
		}
	}
}

func openCheckout(dir string) (c checkout, err error) {
	if c.dir, err = filepath.Abs(dir); err != nil {
		return c, err
	}
	path := filepath.Join(c.dir, "go.mod")
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if modfile.ModulePath(data) != modulePath {
		return c, fmt.Errorf("%s declares another module, expected %s", path, modulePath)
	}
	c.mod, err = modfile.Parse(path, data, nil)
	return c, err
}

// generateModuleFiles returns go.mod and go.sum for a module that imports the checkout.
// They repeat its requirements and checksums, so the go command has nothing to
// look up.
func (c checkout) generateModuleFiles(name string) (map[string][]byte, error) {
	sums, err := os.ReadFile(filepath.Join(c.dir, "go.sum"))
	if err != nil {
		return nil, err
	}
	mod := fmt.Appendf(nil, "module %s\n\ngo %s\n\n", name, c.mod.Go.Version)
	mod = fmt.Appendf(mod, "require %s v0.0.0\n\nreplace %[1]s => %s\n\nrequire (\n", modulePath, modfile.AutoQuote(c.dir))
	for _, r := range c.mod.Require {
		mod = fmt.Appendf(mod, "\t%s %s // indirect\n", r.Mod.Path, r.Mod.Version)
	}
	return map[string][]byte{"go.mod": append(mod, ")\n"...), "go.sum": sums}, nil
}
