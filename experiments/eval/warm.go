package eval

import (
	"context"
	"errors"

	"sketchlab/experiments/data"
	"sketchlab/experiments/features"
	"sketchlab/experiments/internal/identity"
	"sketchlab/experiments/model"
	"sketchlab/experiments/plan"
	"sketchlab/experiments/rundir"
)

// WarmCache stores an eval's items, and computes the frozen features that its decoding will
// need unless warmed lists them: those of the input images or, for an intervention that needs
// targets, of the sketches.
func (r *Runner) WarmCache(ctx context.Context, runDir *rundir.Writer, job *plan.Job, e plan.Eval, warmed features.WarmSet) error {
	if err := storeItems(ctx, runDir, e); err != nil {
		return err
	}
	needsSketches := e.Intervention != nil && e.Intervention.NeedsTargets
	if !job.HasLocalModel() || runDir.IsDecoded(e.DecodingID) || e.Intervention != nil && !needsSketches {
		return nil
	}
	m, err := r.Models.Load(ctx, job.Source, model.Options{Decoder: job.Row.Decoder, Seed: job.Seed})
	if err != nil {
		return err
	}
	defer m.Close()
	var source features.Source
	if needsSketches {
		source, err = r.Features.OpenSketchSource(ctx, m, job.EvalTargets, job.Row.Model.ImageTokens)
	} else {
		source, err = r.Features.OpenVision(m, e.Settings.ImageTokens)
	}
	if err != nil || !warmed.Add(identity.Hash(e.ItemsID, needsSketches), source, features.Source{}) {
		return err
	}
	progress := r.Events.Start(job.Name+": "+e.Settings.Name+": features", int64(e.Items.Len()))
	defer progress.Done()
	for i := range e.Items.Len() {
		item, err := e.Items.At(i)
		if err != nil {
			return err
		}
		images := item.Images
		if needsSketches {
			images = item.Sketches
		}
		hasSpace, err := source.Warm(ctx, features.NewImageList(item.ID, images...))
		// Decoding counts an item with a bad image as unanswered.
		if _, isBadRow := errors.AsType[*data.BadRowError](err); !isBadRow && (err != nil || !hasSpace) {
			return err
		}
		progress.Set(int64(i+1), "")
	}
	return nil
}
