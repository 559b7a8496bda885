package mazeplanning

import (
	"sketchlab/engine/picture"
	"sketchlab/internal/score"
	"sketchlab/internal/synthetic/mazeplanning/mask"
)

// A visualScore is the result for the sketches of one response. A run directory stores it.
type visualScore struct {
	// IsSolved reports whether the last sketch shows the reference path. It is nil if
	// the benchmark has no reference sketch.
	IsSolved    *bool `json:"solved,omitzero"`
	SketchCount int   `json:"sketches"`
	// ConsistentCount is the number of sketches that preserve the maze's walls.
	ConsistentCount int `json:"consistent"`
}

// scoreDrawing returns a visualScore. It decodes one sketch at a time.
func scoreDrawing(drawing score.Drawing) (any, error) {
	input, err := decodeScaled(drawing.Input)
	if err != nil {
		return nil, err
	}
	result := visualScore{SketchCount: len(drawing.Sketches)}
	var lastSketch scaledImage
	for _, sketch := range drawing.Sketches {
		if lastSketch, err = decodeScaled(sketch); err != nil {
			return nil, err
		}
		if preservesWalls(input, lastSketch) {
			result.ConsistentCount++
		}
	}
	if drawing.Target != nil {
		target, err := decodeScaled(drawing.Target)
		if err != nil {
			return nil, err
		}
		result.IsSolved = new(len(drawing.Sketches) > 0 && showsPath(input, target, lastSketch))
	}
	return result, nil
}

// A scaledImage is an image resized to [mask.Size], the resolution of the paper's
// thresholds below.
type scaledImage struct {
	pixels     *picture.RGB
	blurRadius int // the pixels over which resampling may have spread an edge
}

func decodeScaled(source picture.Source) (scaledImage, error) {
	decoded, err := source.Decode()
	if err != nil {
		return scaledImage{}, err
	}
	blurRadius := int(picture.Lanczos) * mask.Size / min(decoded.Width, decoded.Height, mask.Size)
	return scaledImage{decoded.Resize(mask.Size, mask.Size, picture.Lanczos), blurRadius}, nil
}

func isForeground(r, g, b uint8) bool { return min(r, g, b) < 250 }
func isGoal(r, g, b uint8) bool       { return r >= 250 && max(g, b) <= 5 }
func isWall(r, g, b uint8) bool       { return max(r, g, b) <= 5 }

// preservesWalls reports whether a sketch has the input's walls. It may have more.
func preservesWalls(input, sketch scaledImage) bool {
	drawnWalls := mask.SelectPixels(sketch.pixels, isWall).Dilate(mask.NewDiscKernel(3))
	return mask.SelectPixels(input.pixels, isWall).Subtract(drawnWalls).Area() <= 200
}

// showsPath reports whether a sketch has the target's complete path, and does not
// overshoot the goal.
func showsPath(input, target, sketch scaledImage) bool {
	foreground := mask.SelectPixels(input.pixels, isForeground)
	goal := mask.SelectPixels(input.pixels, isGoal)
	targetPath := findAddedRegions(foreground, mask.SelectPixels(target.pixels, isForeground))
	drawnPath := findAddedRegions(goal, findAddedRegions(foreground.Subtract(goal), mask.SelectPixels(sketch.pixels, isForeground)))

	isStroke := func(c mask.Component) bool { return c.Area >= 80 && max(c.Bounds.Dx(), c.Bounds.Dy()) >= 10 }
	missing := targetPath.Subtract(drawnPath.Dilate(mask.NewDiscKernel(3))).FilterComponents(mask.EightConnectivity, isStroke)
	extra := drawnPath.Subtract(targetPath.Dilate(mask.NewDiscKernel(5))).FilterComponents(mask.EightConnectivity, isStroke)
	// The blur around the goal is foreground, which hides the start of an overshoot.
	overshoots := extra.Area() > 80 && extra.Intersects(goal.Dilate(mask.NewDiscKernel(5+input.blurRadius)))
	return missing.Area() <= 150 && !overshoots
}

// findAddedRegions returns the large components of after that are not near before.
func findAddedRegions(before, after mask.Mask) mask.Mask {
	isLarge := func(c mask.Component) bool { return c.Area >= 100 }
	return after.Subtract(before.Dilate(mask.NewSquareKernel(3))).FilterComponents(mask.FourConnectivity, isLarge)
}
