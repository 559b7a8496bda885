package grid

import (
	"reflect"

	"sketchlab/internal/synthetic"
)

// The default set sizes of both tasks.
const (
	TrainCount      = 38400
	ValidationCount = 256
	TestCount       = 300
)

// The options of both tasks.
var (
	MaxMovesOption = synthetic.Option{Key: "maze.max_moves", Type: reflect.TypeFor[int](), Constraints: `min:"1"`}
	SeedOption     = synthetic.Option{Key: "maze.seed", Type: reflect.TypeFor[int](), Constraints: `min:"0"`}
)

// GetSeed returns maze.seed, or the next seed for a validation set.
func GetSeed(options synthetic.Options, validation bool) uint64 {
	seed := uint64(synthetic.GetOption[int](options, SeedOption.Key))
	if validation {
		return seed + 1
	}
	return seed
}
