package tables

import "fmt"

// The interventions from which a table concludes whether the latents are used. The others
// give the model out-of-distribution inputs, so a drop under them proves nothing. They are
// tested and shown like these, whatever their names.
const (
	swapIntervention   = "swap"
	oracleIntervention = "oracle"
)

// minRelevantDrop is the smallest drop under swap that matters, as a fraction of the scale.
const minRelevantDrop = 0.05

// The conclusions about a row's latents.
var (
	latentsUsed           = "The latents are used (the interval of swap's Δ is below zero)"
	latentsNotUsed        = fmt.Sprintf("The latents are not used (the interval of swap's Δ excludes a drop of %g%% of the scale)", 100*minRelevantDrop)
	latentUseInconclusive = fmt.Sprintf("Use of the latents is inconclusive (swap neither shows a drop nor rules out one of %g%% of the scale)", 100*minRelevantDrop)
	trueTargetsHelp       = "True targets help (the interval of oracle's Δ is above zero)"
)

// noteLatentUse adds, for each eval, the conclusions about the row's latents.
func (a *analysis) noteLatentUse(r *row) {
	var conclusions noteSet
	var evals []string
	for _, score := range r.scores {
		switch {
		case !score.Primary:
			continue
		case score.Intervention == swapIntervention:
			conclusions.add(r.classifyLatentUse(score), score.Eval)
		case score.Intervention == oracleIntervention && score.Delta != nil && score.Delta.Low > 0:
			conclusions.add(trueTargetsHelp, score.Eval)
		}
		evals = appendUnique(evals, score.Eval)
	}
	a.notes.addByEval(r.variant.Name, conclusions, len(evals))
}

// classifyLatentUse returns the conclusion from a score under swap. It uses the interval
// and not the corrected p-value, which depends on the other rows of the table.
func (r *row) classifyLatentUse(swapped *Score) string {
	if swapped.Delta == nil {
		return latentUseInconclusive
	}
	drop := minRelevantDrop * swapped.Max
	ownValue := swapped.Value - swapped.Delta.Value
	bound := drop * r.getLatentItemFraction(swapped)
	switch {
	case swapped.Delta.High < 0:
		return latentsUsed
	case swapped.Delta.Low > -bound && ownValue > drop: // a lower score cannot fall by drop
		return latentsNotUsed
	}
	return latentUseInconclusive
}
