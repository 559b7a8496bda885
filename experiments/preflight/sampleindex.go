package preflight

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/internal/dataset"
	"sketchlab/plugins"
)

// A sampleIndex finds samples by content. It decodes only the images of samples whose
// question is looked up.
type sampleIndex struct {
	samples dataset.Samples
	digests features.Source
	rows    map[questionKey][]int
	images  map[questionKey]map[string]bool // the image digests of those rows, once computed
}

// A questionKey is the hash of a question, ignoring case, spacing and <image> placeholders.
type questionKey [sha256.Size]byte

func hashQuestion(question string) questionKey {
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(question), "<image>", " "))
	if len(words) > 0 && words[0] == "question:" {
		words = words[1:]
	}
	return sha256.Sum256([]byte(strings.Join(words, " ")))
}

// maxQuestionLines bounds the leading lines of a sample that may be an item's whole question.
const maxQuestionLines = 16

func newSampleIndex(cache *features.Cache, samples dataset.Samples) (*sampleIndex, error) {
	digests, err := cache.OpenDeviceIndependent(features.EncoderFunc(hashPixels), "pixel-digest")
	if err != nil {
		return nil, err
	}
	index := &sampleIndex{samples: samples, digests: digests, rows: map[questionKey][]int{}, images: map[questionKey]map[string]bool{}}
	for row := range samples.Len() {
		sample, err := samples.At(row)
		if err != nil {
			return nil, err
		}
		// A training question often ends with lines of options or instructions, which a
		// benchmark stores separately.
		lines := strings.SplitAfterN(sample.Question, "\n", maxQuestionLines)
		end := 0
		for _, line := range lines {
			end += len(line)
			if len(sample.Images) > 0 || end == len(sample.Question) {
				key := hashQuestion(sample.Question[:end])
				index.rows[key] = append(index.rows[key], row)
			}
		}
	}
	return index, nil
}

func (x *sampleIndex) containsItem(ctx context.Context, item dataset.Item) (bool, error) {
	for _, question := range []string{cmp.Or(item.Question, item.Prompt), item.Prompt} {
		key := hashQuestion(question)
		if len(x.rows[key]) == 0 {
			continue
		}
		known, err := x.digestRows(ctx, key)
		if err != nil {
			return false, err
		}
		digest, err := x.digestImages(ctx, item.ID, item.Images)
		if err != nil || known[digest] {
			return err == nil, err
		}
	}
	return false, nil
}

// digestRows returns the image digests of the samples that have a question.
func (x *sampleIndex) digestRows(ctx context.Context, key questionKey) (map[string]bool, error) {
	if digests, ok := x.images[key]; ok {
		return digests, nil
	}
	digests := map[string]bool{}
	for _, row := range x.rows[key] {
		sample, err := x.samples.At(row)
		if err != nil {
			return nil, err
		}
		digest, err := x.digestImages(ctx, sample.ID, sample.Images)
		if err != nil {
			return nil, err
		}
		digests[digest] = true
	}
	x.images[key] = digests
	return digests, nil
}

// digestImages identifies images by their pixels, and a corrupt one by its bytes.
func (x *sampleIndex) digestImages(ctx context.Context, rowID string, images []picture.Source) (string, error) {
	var digest []byte
	for _, image := range images {
		image = dataset.RestoreAlpha(image)
		encoded, err := x.digests.Get(ctx, features.NewImageList(rowID, image))
		if _, corrupt := errors.AsType[*data.BadRowError](err); corrupt {
			key := image.Key()
			digest = append(digest, key[:]...)
			continue
		}
		if err != nil {
			return "", err
		}
		for _, value := range encoded[0].Tokens.Data {
			digest = append(digest, byte(value))
		}
	}
	return string(digest), nil
}

// hashPixels encodes each image as the bytes of a hash of its pixels, so that the feature
// cache stores the hash.
func hashPixels(images []*picture.RGB) ([]plugins.Features, error) {
	encoded := make([]plugins.Features, len(images))
	for i, image := range images {
		hasher := sha256.New()
		fmt.Fprintln(hasher, image.Width, image.Height)
		hasher.Write(image.Pix)
		encoded[i].Tokens = engine.NewMatrix(1, sha256.Size)
		for j, value := range hasher.Sum(nil) {
			encoded[i].Tokens.Data[j] = float32(value)
		}
	}
	return encoded, nil
}
