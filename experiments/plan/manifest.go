package plan

import (
	"cmp"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"sketchlab/experiments/config"
	"sketchlab/experiments/pluginid"
	"sketchlab/experiments/rundir"
)

// NoImageLimits is how the manifest describes an eval that does not limit an image's tokens.
const NoImageLimits = "none"

// ListVersions returns the versions of Go, of sketchlab and of the plugins that jobs use.
func ListVersions(jobs []*Job) map[string]string {
	versions := map[string]string{"go": runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		versions["sketchlab"] = build.Main.Version
	}
	for _, job := range jobs {
		profiles := []pluginid.Profile{job.Decoder}
		for _, s := range job.Stages {
			profiles = append(profiles, s.Decoder, s.Encoder, s.Loss)
		}
		for _, p := range profiles {
			if p.Info.Name != "" {
				versions[string(p.Info.Kind)+"/"+p.Info.Name] = p.Info.Version
			}
		}
	}
	return versions
}

// NewManifestEntry describes the job and the location of its results. The preflight supplies
// further notes, and the image limits in effect by decoding ID.
func (j *Job) NewManifestEntry(notes []string, imageLimits map[string]string) rundir.Run {
	entry := rundir.Run{
		Name: j.Row.Name, Variant: j.Row.Variant, Group: j.Row.Group, Seed: j.Seed, Point: map[string]string{},
		Seedless: j.isSeedless, Settings: j.listSettings(), Fingerprints: j.ListFingerprints(),
		Latent: len(j.Decoder.Method.Triggers) > 0, Notes: slices.Concat(j.notes, notes),
	}
	if len(j.Stages) > 0 {
		// The options are plain values, which always marshal. The encoding is the checkpoint's, v1.
		entry.Decoder, _ = json.Marshal(j.references.RedactPlugin(j.Row.Decoder), jsonv1.DefaultOptionsV1())
	}
	for _, a := range j.Row.Point {
		entry.Point[a.Key] = formatValue(a.Value)
	}
	for _, s := range j.Stages {
		entry.Stages = append(entry.Stages, rundir.Stage{Name: s.Name, Training: s.ID})
	}
	if slices.ContainsFunc(j.Stages, func(s Stage) bool { return s.Settings.Encoder.Options["source"] == config.TinyModel }) {
		entry.Notes = append(entry.Notes, "the sketch encoder is small and seeded, not pretrained")
	}
	for _, e := range j.Evals {
		entry.Evals = append(entry.Evals, e.newManifestEntry(cmp.Or(imageLimits[e.DecodingID], NoImageLimits)))
	}
	return entry
}

func (e Eval) newManifestEntry(imageLimits string) rundir.Eval {
	entry := rundir.Eval{
		Name: e.Settings.Name, Settings: formatValues(config.Flatten("", e.Settings.Sampling)), Decoding: e.DecodingID, Scoring: e.ScoringID,
		Conditions: rundir.Conditions{
			Items: e.ItemsID, Prompt: config.Format(config.Flatten("", e.Settings.PromptTemplate)), ImageLimits: imageLimits, Scorer: e.DescribeScorer(),
		},
	}
	entry.Settings["max_tokens"] = formatValue(e.Settings.MaxTokens)
	if e.Intervention != nil {
		entry.Intervention = e.Intervention.Name
	}
	return entry
}

// getKeyPrefix returns the prefix of a stage's keys. The last stage's keys, which evals use,
// are the job's own.
func (j *Job) getKeyPrefix(stageIndex int) string {
	if stageIndex == len(j.Stages)-1 {
		return ""
	}
	return "stage." + j.Stages[stageIndex].Name + "."
}

// listSettings returns every key that affects the job's results, except its seed and its
// evals, with ${NAME} substituted for the values of environment variables.
func (j *Job) listSettings() map[string]string {
	settings := config.Flatten("hosted.", j.getHostedSettings())
	if j.HasLocalModel() {
		redacted := j.references.RedactSettings(j.Row.Settings)
		maps.Copy(settings, config.Flatten("model.", redacted.Model))
		maps.Copy(settings, config.Flatten("decoder.", redacted.Decoder))
	}
	for i, s := range j.Stages {
		for key, value := range config.Flatten("", j.references.RedactSettings(s.Settings)) {
			if s.isResultKey(key, value) {
				settings[j.getKeyPrefix(i)+key] = value
			}
		}
	}
	maps.DeleteFunc(settings, func(key string, _ any) bool {
		return strings.HasSuffix(key, ".sha256") || strings.HasSuffix(key, ".timeout")
	})
	return formatValues(settings)
}

// isResultKey reports whether a key is the stage's own, and affects its result.
func (s Stage) isResultKey(key string, value any) bool {
	isExecutionOption := strings.HasPrefix(key, "train.micro_batch") || key == "train.save_every" || key == "train.keep" || key == "train.recompute"
	isUnused := key == "loss.weight" && !s.Targets.Exists() ||
		strings.HasPrefix(key, "validation.") && s.Corpus.Validation == nil ||
		strings.HasSuffix(key, "learning_rate") && value == 0.0 ||
		key == "data.max_tokens" && !s.Corpus.SkipsBadRows
	isInherited := key == "seeds" || strings.HasPrefix(key, "hosted.") || strings.HasPrefix(key, "model.") && key != "model.picture_tokens"
	return !isExecutionOption && !isUnused && !isInherited
}

// ListComparedSettings returns every setting that can distinguish the job from another,
// including its seeds and its evals.
func (j *Job) ListComparedSettings() map[string]string {
	settings := j.listSettings()
	if len(j.Stages) > 0 {
		settings["seeds"] = formatValue(j.Row.Seeds)
	}
	for _, e := range j.references.RedactSettings(j.Row.Settings).Evals {
		for key, value := range config.Flatten("", e) {
			if key != "name" && key != "batch_size" {
				settings["eval."+e.Name+"."+key] = formatValue(value)
			}
		}
	}
	return settings
}

// ListFingerprints returns the identities of the job's inputs and plugins, each under the key
// of the setting that names it.
func (j *Job) ListFingerprints() map[string]string {
	fingerprints := map[string]string{
		"model.source": j.SourceFingerprint, "model.tower.source": j.Source.Metadata.TowerFingerprint, "decoder": j.Decoder.Fingerprint,
	}
	for i, s := range j.Stages {
		prefix := j.getKeyPrefix(i)
		fingerprints[prefix+"data.source"] = s.Corpus.Train.Fingerprint()
		fingerprints[prefix+"encoder.source"] = s.Encoder.Fingerprint
		fingerprints[prefix+"loss"] = s.Loss.Fingerprint
		if s.Corpus.Validation != nil {
			fingerprints[prefix+"validation.source"] = s.Corpus.Validation.Fingerprint()
		}
	}
	maps.DeleteFunc(fingerprints, func(_, fingerprint string) bool { return fingerprint == "" })
	return fingerprints
}

func formatValues(values map[string]any) map[string]string {
	texts := make(map[string]string, len(values))
	for key, value := range values {
		texts[key] = formatValue(value)
	}
	return texts
}

// formatValue formats a value for a table, where a string needs no quotes.
func formatValue(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return config.Format(value)
}
