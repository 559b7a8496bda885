// Package all links every generated task into the program that imports it.
package all

import (
	_ "sketchlab/internal/synthetic/maze"         // builtin:maze
	_ "sketchlab/internal/synthetic/mazeplanning" // builtin:mazeplanning
)
