// Package suggest finds the valid name that a misspelled one probably refers to.
package suggest

import "strings"

// FindNearest returns the valid name with the smallest edit distance to name, or "" if
// none is similar. Two names are similar if one contains the other, or if their distance
// is at most a third of the longer one. Case is ignored, and a tie selects the earlier name.
func FindNearest(name string, valid []string) string {
	name = strings.ToLower(name)
	var nearest string
	var minDistance int
	for _, candidate := range valid {
		lower := strings.ToLower(candidate)
		distance := computeEditDistance([]rune(name), []rune(lower))
		isSimilar := distance <= max(len(name), len(lower), 3)/3 || hasLongSubstring(name, lower) || hasLongSubstring(lower, name)
		if isSimilar && (nearest == "" || distance < minDistance) {
			nearest, minDistance = candidate, distance
		}
	}
	return nearest
}

// hasLongSubstring reports whether text contains a substring that is too long to match by chance.
func hasLongSubstring(text, substring string) bool {
	return len(substring) >= 4 && strings.Contains(text, substring)
}

// computeEditDistance returns the optimal string alignment distance: the number of insertions,
// deletions, substitutions and adjacent transpositions that turn a into b.
func computeEditDistance(a, b []rune) int {
	// Rows i-2, i-1 and i of the table of distances between prefixes.
	secondPrevious, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range current {
		current[j] = j
	}
	for i := range a {
		secondPrevious, previous, current = previous, current, secondPrevious
		current[0] = i + 1
		for j := range b {
			current[j+1] = min(previous[j+1], current[j], previous[j]) + 1
			switch {
			case a[i] == b[j]:
				current[j+1] = previous[j]
			case i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j]:
				current[j+1] = min(current[j+1], secondPrevious[j-1]+1)
			}
		}
	}
	return current[len(b)]
}
