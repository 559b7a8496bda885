package tables

import (
	"fmt"
	"slices"
)

// findMismatch returns why two rows' scores in one column cannot be compared, or "" if they can.
func findMismatch(a, b *Score) string {
	switch {
	case a.items != b.items || a.sample.ClusterCount() != b.sample.ClusterCount():
		return "the items differ"
	case a.scorer != b.scorer:
		return "the scorers differ"
	}
	return findChangedInput(a.inputs, b.inputs)
}

// findChangedInput describes an input that two rows name with equal settings but read
// with different content, so that one row is out of date. It returns "" if there is none.
func findChangedInput(a, b map[Input]string) string {
	var keys []string
	for input, fingerprint := range a {
		if other, ok := b[input]; ok && other != fingerprint {
			keys = append(keys, input.Key)
		}
	}
	if len(keys) == 0 {
		return ""
	}
	return fmt.Sprintf("the content of %s changed between the runs", slices.Min(keys))
}

// findPairMismatch returns the first result of compare, over all pairs of values, that is not "".
func findPairMismatch[T any](values []T, compare func(a, b T) string) string {
	for i, a := range values {
		for _, b := range values[:i] {
			if reason := compare(a, b); reason != "" {
				return reason
			}
		}
	}
	return ""
}
