package dataset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/score"
)

// An Item is one question of a benchmark.
type Item struct {
	ID     string
	Prompt string
	Images []picture.Source
	// Sketches are the ground-truth intermediate images, where the benchmark has them.
	Sketches  []picture.Source
	Reference score.Reference
	// Question is the prompt without hint, options or instructions. It is not part
	// of the fingerprint, and a generated benchmark leaves it empty.
	Question string
}

// Items is a benchmark.
type Items interface {
	Len() int
	// At returns item i without reading its images. It is safe for concurrent use.
	At(i int) (Item, error)
	// Rule names the benchmark's scoring rule.
	Rule() string
	// Skipped returns an error for each row that was omitted because it has no image.
	Skipped() []error
	// Warnings names the rows that no response can answer correctly, and a file name
	// that suggests another rule.
	Warnings() []error
	// Fingerprint identifies the items, wherever they are stored.
	Fingerprint() string
	Close() error
}

// NewItems returns the benchmark that consists of items.
func NewItems(rule string, items []Item) Items {
	return &itemList{rule: rule, items: items, fingerprint: computeFingerprint(items)}
}

type itemList struct {
	rule        string
	items       []Item
	skipped     []error
	warnings    []error
	fingerprint string
}

func computeFingerprint(items []Item) string {
	h := sha256.New()
	for _, item := range items {
		fmt.Fprintf(h, "%q %q %q %x %x\n", item.ID, item.Prompt, item.Reference, imagefile.ListKeys(item.Images), imagefile.ListKeys(item.Sketches))
	}
	return hex.EncodeToString(h.Sum(nil))
}

func (l *itemList) Len() int               { return len(l.items) }
func (l *itemList) At(i int) (Item, error) { return l.items[i], nil }
func (l *itemList) Rule() string           { return l.rule }
func (l *itemList) Skipped() []error       { return l.skipped }
func (l *itemList) Warnings() []error      { return l.warnings }
func (l *itemList) Fingerprint() string    { return l.fingerprint }
func (l *itemList) Close() error           { return nil }
