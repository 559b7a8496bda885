package config

import (
	"testing"

	"sketchlab/experiments/config/internal/tree"
)

func TestTimeLimitAcceptsSbatchFormats(t *testing.T) {
	const invalid = 0
	for text, expected := range map[string]Minutes{
		"90": 90, `"90"`: 90, "1:30": 2, "12:00:00": 720, "36:00:00": 2160, "2-01": 2940, "1-00:30": 1470, "0-01:00:01": 61,
		"0": invalid, "-5": invalid, "1.5": invalid, "2h": invalid, "1:2:3:4": invalid, "2027-01-04": invalid,
	} {
		sets, err := tree.ParseOverrides([]string{"slurm.time=" + text}, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got Slurm
		if err := tree.Decode(sets.Get("slurm"), &got); got.Time != expected || (err != nil) != (expected == invalid) {
			t.Errorf("%s: got %d, %v, expected %d", text, got.Time, err, expected)
		}
	}
}
