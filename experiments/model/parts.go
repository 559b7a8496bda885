package model

import (
	"fmt"
	"slices"
	"strings"

	"sketchlab/core"
	"sketchlab/experiments/internal/units"
	"sketchlab/plugins"
)

// loadParts has the decoder build its parts, and sends it the weights of those that an
// earlier stage trained. The host keeps a copy only of the trainable ones.
func (m *Model) loadParts(seed uint64, trains []string) error {
	remotes, err := m.Decoder.Parts(plugins.Setup{
		Width: m.Backbone.Language.Config.HiddenSize, FeatureWidth: m.Backbone.Connector.InputSize(), LatentWidth: m.Backbone.LatentSize,
		Seed: seed, Training: trains,
	})
	if err != nil {
		return m.Metadata.Decoder.LocateError(err)
	}
	for _, remote := range remotes {
		storedCount := m.countStoredTensors(remote.Name)
		isTrainable := slices.Contains(trains, remote.Name)
		if storedCount == 0 && !isTrainable {
			continue
		}
		part, err := core.NewPart(m.Core.Backend, remote)
		if err != nil {
			return err
		}
		if storedCount > 0 {
			if err := m.restorePart(part, storedCount); err != nil {
				return err
			}
		}
		if !isTrainable {
			for _, p := range part.Params {
				p.Value.Free()
			}
			continue
		}
		m.Parts = append(m.Parts, part)
		if part.Head != nil {
			m.Core.Head = part
		}
	}
	return nil
}

// countStoredTensors counts a part's tensors in the source's checkpoint.
func (m *Model) countStoredTensors(partName string) (count int) {
	if m.trained == nil {
		return 0
	}
	for _, name := range m.trained.Names() {
		if strings.HasPrefix(name, partName+".") {
			count++
		}
	}
	return count
}

func (m *Model) restorePart(part *core.Part, storedCount int) error {
	err := fmt.Errorf("it had %s, expected %d", units.FormatCount(storedCount, "tensor"), len(part.Params))
	if storedCount == len(part.Params) {
		err = m.Copier.RestoreParams(m.trained, part.Params)
	}
	if err != nil {
		return fmt.Errorf("decoder %s: part %q was trained with other options: %w", m.Decoder.Info().Name, part.Name, err)
	}
	return part.PushWeights()
}
