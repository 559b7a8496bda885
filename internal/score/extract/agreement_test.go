//go:build hub

package extract

import (
	"bytes"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"testing"
)

// TestStrictAgreesWithBLINK compares readStrictChoice with the option that BLINK's
// own evaluation read from each response.
func TestStrictAgreesWithBLINK(t *testing.T) {
	sharedDir := os.Getenv("SKETCHLAB_SHARED")
	if sharedDir == "" {
		t.Skip("SKETCHLAB_SHARED is not set")
	}
	data, err := os.ReadFile(filepath.Join(sharedDir, "data", "replies", "blink.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	type counts struct{ total, agreed, otherOption, unlabeled float64 }
	byModel := map[string]counts{}
	for line := range bytes.Lines(data) {
		var record struct {
			Model    string   `json:"model"`
			Options  []string `json:"options"`
			Response string   `json:"reply"`
			Expected string   `json:"read"` // null if BLINK read no option
		}
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		actual := readStrictChoice(record.Response, record.Options)
		for _, model := range []string{record.Model, "all"} {
			c := byModel[model]
			c.total++
			switch {
			case actual == record.Expected:
				c.agreed++
			case actual != "":
				c.otherOption++
				if record.Expected == "" {
					c.unlabeled++
				}
			}
			byModel[model] = c
		}
	}
	for model, c := range byModel {
		t.Logf("%s: %.0f responses, %.1f%% agree, %.1f%% another option (%.1f%% where BLINK read none)",
			model, c.total, 100*c.agreed/c.total, 100*c.otherOption/c.total, 100*c.unlabeled/c.total)
	}
	if all := byModel["all"]; all.total == 0 || all.agreed < 0.88*all.total || all.otherOption > 0.03*all.total {
		t.Errorf("counts are %+v; expected at least 88%% agreement and at most 3%% another option", all)
	}
}
