package textconfig

import (
	"cmp"
	"math"

	"sketchlab/engine/models"
)

// RoPE is the value of rope_scaling or rope_parameters.
type RoPE struct {
	Type           string  `json:"rope_type"`
	LegacyType     string  `json:"type"`
	Base           float64 `json:"rope_theta"`
	MRoPESections  *[3]int `json:"mrope_section"`
	FullAttention  *RoPE   `json:"full_attention"` // if layers differ
	Factor         float64 `json:"factor"`
	RotaryFraction float64 `json:"partial_rotary_factor"`
	// The rest is for the type llama3.
	LowFactor       float64 `json:"low_freq_factor"`
	HighFactor      float64 `json:"high_freq_factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`
}

// ComputeFrequencies returns the scaled frequency of each pair. Errors name settings.
func (r RoPE) ComputeFrequencies(settings models.Settings, pairs int) ([]float32, error) {
	if r.Base <= 0 {
		return nil, settings.Errorf("rope_theta must be positive, not %v", r.Base)
	}
	if cmp.Or(r.RotaryFraction, 1) != 1 {
		return nil, settings.Errorf("partial_rotary_factor must be 1, not %v", r.RotaryFraction)
	}
	frequencies := models.RoPEFrequencies(pairs, r.Base)
	switch scaling := cmp.Or(r.Type, r.LegacyType, "default"); scaling {
	case "default", "mrope":
	case "linear":
		if r.Factor <= 0 {
			return nil, settings.Errorf("linear rope scaling needs a positive factor")
		}
		for i := range frequencies {
			frequencies[i] /= float32(r.Factor)
		}
	case "llama3":
		if r.Factor <= 0 || r.OriginalContext <= 0 || r.HighFactor <= r.LowFactor {
			return nil, settings.Errorf("llama3 rope scaling needs a factor, original_max_position_embeddings, and high_freq_factor above low_freq_factor")
		}
		// Frequencies with few periods in the original context are divided by the
		// factor, those with many are unchanged, and the rest are interpolated.
		for i, f := range frequencies {
			periods := r.OriginalContext * float64(f) / (2 * math.Pi)
			unscaled := min(max((periods-r.LowFactor)/(r.HighFactor-r.LowFactor), 0), 1)
			frequencies[i] = float32(float64(f) * (unscaled + (1-unscaled)/r.Factor))
		}
	default:
		return nil, settings.Errorf("rope scaling of type %q is not supported", scaling)
	}
	return frequencies, nil
}
