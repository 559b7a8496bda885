package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"sketchlab/internal/dataset"
	"sketchlab/internal/randommodel"
)

// evaluation decodes a benchmark whose image features are cached.
type evaluation struct {
	study
	// Response lengths are spread evenly over this range.
	Shortest, Longest int
	// At batch size 1, only the first Unbatched items are decoded, and the time is
	// extrapolated. Their lengths are distributed like the rest, and their count divides Items.
	Unbatched int
}

const unbatchedName = "unbatched.jsonl"

// computeResponseLength returns the token count of an item's response.
func (w *evaluation) computeResponseLength(item int) int {
	groups := w.Items / w.Unbatched
	rank := dataset.Shuffle(w.Unbatched, 1, item/w.Unbatched)[item%w.Unbatched]*groups + (item/w.Unbatched+groups/2)%groups
	return w.Shortest + rank*(w.Longest-w.Shortest)/(w.Items-1)
}

func (w *evaluation) estimateCost() (c cost) {
	for item := range w.Items {
		c.flops += countForwardFLOPs(w.Model, w.countPromptTokens()+w.computeResponseLength(item), w.computeResponseLength(item))
	}
	return c
}

func (w *evaluation) prepareInputs(dir string) error {
	w.configureCountdown(w.Longest, randommodel.StopToken)
	items, err := w.writeItems(dir, w.computeResponseLength)
	if err != nil {
		return err
	}
	return errors.Join(writeRows(filepath.Join(dir, unbatchedName), items[:w.Unbatched]), w.writeExperiment(dir, w.Longest, ""))
}

func (w *evaluation) run(ctx context.Context, t *trial) (r result, err error) {
	if _, err := os.Stat(t.path(cacheName)); err != nil {
		if _, err := t.runExperiment(ctx, "eval.max_tokens=1"); err != nil {
			return r, err
		}
		t.candidate.memory = 0
	}
	size := strings.TrimPrefix(t.candidate.setting, "batch=")
	if size != "1" {
		return t.runExperiment(ctx, "eval.batch_size="+size)
	}
	if r, err = t.runExperiment(ctx, "eval.batch_size=1", "eval.source="+t.path(unbatchedName)); err == nil {
		r.Seconds[0] *= float64(w.Items / w.Unbatched)
	}
	return r, err
}
