package tables

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// choosePoints marks the best point of each sweep, by validation data alone.
func (a *analysis) choosePoints() {
	criterion := "the next-token loss on [validation] data"
	if a.study.Options.ChooseBy != "" {
		criterion = fmt.Sprintf("the validation eval %s", a.study.Options.ChooseBy)
	}
	sweeps := map[string][]*row{}
	var names []string
	for _, r := range a.rows {
		if r.variant.Sweep != "" {
			sweeps[r.variant.Sweep] = append(sweeps[r.variant.Sweep], r)
			names = appendUnique(names, r.variant.Sweep)
		}
	}
	for _, name := range names {
		best, problem := a.findBestPoint(sweeps[name])
		if best == nil {
			a.notes.add("No point chosen, as "+criterion+" "+problem, name)
			continue
		}
		best.chosen = true
		a.notes.add("Best of its sweep by "+criterion, best.variant.Name)
	}
}

// findBestPoint returns the one point with the lowest validation cost. If there is none,
// problem describes why the criterion cannot select one.
func (a *analysis) findBestPoint(points []*row) (best *row, problem string) {
	overlap := a.countTestOverlap(points)
	if len(overlap) > 0 {
		eval := slices.Min(slices.Collect(maps.Keys(overlap)))
		return nil, fmt.Sprintf("overlaps the test eval %s in %s", eval, formatCount(overlap[eval], "item"))
	}
	costs := make([]float64, len(points))
	for i, point := range points {
		if point.isStale(a.study.Options.ChooseBy) {
			return nil, "is stale at some point"
		}
		cost, ok := a.computeValidationCost(point)
		if !ok {
			return nil, "is missing or unusable at some point"
		}
		costs[i] = cost
	}
	if reason := findPairMismatch(points, a.findCostMismatch); reason != "" {
		return nil, "is not comparable across the sweep (" + reason + ")"
	}
	index := slices.Index(costs, slices.Min(costs))
	if slices.Contains(costs[index+1:], costs[index]) {
		return nil, "is tied"
	}
	return points[index], ""
}

// isStale reports whether the row's score on eval is stale or, if eval is "", whether all
// its scores are, as happens when its training has changed.
func (r *row) isStale(eval string) bool {
	if eval != "" {
		score := r.findPrimaryScore(eval)
		return score != nil && score.Stale
	}
	return len(r.scores) > 0 && !slices.ContainsFunc(r.scores, func(s *Score) bool { return !s.Stale })
}

// countTestOverlap returns, by eval, how many test items the criterion for points
// depends on. Evals without such items are left out.
func (a *analysis) countTestOverlap(points []*row) map[string]int {
	if a.study.Options.ChooseBy != "" {
		return a.study.ChooseByOverlap
	}
	overlap := map[string]int{}
	for _, point := range points {
		for _, run := range point.variant.Runs {
			for _, result := range run.Results {
				if result.InValidation > overlap[result.Eval] {
					overlap[result.Eval] = result.InValidation
				}
			}
		}
	}
	return overlap
}

// findCostMismatch returns why the validation costs of two points cannot be compared, or
// "" if they can. Both points must have a cost.
func (a *analysis) findCostMismatch(first, second *row) string {
	if eval := a.study.Options.ChooseBy; eval != "" {
		return findMismatch(first.findPrimaryScore(eval), second.findPrimaryScore(eval))
	}
	reason := findChangedInput(first.variant.Inputs, second.variant.Inputs)
	if first.variant.LossDefinition != second.variant.LossDefinition {
		return cmp.Or(reason, "the data or the supervised tokens differ")
	}
	return reason
}

// findPrimaryScore returns the row's primary score on eval without an intervention, or nil.
func (r *row) findPrimaryScore(eval string) *Score {
	for _, score := range r.scores {
		if score.Eval == eval && score.Primary && score.Intervention == "" {
			return score
		}
	}
	return nil
}

// computeValidationCost returns a mean over all of a row's seeds; lower is better.
// ok is false if a seed has no value.
func (a *analysis) computeValidationCost(r *row) (cost float64, ok bool) {
	if eval := a.study.Options.ChooseBy; eval != "" {
		score := r.findPrimaryScore(eval)
		if score == nil {
			return 0, false
		}
		return -score.Value, score.Seeds == len(r.variant.Runs)
	}
	for _, run := range r.variant.Runs {
		if run.ValidationLoss == nil {
			return 0, false
		}
		cost += *run.ValidationLoss / float64(len(r.variant.Runs))
	}
	return cost, len(r.variant.Runs) > 0
}
