package experiments

import (
	"context"
	"fmt"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/device"
	"sketchlab/experiments/checkpoint"
	"sketchlab/experiments/config"
	"sketchlab/internal/backbone"
)

// ExportOptions are the options of [Export].
type ExportOptions struct {
	// Adapter selects only the LoRA adapters, in PEFT's format.
	Adapter bool
	// Type is that of the tensors that training changed.
	Type engine.DType
}

// Export writes the model of run, which is RUN_DIR[/ROW[/SEED]], in Hugging Face's layout. dir
// must be new or empty. It returns a warning for each part of the run that dir cannot hold.
func Export(ctx context.Context, env Environment, run, dir string, options ExportOptions) (warnings []string, err error) {
	location, err := checkpoint.Find(run)
	if err != nil {
		return nil, err
	}
	if location.Path == "" {
		return nil, fmt.Errorf("%s is not a run; name one as RUN_DIR[/ROW[/SEED]]", run)
	}
	s := newSession(env)
	defer s.close()
	m, err := s.loadStandalone(ctx, run, device.Device{})
	if err != nil {
		return nil, err
	}
	defer m.Close()
	exported := backbone.ExportOptions{Type: options.Type, Limits: m.GetImageLimits(m.Metadata.ImageTokens)}
	if decoder := m.Metadata.Decoder; slices.Contains(m.Source.Summary.ExportableDecoders, decoder.Name) {
		exported.SketchTokens = m.Core.Targets.Tokens
		exported.DecoderOptions = decoder.Options
	}
	if options.Adapter {
		err = m.Backbone.ExportAdapter(ctx, dir, m.Metadata.Source, exported)
	} else {
		err = m.Backbone.Export(ctx, dir, exported)
	}
	if err != nil {
		return nil, err
	}
	if len(m.Triggers) > 0 && exported.SketchTokens == 0 {
		warnings = append(warnings, "the export holds the backbone alone: only sketchlab can run decoder "+m.Decoder.Info().Name)
	}
	if template := m.Metadata.PromptTemplate; template != (config.PromptTemplate{}) {
		warnings = append(warnings, "the export does not hold the prompt template that the model was trained with: "+config.Format(config.Flatten("", template)))
	}
	return warnings, nil
}
