package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/plugins"
)

// decoding is the decoding steps of a full batch, which no command times separately from prefill.
type decoding struct {
	Model                   qwen
	Batch, Prompt, Response int
	Repeats                 int
	Tokens                  [][]int32
}

func (*decoding) scriptName() string { return "decode_baseline.py" }

func (w *decoding) estimateCost() cost {
	return estimateStepCost(w.Model, w.Batch, w.Prompt+w.Response/2, true)
}

func (w *decoding) asDecoding() *decoding { return w }

func (w *decoding) prepareInputs(dir string) error {
	w.Tokens = generateTokens(w.Batch, w.Prompt, 0, w.Model.VocabSize)
	return linkCheckpoint(dir, modelName, w.Model)
}

func (w *decoding) timeInProcess(b engine.Backend, dir string) (r result, err error) {
	model, loaded, err := openModel(b, dir, 0)
	if err != nil {
		return r, err
	}
	defer loaded.Close()
	var tokenTimes []time.Time // when each token of the first response was generated
	requests := func(yield func(core.Request, error) bool) {
		for i, ids := range w.Tokens {
			request := core.Request{Prompt: plugins.Sequence{&plugins.Text{IDs: ids}}, MaxTokens: w.Response}
			if i == 0 {
				request.OnToken = func(int32) { tokenTimes = append(tokenTimes, time.Now()) }
			}
			if !yield(request, nil) {
				return
			}
		}
	}
	r.Responses = make([]string, w.Batch)
	for range w.Repeats {
		tokenTimes = nil
		err := (&core.Generator{Model: model, BatchSize: w.Batch}).Run(context.Background(), requests, func(response core.Response) error {
			r.Responses[response.Index] = formatTokens(response.Tokens)
			return nil
		})
		if err != nil {
			return r, err
		}
		r.Seconds = append(r.Seconds, tokenTimes[w.Response-1].Sub(tokenTimes[0]).Seconds()/float64(w.Response-1))
	}
	return r, nil
}

func formatTokens(tokens []int32) string { return strings.Trim(fmt.Sprint(tokens), "[]") }
