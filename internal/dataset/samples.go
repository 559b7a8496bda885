// Package dataset reads training data and benchmarks.
//
// Opening a file reads it once and validates every row, so that an error is reported
// before any work is done. Images are then identified by their keys, and are read
// again only when they are decoded. The subpackages hold the file readers.
package dataset

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/plugins"
)

// ErrUnreadable is wrapped by the error of decoding an image whose bytes cannot be read. Unlike
// corrupt content, that may be transient.
var ErrUnreadable = imagefile.ErrUnreadable

// A Sample is one training example.
type Sample struct {
	ID       string // its file and row, for messages
	Question string
	Images   []picture.Source // those of the question
	Steps    []plugins.Step
	Sketches []picture.Source // one for each sketch among Steps
	Answer   string
}

// AppendThought adds a thought to steps, unless it is blank.
func AppendThought(steps []plugins.Step, thought string) []plugins.Step {
	thought = strings.TrimSpace(thought)
	if thought == "" {
		return steps
	}
	return append(steps, plugins.Step{Thought: thought})
}

// JoinAroundPlaceholders joins the texts around removed image placeholders, without the
// whitespace that only separated a placeholder. It modifies texts.
func JoinAroundPlaceholders(texts []string) string {
	for i, after := range texts[1:] {
		next, _ := utf8.DecodeRuneInString(after)
		if unicode.IsSpace(next) || after == "" && i == len(texts)-2 {
			texts[i] = strings.TrimRightFunc(texts[i], unicode.IsSpace)
		}
	}
	return strings.TrimLeftFunc(strings.Join(texts, ""), unicode.IsSpace)
}

// Samples is a training set.
type Samples interface {
	Len() int
	// At returns sample i without reading its images. It is cheap in any order,
	// and safe for concurrent use. Images decode fastest in the samples' order.
	At(i int) (Sample, error)
	// Fingerprint identifies the contents, wherever they are stored.
	Fingerprint() string
	Close() error
}

// Shuffle returns the order in which an epoch visits n samples. It depends only on
// its arguments, so that a resumed run continues where it stopped.
func Shuffle(n int, seed uint64, epoch int) []int {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(epoch))
	return rand.New(rand.NewChaCha8(key)).Perm(n)
}

// Splits and limits shuffle with seed 0, so that they do not depend on a run's seed, and with
// these negative epochs, so that they differ from every training order.
const (
	splitEpoch = -1
	limitEpoch = -2
)

// Split holds out a fraction of s for validation: the same samples regardless of the
// run's seed, and at least one if the fraction is above 0. Closing either part
// leaves s open.
func Split(s Samples, fraction float64) (train, validation Samples, err error) {
	if m, ok := s.(*mixedSamples); ok && fraction > 0 {
		return m.splitSources(fraction)
	}
	n := 0
	if fraction > 0 {
		n = max(int(math.Round(min(fraction, 1)*float64(s.Len()))), 1)
	}
	if n >= s.Len() {
		return nil, nil, fmt.Errorf("a validation fraction of %g leaves none of %d samples to train on", fraction, s.Len())
	}
	order := Shuffle(s.Len(), 0, splitEpoch)
	return Subset(s, order[n:]), Subset(s, order[:n]), nil
}

// Limit returns a fixed pseudorandom subset of n samples of s, which is often sorted by task.
// A larger limit keeps the samples of a smaller one, and 0 keeps all. Closing the
// result leaves s open.
func Limit(s Samples, n int) Samples {
	if n <= 0 || n > s.Len() {
		n = s.Len()
	}
	return Subset(s, Shuffle(s.Len(), 0, limitEpoch)[:n])
}

// Subset returns the samples at the given indices, in the order they have in s.
// Closing it leaves s open.
func Subset(s Samples, indices []int) Samples {
	indices = slices.Sorted(slices.Values(indices))
	if len(indices) == s.Len() {
		return &sampleSubset{s, indices, s.Fingerprint()}
	}
	hashInput := []byte(s.Fingerprint())
	for _, i := range indices {
		hashInput = binary.AppendUvarint(hashInput, uint64(i))
	}
	sum := sha256.Sum256(hashInput)
	return &sampleSubset{s, indices, hex.EncodeToString(sum[:])}
}

type sampleSubset struct {
	parent      Samples
	indices     []int
	fingerprint string
}

func (s *sampleSubset) Len() int                 { return len(s.indices) }
func (s *sampleSubset) At(i int) (Sample, error) { return s.parent.At(s.indices[i]) }
func (s *sampleSubset) Fingerprint() string      { return s.fingerprint }
func (s *sampleSubset) Close() error             { return nil }
