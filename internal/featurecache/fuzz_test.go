package featurecache

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"sketchlab/engine"
	"sketchlab/internal/mutate"
	"sketchlab/plugins"
)

// FuzzShard checks that every record read from a shard occurs in it in full.
func FuzzShard(f *testing.F) {
	valid := appendRecord(nil, recordKey{pixelImage(1).Key(), 2}, plugins.Features{Tokens: engine.Matrix{Rows: 2, Cols: 1, Data: []float32{1, 2}}})
	huge := appendRecord(nil, recordKey{}, plugins.Features{Tokens: engine.Matrix{Rows: 1 << 31, Cols: 1 << 31}})
	for _, seed := range [][]byte{nil, valid, bytes.Repeat(valid, 2)[:2*len(valid)-1], huge, append(huge, valid...)} {
		for _, mutated := range mutate.Generate(seed, 40) {
			f.Add(mutated)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "shard")
		if err := os.WriteFile(path, data, 0o666); err != nil {
			t.Fatal(err)
		}
		shard, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer shard.Close()
		index := map[recordKey][]record{}
		scanShard(shard, index)
		for e, records := range index {
			for _, r := range records {
				if features, valid := r.readFeatures(); valid && !bytes.Contains(data, appendRecord(nil, e, features)) {
					t.Errorf("read %v, which the shard does not hold", features)
				}
			}
		}
	})
}
