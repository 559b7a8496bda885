package checkpoint

import (
	"path/filepath"
	"slices"
	"testing"

	"sketchlab/engine/cpu"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

func TestTensorOfSeveralChunksRoundTrips(t *testing.T) {
	backend := cpu.New()
	defer backend.Close()
	copier := &Copier{Backend: backend}
	p := &nn.Param{Name: "long", Shape: []int{3, chunkSize - 1}, Value: backend.New(3, chunkSize-1)}
	expected := make([]float32, p.Value.Len())
	for i := range expected {
		expected[i] = float32(i)
	}
	backend.Write(p.Value, expected)

	path := filepath.Join(t.TempDir(), WeightsFile)
	if err := Write(path, Metadata{}, map[string]weights.Stream{p.Name: copier.StreamParam(p)}); err != nil {
		t.Fatal(err)
	}
	if _, err := Verify(path); err != nil {
		t.Fatal(err)
	}
	file, err := weights.OpenFile(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	backend.Clear(p.Value)
	if err := copier.RestoreParams(file, []*nn.Param{p}); err != nil {
		t.Fatal(err)
	}
	got := make([]float32, p.Value.Len())
	backend.Read(got, p.Value)
	if !slices.Equal(got, expected) {
		t.Error("the restored values differ from the written ones")
	}
}
