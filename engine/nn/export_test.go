package nn

import "testing"

// SetMaxChunkLogits sets the chunk limit of the cross-entropy ops built during the test.
func SetMaxChunkLogits(t *testing.T, elements int) {
	old := maxChunkLogits
	maxChunkLogits = elements
	t.Cleanup(func() { maxChunkLogits = old })
}
