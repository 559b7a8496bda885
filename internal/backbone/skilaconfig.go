package backbone

import (
	"encoding/json/v2"
	"errors"
	"fmt"

	"sketchlab/engine/models"
)

// skilaDecoders are the decoders that SkiLa's config keys describe. The first decodes such a checkpoint.
var skilaDecoders = []string{"skila", "skila-v"}

// SkiLa's special tokens.
const (
	skilaLatent = "<|skila|>"
	skilaStart  = "<|sketch_start|>"
	skilaEnd    = "<|sketch_end|>"
)

// skilaConfig is what a checkpoint in the layout of SkiLa's authors adds to its
// config.json. It is zero for any other.
type skilaConfig struct {
	tokenIDs    map[string]int32
	latentCount int
	limits      spanLimits
}

// spanLimits holds the skila decoder's bounds on a span's length. Our exports add them
// to config.json under the options' names; the authors' checkpoints have neither.
type spanLimits struct {
	Min int `json:"min_tokens"`
	Max int `json:"max_tokens"`
}

// autoLimit is the default of both options: K for min_tokens, and 2K for max_tokens.
const autoLimit = -1

// buildDecoderOptions returns the options of the skila decoder that differ from its defaults.
func (c skilaConfig) buildDecoderOptions() map[string]any {
	options := map[string]any{"tokens": int64(c.latentCount)}
	if c.limits.Min != c.latentCount {
		options["min_tokens"] = int64(c.limits.Min)
	}
	if c.limits.Max != autoLimit {
		options["max_tokens"] = int64(c.limits.Max)
	}
	return options
}

func readSkiLaConfig(config models.Settings, vocabSize int) (skilaConfig, error) {
	var keys struct {
		Latent      *int32 `json:"skila_id"`
		Start       *int32 `json:"sketch_start_id"`
		End         *int32 `json:"sketch_end_id"`
		LatentCount *int   `json:"sketch_token_num"`
	}
	switch err := config.Decode(&keys); {
	case err != nil, keys.Latent == nil && keys.Start == nil && keys.End == nil && keys.LatentCount == nil:
		return skilaConfig{}, err
	case keys.Latent == nil || keys.Start == nil || keys.End == nil || keys.LatentCount == nil:
		return skilaConfig{}, config.Errorf("a SkiLa checkpoint needs all of skila_id, sketch_start_id, sketch_end_id and sketch_token_num")
	}
	c := skilaConfig{
		tokenIDs:    map[string]int32{skilaLatent: *keys.Latent, skilaStart: *keys.Start, skilaEnd: *keys.End},
		latentCount: *keys.LatentCount,
		limits:      spanLimits{Min: 0, Max: autoLimit},
	}
	if err := config.Decode(&c.limits); err != nil {
		return skilaConfig{}, err
	}
	for _, token := range []string{skilaLatent, skilaStart, skilaEnd} {
		if id := c.tokenIDs[token]; id < 0 || int(id) >= vocabSize {
			return skilaConfig{}, config.Errorf("the id of %s, %d, is outside the vocabulary of %d", token, id, vocabSize)
		}
	}
	return c, config.CheckSizes(map[string]int{"sketch_token_num": c.latentCount})
}

// setSkiLaKeys writes SkiLa's keys to config or, if e.SketchTokens is 0, removes them.
func (b *Backbone) setSkiLaKeys(config jsonObject, e ExportOptions) error {
	for _, key := range []string{"skila_id", "sketch_start_id", "sketch_end_id", "sketch_token_num", "min_tokens", "max_tokens"} {
		delete(config, key)
	}
	if e.SketchTokens == 0 {
		return nil
	}
	limits, err := e.resolveSpanLimits()
	if err != nil {
		return fmt.Errorf("reading the decoder's options: %w", err)
	}
	config["sketch_token_num"] = e.SketchTokens
	config["min_tokens"] = limits.Min
	if limits.Max != autoLimit {
		config["max_tokens"] = limits.Max
	}
	for key, token := range map[string]string{"skila_id": skilaLatent, "sketch_start_id": skilaStart, "sketch_end_id": skilaEnd} {
		id, ok := b.config.skila.tokenIDs[token]
		if !ok {
			id, ok = b.Tokenizer.ID(token)
		}
		if !ok {
			return errors.New("the model lacks SkiLa's special tokens, so it cannot be exported as SkiLa's")
		}
		config[key] = id
	}
	return nil
}

// resolveSpanLimits returns the limits in e.DecoderOptions, with the default of
// min_tokens made explicit, since a config without that key means 0.
func (e ExportOptions) resolveSpanLimits() (spanLimits, error) {
	limits := spanLimits{Min: autoLimit, Max: autoLimit}
	options, err := json.Marshal(e.DecoderOptions) // numbers are int64 from TOML and float64 from JSON
	if err != nil {
		return limits, err
	}
	if err := json.Unmarshal(options, &limits); err != nil {
		return limits, err
	}
	if limits.Min == autoLimit {
		limits.Min = e.SketchTokens
		if limits.Max != autoLimit {
			limits.Min = min(limits.Min, limits.Max)
		}
	}
	return limits, nil
}
