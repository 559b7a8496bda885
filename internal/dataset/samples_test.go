package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// countingSamples is a training set whose answers count up.
type countingSamples int

func (n countingSamples) Len() int                 { return int(n) }
func (n countingSamples) At(i int) (Sample, error) { return Sample{Answer: strconv.Itoa(i)}, nil }
func (n countingSamples) Fingerprint() string      { return "numbers" }
func (n countingSamples) Close() error             { return nil }

func TestShuffleIsDeterministic(t *testing.T) {
	// A resumed run relies on this order, so it must not change between releases.
	if got, expected := Shuffle(8, 1, 0), []int{5, 3, 7, 0, 4, 6, 1, 2}; !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
	if first := Shuffle(50, 1, 0); slices.Equal(first, Shuffle(50, 1, 1)) || slices.Equal(first, Shuffle(50, 2, 0)) {
		t.Error("the order ignores the epoch or the seed")
	}
}

func TestSplitPartitionsSamples(t *testing.T) {
	for fraction, expected := range map[float64]int{0: 0, 0.001: 1, 0.25: 25} {
		train, validation, err := Split(countingSamples(100), fraction)
		if err != nil {
			t.Fatal(err)
		}
		all := slices.Concat(listAnswers(t, train), listAnswers(t, validation))
		slices.Sort(all)
		if validation.Len() != expected || len(all) != 100 || len(slices.Compact(all)) != 100 {
			t.Errorf("fraction %g: %d and %d samples, or some in both", fraction, train.Len(), validation.Len())
		}
		if same := train.Fingerprint() == "numbers"; same != (expected == 0) || validation.Fingerprint() == train.Fingerprint() {
			t.Errorf("fraction %g: fingerprints %s and %s", fraction, train.Fingerprint(), validation.Fingerprint())
		}
	}
	_, _, err := Split(countingSamples(1), 0.1)
	assertError(t, err, "leaves none of 1 samples")
}

func TestLimitSelectsNestedSubsets(t *testing.T) {
	few, more := listAnswers(t, Limit(countingSamples(10), 3)), listAnswers(t, Limit(countingSamples(10), 6))
	if len(few) != 3 || !slices.IsSorted(more) || slices.ContainsFunc(few, func(a string) bool { return !slices.Contains(more, a) }) {
		t.Errorf("limits 3 and 6 keep %v and %v", few, more)
	}
	if Limit(countingSamples(10), 0).Len() != 10 || Limit(countingSamples(10), 11).Len() != 10 {
		t.Error("no limit, or a large one, drops samples")
	}
}

func TestMixFollowsWeights(t *testing.T) {
	source := func(name string, n int) Samples {
		var rows strings.Builder
		for i := range n {
			fmt.Fprintf(&rows, "{\"question\": \"q\", \"answer\": \"%s%d\"}\n", name, i)
		}
		s, _ := openSamples(t, writeWithImages(t, "a.jsonl", rows.String()), Options{})
		return s
	}
	a, b := source("a", 6), source("b", 2)
	mixed, err := Mix([]WeightedSamples{{a, 0.6}, {b, 0.4}})
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(listAnswers(t, mixed), " "); got != "a0 a1 a2 a3 a4 a5 b0 b0 b1 b1" {
		t.Errorf("the mix is %s", got)
	}
	scaled, _ := Mix([]WeightedSamples{{a, 3}, {b, 2}})
	even, _ := Mix([]WeightedSamples{{a, 1}, {b, 1}})
	if scaled.Fingerprint() != mixed.Fingerprint() || even.Fingerprint() == mixed.Fingerprint() {
		t.Error("the fingerprint must depend only on the ratios of the weights")
	}
	train, validation, err := Split(even, 0.2)
	if err != nil {
		t.Fatal(err)
	}
	for _, answer := range listAnswers(t, validation) {
		if slices.Contains(listAnswers(t, train), answer) {
			t.Errorf("%s is trained and validated on", answer)
		}
	}
	for weight, expected := range map[float64]string{0: "source 2 must be a number above 0", 1e-12: "an epoch of more than"} {
		_, err := Mix([]WeightedSamples{{a, 1}, {b, weight}})
		assertError(t, err, expected)
	}
}

func TestJoinAroundPlaceholdersTrimsWhitespace(t *testing.T) {
	for text, expected := range map[string]string{"@\na \n": "a \n", "a\n\n@": "a", "a @ @ b": "a b", "a\n@@b": "a\nb"} {
		if got := JoinAroundPlaceholders(strings.Split(text, "@")); got != expected {
			t.Errorf("%q becomes %q, expected %q", text, got, expected)
		}
	}
}
