package model

import (
	"math"

	"sketchlab/engine"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
	"sketchlab/experiments/config"
	"sketchlab/experiments/internal/moments"
	"sketchlab/plugins"
)

// The names of the projector and of the target statistics in a checkpoint.
const (
	projectorName = "sketch.projector"
	meanName      = "sketch.mean"
	scaleName     = "sketch.scale"
)

// TargetStatistics standardize the projector's input as (features − Mean) × Scale. The zero
// value leaves features unchanged.
type TargetStatistics struct {
	Mean  engine.Matrix // [tokens, feature size]
	Scale float32
}

// FitTargetStatistics finds the mean of each element of pooled features, and one scale for
// all. A new projector's weights have variance 1/(3 × inputs), so inputs of variance 3 give
// targets of variance 1.
func FitTargetStatistics(pooled []engine.Matrix) TargetStatistics {
	var accumulator moments.Accumulator
	for _, m := range pooled {
		accumulator.Add(m)
	}
	s := TargetStatistics{Mean: accumulator.Mean(), Scale: 1}
	var variance float64
	for _, deviation := range accumulator.StdDev().Data {
		variance += float64(deviation) * float64(deviation) / float64(len(s.Mean.Data))
	}
	if variance > 0 {
		s.Scale = float32(math.Sqrt(3 / variance))
	}
	return s
}

// IsFitted reports whether s is not the zero value.
func (s TargetStatistics) IsFitted() bool { return s.Mean.Rows > 0 }

// Standardize returns the projector's input for one sketch. It does not modify pooled.
func (s TargetStatistics) Standardize(pooled engine.Matrix) engine.Matrix {
	if !s.IsFitted() {
		return pooled
	}
	rows := engine.NewMatrix(pooled.Rows, pooled.Cols)
	for i, x := range pooled.Data {
		rows.Data[i] = (x - s.Mean.Data[i]) * s.Scale
	}
	return rows
}

// replaceStreams substitutes s for the statistics among a checkpoint's tensors.
func (s TargetStatistics) replaceStreams(streams map[string]weights.Stream) {
	delete(streams, meanName)
	delete(streams, scaleName)
	if s.IsFitted() {
		streams[meanName] = weights.FromFloat32s([]int{s.Mean.Rows, s.Mean.Cols}, s.Mean.Data).Stream()
		streams[scaleName] = weights.FromFloat32s([]int{1}, []float32{s.Scale}).Stream()
	}
}

// RestoreStatistics sets m.Statistics from the source's checkpoint, if they were fitted for
// the same encoder and suit targets. It returns the input size of the stored projector, or 0
// if there is none for that encoder.
func (m *Model) RestoreStatistics(encoderFingerprint string, targets plugins.Targets) (featureSize int, err error) {
	if m.Source.Metadata.EncoderFingerprint != encoderFingerprint {
		return 0, nil
	}
	projector, err := m.trained.Tensor(projectorName + ".weight")
	if err != nil {
		return 0, err
	}
	featureSize = projector.Shape[len(projector.Shape)-1]
	if !targets.Standardize || !m.trained.Has(meanName) {
		return featureSize, nil
	}
	mean, err := m.trained.Tensor(meanName)
	if err != nil {
		return 0, err
	}
	scale, err := m.trained.Tensor(scaleName)
	if err != nil {
		return 0, err
	}
	if means, scales := mean.Float32s(), scale.Float32s(); len(means) == targets.Tokens*featureSize && len(scales) == 1 {
		m.Statistics = TargetStatistics{Mean: engine.Matrix{Rows: targets.Tokens, Cols: featureSize, Data: means}, Scale: scales[0]}
	}
	return featureSize, nil
}

// AddProjector gives the model a projector for an encoder's features: the stored one if it
// is for the same encoder, or else one initialized from seed.
func (m *Model) AddProjector(encoder config.Plugin, encoderFingerprint string, featureSize int, seed uint64) error {
	var stores []models.Store
	if m.Source.Metadata.EncoderFingerprint == encoderFingerprint {
		stores = append(stores, m.trained)
	}
	source := models.NewSource(m.Core.Backend, stores...).Seeded(seed)
	m.Core.Projector = models.NewLinear(source.In(projectorName), featureSize, m.Backbone.Language.Config.HiddenSize, true)
	m.Metadata.Encoder = encoder
	m.Metadata.EncoderFingerprint = encoderFingerprint
	return source.Err()
}

// ListProjectorParams returns the projector's parameters, if the model has one.
func (m *Model) ListProjectorParams() []*nn.Param {
	if m.Core.Projector == nil {
		return nil
	}
	return []*nn.Param{m.Core.Projector.Weight, m.Core.Projector.Bias}
}
