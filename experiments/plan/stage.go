package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/pluginid"
	"sketchlab/plugins"
)

// planStages sets a job's stages, and returns the identity of its final weights.
func (p *Planner) planStages(ctx context.Context, job *Job) (weightsID string, err error) {
	weightsID = identity.Hash(job.SourceFingerprint, job.getWeightSeed())
	adapters := job.Source.Metadata.LoRA
	for _, configured := range job.Row.Stages {
		s, err := p.planStage(ctx, configured, weightsID)
		if err != nil {
			return "", err
		}
		if lora := s.Settings.Train.LoRA; lora.Exists() {
			if adapters.Exists() && identity.Hash(adapters) != identity.Hash(lora) {
				return "", fmt.Errorf("train.lora: the model already has the adapters %s, which stage %q cannot change", config.Format(adapters.ToTable()), s.Name)
			}
			adapters = lora
		}
		s.Adapters = adapters
		job.Stages = append(job.Stages, s)
		weightsID = s.ID
	}
	return weightsID, nil
}

// planStage plans a stage that starts from the weights parentID, which covers the job's seed.
func (p *Planner) planStage(ctx context.Context, configured config.Stage, parentID string) (s Stage, err error) {
	s = Stage{Name: configured.Name, Settings: configured.Settings, ParentID: parentID}
	if s.Corpus, err = p.Data.OpenCorpus(ctx, s.Settings); err != nil {
		return s, err
	}
	if s.Decoder, err = p.Plugins.GetProfile(ctx, plugins.KindDecoder, s.Settings.Decoder); err != nil {
		return s, err
	}
	if s.TrainsAny(s.Decoder.Method.Tasks...) {
		s.Objective = PartTaskObjective
		s.Corpus.Validation = nil // a part's task has no validation mode
	}
	if s.hasLatentLoss() {
		s.Targets.Targets = s.Decoder.Method.Targets
		if s.Loss, err = p.Plugins.GetProfile(ctx, plugins.KindLoss, s.Settings.Loss.Plugin); err != nil {
			return s, err
		}
	}
	if s.Targets.UsesEncoder() {
		if s.Targets.Encoder, s.Encoder, err = p.planEncoder(ctx, s.Settings.Encoder); err != nil {
			return s, err
		}
	}
	s.Settings = s.getEffectiveSettings()
	if len(s.Settings.Train.Trains) == 0 {
		return s, errors.New("train.trains: the decoder has no trainable projector, so there is nothing to train")
	}
	s.ID = s.computeID()
	return s, nil
}

// hasLatentLoss reports whether the stage's spans may have targets. Only a head can predict
// targets in the connector's space.
func (s Stage) hasLatentLoss() bool {
	method := s.Decoder.Method
	isPredicted := method.Targets.Origin != plugins.InConnector || s.TrainsAny(method.Parts...)
	return method.Targets.Tokens > 0 && s.Objective == ResponseObjective && isPredicted
}

// planEncoder also returns the encoder's profile, whose fingerprint has the generation suffix.
func (p *Planner) planEncoder(ctx context.Context, plugin config.Plugin) (EncoderSpec, pluginid.Profile, error) {
	profile, err := p.Plugins.GetProfile(ctx, plugins.KindEncoder, plugin)
	if err != nil {
		return EncoderSpec{}, profile, err
	}
	cacheKey, suffix, err := p.Plugins.IdentifyGeneration(profile)
	spec := EncoderSpec{Plugin: plugin, Fingerprint: profile.Fingerprint, CacheKey: cacheKey}
	profile.Fingerprint += suffix
	return spec, profile, err
}

// getEffectiveSettings returns the stage's settings without those that have no effect on it.
func (s Stage) getEffectiveSettings() config.Settings {
	settings := s.Settings
	training := &settings.Train
	if !s.Targets.Exists() {
		settings.Loss = config.Loss{}
	}
	if !s.Targets.UsesEncoder() {
		settings.Encoder = config.Plugin{}
	}
	training.Trains = slices.DeleteFunc(slices.Clone(training.Trains), func(group string) bool {
		return group == config.Projector && (!s.Targets.UsesEncoder() || s.Targets.Targets.FrozenProjector)
	})
	if !s.TrainsAny(config.LLM) && !s.TrainsAny(s.Decoder.Method.Parts...) {
		training.LearningRate = 0
	}
	if !s.TrainsAny(config.Connector, config.Projection) {
		training.ConnectorLearningRate = 0
	}
	if !slices.Contains(training.Trains, config.Projector) {
		training.ProjectorLearningRate = 0
	}
	if s.Corpus.StepCount() == 1 { // the first step of a warmup has the learning rate 0
		training.Warmup = 0
	}
	if s.Objective == PartTaskObjective {
		training.MeanPerSample = false
	}
	if s.Corpus.Validation == nil {
		settings.Validation = config.Validation{}
	}
	return settings
}

// computeID hashes the stage's length as a sample count, and its inputs by their content.
func (s Stage) computeID() string {
	settings := s.Settings
	settings.Train.Steps, settings.Train.Epochs = 0, 0
	settings.Validation.Fraction, settings.Validation.Limit = 0, 0
	if s.Corpus.Validation != nil {
		settings.Validation.Source = s.Corpus.Validation.Fingerprint()
	}
	id := identity.Hash("training", s.ParentID, s.Corpus.Train.Fingerprint(), s.Corpus.SampleCount, settings.Train, settings.Validation,
		settings.Data.PromptTemplate, settings.Model.ImageTokens,
		s.Decoder.TrainingFingerprint, s.Encoder.Fingerprint, s.Loss.Fingerprint, settings.Loss.Weight)
	if s.Corpus.SkipsBadRows { // data.max_tokens then selects the rows
		return identity.Hash(id, s.Corpus.MaxTokens)
	}
	return id
}
