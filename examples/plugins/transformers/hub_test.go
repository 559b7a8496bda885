//go:build hub && python

package transformers

import "testing"

func TestConformanceOnTheHub(t *testing.T) {
	// huggingface_hub's HTTP client fails on an inherited timeout of more than 24 days.
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "300")
	for _, source := range []string{"facebook/dinov2-small", "microsoft/resnet-50"} {
		t.Run(source, func(t *testing.T) { checkConformance(t, source) })
	}
}
