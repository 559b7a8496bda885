package weights

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
)

func newSampleTensors() map[string]Tensor {
	return map[string]Tensor{
		"a.bf16":  {engine.BF16, []int{3}, []byte{0x80, 0x3f, 0x00, 0xc0, 0x00, 0x3f}},
		"b.f32":   FromFloat32s([]int{3, 1}, []float32{1, -2, 0.5}),
		"c.f16":   {engine.F16, []int{1, 3}, []byte{0x00, 0x3c, 0x00, 0xc0, 0x00, 0x38}},
		"d.empty": {engine.F32, []int{0, 4}, []byte{}},
		"e.one":   FromFloat32s([]int{}, []float32{7}),
	}
}

// buildRawFile returns a safetensors file with any header.
func buildRawFile(header, body string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + body
}

func writeTempDir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func encodeSampleFile(t testing.TB) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), SingleFileName)
	requireNoError(t, Write(path, newSampleTensors(), map[string]string{"format": "pt", "step": "3"}))
	data, err := os.ReadFile(path)
	requireNoError(t, err)
	return data
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriteAndOpenRoundTrip(t *testing.T) {
	data := encodeSampleFile(t)
	if !bytes.Equal(data, encodeSampleFile(t)) {
		t.Error("two writes differ")
	}
	c, err := Open(writeTempDir(t, map[string]string{SingleFileName: string(data)}))
	requireNoError(t, err)
	actual := map[string]Tensor{}
	for _, name := range c.Names() {
		actual[name], err = c.Tensor(name)
		requireNoError(t, err)
	}
	if diff := cmp.Diff(newSampleTensors(), actual); diff != "" {
		t.Error(diff)
	}
	for _, name := range c.Names()[:3] {
		if v := actual[name].Float32s(); !slices.Equal(v, []float32{1, -2, 0.5}) {
			t.Errorf("%s holds %v", name, v)
		}
	}
	if c.Metadata()["step"] != "3" || c.Has("f") {
		t.Errorf("metadata %v, names %v", c.Metadata(), c.Names())
	}
	requireNoError(t, c.Close())
	requireNoError(t, c.Close())
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	dir := writeTempDir(t, map[string]string{SingleFileName: "old"})
	path := filepath.Join(dir, SingleFileName)
	err := Write(path, map[string]Tensor{"w": FromFloat32s([]int{3}, []float32{1})}, nil)
	data, _ := os.ReadFile(path)
	if err == nil || !strings.Contains(err.Error(), "takes 12 bytes, not 4") || string(data) != "old" {
		t.Errorf("got %v, and the file holds %q", err, data)
	}
}

func TestOpenFollowsShardSymlinks(t *testing.T) {
	dir := writeTempDir(t, map[string]string{IndexFileName: `{"weight_map": {"b.f32": "1.safetensors", "w": "2.safetensors"}}`})
	blobs := writeTempDir(t, map[string]string{
		"1": string(encodeSampleFile(t)),
		"2": buildRawFile(`{"w":{"dtype":"F16","shape":[1],"data_offsets":[0,2]}}`, "\x00\x3c"),
	})
	for _, name := range []string{"1", "2"} {
		requireNoError(t, os.Symlink(filepath.Join(blobs, name), filepath.Join(dir, name+".safetensors")))
	}
	c, err := Open(dir)
	requireNoError(t, err)
	defer c.Close()
	w, err := c.Tensor("w")
	if err != nil || w.Float32s()[0] != 1 || !slices.Equal(c.Names(), []string{"b.f32", "w"}) || len(c.Files()) != 2 {
		t.Errorf("got %v, %v among %v in %v", w, err, c.Names(), c.Files())
	}
}

func TestTensorAlignsDataAfterUnsupportedType(t *testing.T) {
	header := `{"mask":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},"w":{"dtype":"F32","shape":[1],"data_offsets":[1,5]}}`
	for padding := range 4 {
		c, err := Open(writeTempDir(t, map[string]string{SingleFileName: buildRawFile(header+strings.Repeat(" ", padding), "\x01\x00\x00\x80\x3f")}))
		requireNoError(t, err)
		w, err := c.Tensor("w")
		if err != nil || w.Float32s()[0] != 1 || uintptr(unsafe.Pointer(&w.Data[0]))%4 != 0 {
			t.Errorf("padding %d: got %v at %p, %v", padding, w, w.Data, err)
		}
		if _, err := c.Tensor("mask"); err == nil || !strings.Contains(err.Error(), `"mask" is of type "BOOL"`) {
			t.Errorf("got %v", err)
		}
		requireNoError(t, c.Close())
	}
}

func TestOpenRejectsInvalidFiles(t *testing.T) {
	valid := string(encodeSampleFile(t))
	single := func(text string) map[string]string { return map[string]string{SingleFileName: text} }
	tensor := func(shape, offsets string) map[string]string {
		return single(buildRawFile(`{"w":{"dtype":"F32","shape":`+shape+`,"data_offsets":`+offsets+`}}`, "1234"))
	}
	index := func(shard string) map[string]string {
		return map[string]string{IndexFileName: `{"weight_map": {"w": "` + shard + `"}}`, "1": valid}
	}
	for _, c := range []struct {
		files    map[string]string
		expected string
	}{
		{nil, "no weights"},
		{map[string]string{"pytorch_model-00001-of-00002.bin": ""}, PickleIndexName},
		{map[string]string{PickleName: valid}, "zip format"},
		{map[string]string{PickleName: "version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"},
		{single(""), "empty"},
		{single("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"), "git lfs pull"},
		{single("<!DOCTYPE html>"), "not a safetensors file"},
		{single("\xff\xff\xff\xff\xff\xff\xff\xff{}"), "over the limit"},
		{single(valid[:20]), "ends inside its header"},
		{single(valid[:len(valid)-3]), "3 bytes are missing"},
		{single(valid + "x"), "1 extra bytes"},
		{single(buildRawFile("{]", "")), "corrupt header"},
		{tensor("[1.5]", "[0,4]"), `entry "w"`},
		{tensor("[2]", "[0,4]"), "takes 8 bytes, not 4"},
		{tensor("[-1,-1]", "[0,4]"), "invalid shape"},
		{tensor("[4611686018427387905]", "[0,4]"), "invalid shape"},
		{tensor("[1]", "[-4,0]"), "offsets"},
		{tensor("[1]", "[4,0]"), "offsets"},
		{map[string]string{IndexFileName: "{}"}, "weight_map"},
		{index("../1"), "outside"},
		{index("/1"), "outside"},
		{index("2"), "no such file"},
		{index("1"), `no tensor "w"`},
	} {
		dir := writeTempDir(t, c.files)
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), c.expected) || !strings.Contains(err.Error(), dir) {
			t.Errorf("got %v, expected the path and %q", err, c.expected)
		}
	}
}

// FuzzHeader checks that the tensors of any accepted header can be read safely.
func FuzzHeader(f *testing.F) {
	valid := encodeSampleFile(f)
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = `0123456789-,[]{}":e `
	for range 1000 {
		data := slices.Clone(valid)
		data[random.IntN(len(data))] = alphabet[random.IntN(len(alphabet))]
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := parseHeader(data)
		if err != nil {
			return
		}
		for name := range h.entries {
			if tensor, err := (&mappedFile{header: h}).readTensor(name); err == nil {
				n := 1
				for _, dimension := range tensor.Shape {
					n *= dimension
				}
				if actual := len(tensor.Float32s()); actual != n {
					t.Errorf("%q has shape %v and %d elements", name, tensor.Shape, actual)
				}
			}
		}
	})
}
