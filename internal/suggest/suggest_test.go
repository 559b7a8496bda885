package suggest

import "testing"

func TestFindNearest(t *testing.T) {
	valid := []string{"mse", "l1", "skila", "skila-v", "siglip2", "tokens", "min_tokens", "learning_rate"}
	for name, expected := range map[string]string{
		"mes":          "mse",
		"MSE":          "mse",
		"l2":           "l1",
		"skilla":       "skila",
		"skila_v":      "skila-v",
		"siglip":       "siglip2",
		"token":        "tokens",
		"num_tokens":   "min_tokens",
		"learningrate": "learning_rate",
		"rate":         "learning_rate",
		"huber":        "",
		"e":            "",
		"":             "",
	} {
		if actual := FindNearest(name, valid); actual != expected {
			t.Errorf("FindNearest(%q): got %q, expected %q", name, actual, expected)
		}
	}
}
