package backbone

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	// latentKey matches the config keys that latent reasoning methods add to a stock
	// model, such as Mirage's and Monet's latent_size and LVR's lvr_start_id.
	latentKey = regexp.MustCompile(`(^|_)latents?(_|$)|_start(_token)?_(id|idx|index)$`)
	// knownStartKey matches the start tokens of transformers' own configs and of [readSkiLaConfig].
	knownStartKey = regexp.MustCompile(`^(vision|image|video|decoder)_start_|^sketch_start_id$`)
)

// CheckTriggers returns an error if config.json describes latent spans that a decoder
// with these trigger tokens would not run. Such a checkpoint is a stock architecture
// plus its authors' decoding loop, and without that loop it computes something else.
func (b *Backbone) CheckTriggers(triggers []int32) error {
	var config jsonObject
	if err := b.config.dir.Config.Decode(&config); err != nil {
		return err
	}
	if text, nested := config["text_config"].(jsonObject); nested {
		maps.Copy(config, text)
	}
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		value := config[key]
		if !latentKey.MatchString(key) || knownStartKey.MatchString(key) || value == nil || value == false {
			continue
		}
		id, isNumber := value.(float64)
		if isNumber && strings.Contains(key, "start") && slices.Contains(triggers, int32(id)) {
			return nil
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil
	}
	return b.config.dir.Config.Errorf("%s: this checkpoint decodes latent spans, and the selected decoder does not; "+
		"use a decoder plugin that its start token triggers (examples/plugins/mirage for Mirage and Monet), "+
		"or delete these keys to load it as a text-only decoder", strings.Join(keys, ", "))
}
