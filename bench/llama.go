package main

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sketchlab/engine/cpu"
)

// firstRune is the character of token 0 in the vocabulary that to_gguf.py writes, where each
// token is one character.
const firstRune = 0x20000

// runLlama times llama.cpp with its own benchmark, which excludes token
// sampling. A setting is the weights' type and then flags.
func (t *trial) runLlama(ctx context.Context) (r result, err error) {
	w := t.computation.(interface{ asDecoding() *decoding }).asDecoding()
	setting := strings.Fields(t.candidate.setting)
	program, err := exec.LookPath(filepath.Join(t.harness.options.llama, "llama-batched-bench"))
	if err != nil {
		return r, fmt.Errorf("not run; set -llama: %w", err)
	}
	model := filepath.Join(t.path(modelName), setting[0]+".gguf")
	if _, err := os.Stat(model); err != nil {
		if _, err := runCommand(ctx, exec.CommandContext(ctx, t.harness.options.python, t.harness.scriptPath("to_gguf.py"), model, fmt.Sprint(firstRune)), nil); err != nil {
			return r, err
		}
	}
	flags := slices.Concat(setting[1:], []string{
		"-m", model, "-dev", "none", "-t", fmt.Sprint(runtime.GOMAXPROCS(0)), "-c", fmt.Sprint(w.Batch * (w.Prompt + w.Response)),
	})

	batches := strings.Repeat(fmt.Sprintf(",%d", w.Batch), w.Repeats)[1:]
	args := append([]string{"--output-format", "jsonl", "-npp", fmt.Sprint(w.Prompt), "-ntg", fmt.Sprint(w.Response - 1), "-npl", batches}, flags...)
	out, err := runCommand(ctx, exec.CommandContext(ctx, program, args...), t.candidate)
	if err != nil {
		return r, err
	}
	for line := range bytes.Lines(out) {
		var timing struct {
			Seconds float64 `json:"t_tg"`
		}
		if json.Unmarshal(line, &timing) == nil {
			r.Seconds = append(r.Seconds, timing.Seconds/float64(w.Response-1))
		}
	}
	if len(r.Seconds) != w.Repeats {
		return r, fmt.Errorf("%s printed %d of %d timings:\n%s", program, len(r.Seconds), w.Repeats, out)
	}

	response, err := t.generateWithLlama(ctx, w, flags)
	r.Responses = []string{formatTokens(response)}
	return r, err
}

// generateWithLlama returns llama.cpp's greedy response to the first prompt.
func (t *trial) generateWithLlama(ctx context.Context, w *decoding, flags []string) ([]int32, error) {
	prompt := string(offsetIDs(w.Tokens[0], firstRune))
	logFile := t.path("llama.log")
	args := []string{"-no-cnv", "--no-display-prompt", "--no-warmup", "--temp", "0", "--log-file", logFile, "-n", fmt.Sprint(w.Response), "-p", prompt}
	out, err := runCommand(ctx, exec.CommandContext(ctx, filepath.Join(t.harness.options.llama, "llama-completion"), append(args, flags...)...), nil)
	if err != nil {
		return nil, err
	}
	logged, err := os.ReadFile(logFile)
	if slices.Contains(cpu.KernelSets(), "avx2") && !bytes.Contains(logged, []byte("AVX2 = 1")) {
		log.Print("this llama.cpp was built without AVX2, and is not a fair baseline; see bench/install")
	}
	return offsetIDs(bytes.Runes(bytes.TrimSpace(out)), -firstRune), err
}

func offsetIDs(ids []int32, offset int32) (shifted []int32) {
	for _, id := range ids {
		shifted = append(shifted, id+offset)
	}
	return shifted
}
