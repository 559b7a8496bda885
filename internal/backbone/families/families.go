// Package families registers every backbone family. Import it for that side effect.
package families

import (
	_ "sketchlab/internal/backbone/composed" // a text-only model with an encoder plugin
	_ "sketchlab/internal/backbone/gemma3"   // Gemma 3
	_ "sketchlab/internal/backbone/qwen25vl" // Qwen2.5-VL
	_ "sketchlab/internal/backbone/qwen3vl"  // Qwen3-VL
	_ "sketchlab/internal/backbone/smolvlm"  // SmolVLM and SmolVLM2
	_ "sketchlab/internal/backbone/tiny"     // builtin:tiny
)
