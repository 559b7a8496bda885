package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"sketchlab/experiments"
	"sketchlab/internal/randommodel"
)

var skilaSpecialTokens = []string{"<|skila|>", "<|sketch_start|>", "<|sketch_end|>"}

const sketchStart, sketchEnd = randommodel.FirstSpecialToken + 1, randommodel.FirstSpecialToken + 2

// withMinimalTemplate returns q with a chat template that appends only opening to a prompt.
func withMinimalTemplate(q qwen, opening string) qwen {
	q.Template = "{% for m in messages %}" + randommodel.ContentTemplate + "{{ '<|im_end|>' if m['role'] == 'assistant' else '" + opening + "' }}{% endfor %}"
	return q
}

// generation is the decoding steps of one response from "sketchlab generate".
type generation struct {
	Model            qwen
	Prompt, Response int
	// Latent makes the response a latent span, with a decoder plugin call for each step.
	Latent  bool
	Repeats int
	Tokens  [][]int32
}

func (*generation) scriptName() string { return "decode_baseline.py" }

func (w *generation) estimateCost() cost {
	c := estimateStepCost(w.Model, 1, w.Prompt+w.Response/2, !w.Latent)
	c.stored = 2*(countBodyWeights(w.Model)+countHeadWeights(w.Model)) + countCacheBytes(w.Model, w.Prompt+w.Response)
	return c
}

func (w *generation) asDecoding() *decoding {
	return &decoding{w.Model, 1, w.Prompt, w.Response, w.Repeats, w.Tokens}
}

func (w *generation) prepareInputs(dir string) error {
	w.Tokens = generateTokens(1, w.Prompt, 'a', 26)
	w.Model = withMinimalTemplate(w.Model, "")
	if w.Latent {
		w.Model = withMinimalTemplate(w.Model, skilaSpecialTokens[1])
		w.Model.SpecialTokens, w.Model.Latents = skilaSpecialTokens, w.Response
		w.Tokens[0] = append(w.Tokens[0], sketchStart)
	}
	return linkCheckpoint(dir, modelName, w.Model)
}

func (w *generation) run(ctx context.Context, t *trial) (r result, err error) {
	prompt := string(w.Tokens[0][:w.Prompt])
	var a experiments.Answer
	for range w.Repeats {
		if a, err = t.generateResponse(ctx, w.Response, prompt); err != nil {
			return r, err
		}
		r.Seconds = append(r.Seconds, a.DecodeSeconds/float64(w.Response-1))
	}
	if w.Latent { // latents affect only the text after their span, which may be twice as long
		a, err = t.generateResponse(ctx, 2*w.Response+8, prompt)
	}
	if err == nil && !slices.Equal(a.PromptTokens, w.Tokens[0]) {
		err = fmt.Errorf("got the prompt tokens %v, expected %v", a.PromptTokens, w.Tokens[0])
	}
	r.Responses = []string{formatTokens(a.Tokens)}
	return r, err
}

// generateResponse returns a response of exactly tokenCount tokens.
func (t *trial) generateResponse(ctx context.Context, tokenCount int, prompt string, extraArgs ...string) (a experiments.Answer, err error) {
	args := []string{"generate", "--json", "--device", t.harness.options.device, "--model", t.path(modelName), "--max-tokens", fmt.Sprint(tokenCount), "--prompt", prompt}
	out, _, err := t.timeCommand(ctx, append(args, extraArgs...)...)
	if err == nil {
		err = json.Unmarshal(out, &a)
	}
	if err == nil && len(a.Tokens) != tokenCount {
		err = fmt.Errorf("the response ended after %d of %d tokens", len(a.Tokens), tokenCount)
	}
	return a, err
}

// prefill is the language model's prefill of one large image, as "sketchlab
// generate" times it: with the merger, and without the tower.
type prefill struct {
	Model      qwen
	Rows, Cols int // of tokens
	Repeats    int
	Question   string
}

// tokenSide is the side of one of Qwen's image tokens, in pixels.
const tokenSide = 2 * randommodel.PatchSize

func (*prefill) scriptName() string { return "prefill_baseline.py" }

func (w *prefill) estimateCost() cost {
	return cost{flops: countForwardFLOPs(w.Model, w.Rows*w.Cols+2+len(w.Question), 0)}
}

func (w *prefill) prepareInputs(dir string) error {
	w.Model = withMinimalTemplate(w.Model, "")
	w.Question = "What is in the picture?"
	return errors.Join(linkCheckpoint(dir, modelName, w.Model), writeImage(filepath.Join(dir, imageName), w.Cols*tokenSide, w.Rows*tokenSide))
}

func (w *prefill) run(ctx context.Context, t *trial) (r result, err error) {
	for range w.Repeats {
		a, err := t.generateResponse(ctx, 8, w.Question, "--image", t.path(imageName))
		if err != nil {
			return r, err
		}
		r.Seconds = append(r.Seconds, a.PrefillSeconds)
		r.Responses = []string{formatTokens(a.Tokens)}
	}
	return r, nil
}
