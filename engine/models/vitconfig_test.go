package models

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/cpu"
)

func TestLegacyVisionConfigMustAgree(t *testing.T) {
	backend := cpu.New()
	defer backend.Close()
	for activation, expectedError := range map[string]bool{"quick_gelu": false, "gelu": true} {
		f, err := OpenFolder("../../testdata/models/clip")
		if err != nil {
			t.Fatal(err)
		}
		section := fmt.Appendf(nil, `{"vision_config_dict": {"hidden_size": 16, "image_size": 16, "intermediate_size": 28,
			"num_attention_heads": 2, "num_hidden_layers": 2, "patch_size": 4, "hidden_act": %q},`, activation)
		f.Config.data = slices.Concat(section, f.Config.data[1:])
		_, err = LoadCLIP(backend, f)
		if (err != nil) != expectedError || err != nil && !strings.Contains(err.Error(), "vision_config_dict: it disagrees") {
			t.Errorf("hidden_act=%s: got %v", activation, err)
		}
		if err := f.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
