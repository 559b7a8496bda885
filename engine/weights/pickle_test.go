package weights

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// scripts/golden/pickles.py writes the files.

func TestPickleReadsPyTorchTensors(t *testing.T) {
	p, err := OpenPickle("testdata/plain.pt", "net.")
	requireNoError(t, err)
	defer p.Close()
	whole := []float32{0, 1, 2, 3, 4, 5}
	for name, expected := range map[string][]float32{"whole": whole, "view": whole[3:], "parameter": whole, "half": whole} {
		actual, err := p.Tensor(name)
		requireNoError(t, err)
		if !slices.Equal(actual.Float32s(), expected) || actual.Shape[len(actual.Shape)-1] != 3 {
			t.Errorf("%s is %v, of shape %v", name, actual.Float32s(), actual.Shape)
		}
	}
	for name, expected := range map[string]string{"turned": "not contiguous", "counter": "LongStorage", "absent": "no tensor"} {
		if _, err := p.Tensor(name); err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "plain.pt") {
			t.Errorf("%s: %v, expected %q", name, err, expected)
		}
	}
}

func TestOpenReadsPickledWeights(t *testing.T) {
	data, err := os.ReadFile("testdata/plain.pt")
	requireNoError(t, err)
	for name, files := range map[string]map[string]string{
		PickleName:      {PickleName: string(data)},
		PickleIndexName: {PickleIndexName: `{"weight_map": {"net.view": "1.bin"}}`, "1.bin": string(data)},
	} {
		c, err := Open(writeTempDir(t, files))
		requireNoError(t, err)
		c.Release()
		view, err := c.Tensor("net.view")
		requireNoError(t, err)
		if !slices.Equal(view.Float32s(), []float32{3, 4, 5}) || c.Name() != name || len(c.Files()) != 1 {
			t.Errorf("%s: got %v from %s, in %v", name, view.Float32s(), c.Name(), c.Files())
		}
		requireNoError(t, c.Close())
	}
}

func TestOpenPickleRejectsArbitraryCallable(t *testing.T) {
	path, err := filepath.Abs("testdata/callable.pt")
	requireNoError(t, err)
	t.Chdir(t.TempDir())
	if _, err := OpenPickle(path, ""); err == nil || !strings.Contains(err.Error(), `"posix.mkdir"`) {
		t.Errorf("got %v, expected an error that names the callable", err)
	}
	if _, err := os.Stat("ran"); err == nil {
		t.Error("the pickle's call was made")
	}
}

func TestCorruptPicklesDoNotPanic(t *testing.T) {
	whole, err := os.ReadFile("testdata/plain.pt")
	requireNoError(t, err)
	for i := range whole {
		p := &Pickle{mapped: slices.Clone(whole)}
		p.mapped[i] ^= 0x21
		if p.parseArchive("") == nil {
			for name := range p.tensors {
				if actual, err := p.Tensor(name); err == nil {
					requireNoError(t, checkSize(actual.Type, actual.Shape, len(actual.Data)))
				}
			}
		}
	}
	for _, text := range []string{"", "K\x01Q.", "ctorch._utils\n_rebuild_tensor_v2\n)R."} {
		if _, err := unpickle([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	dir := writeTempDir(t, map[string]string{"truncated.ckpt": string(whole[:len(whole)/2])})
	if _, err := OpenPickle(filepath.Join(dir, "truncated.ckpt"), ""); err == nil || !strings.Contains(err.Error(), "truncated.ckpt: not a whole checkpoint") {
		t.Errorf("half a file gives %v", err)
	}
}
