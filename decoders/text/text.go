// Package text is the decoder without latents: text chain of thought, or direct
// fine-tuning on the answer.
package text

import (
	"errors"

	"sketchlab/decoders/internal/response"
	"sketchlab/plugins"
)

// Plugin is the decoder text.
var Plugin = plugins.Plugin{
	Info: plugins.Info{
		Kind: plugins.KindDecoder, Name: "text", Version: "1",
		Help: "text only: chain of thought, or the answer alone",
		Options: []plugins.Option{
			{Name: "thoughts", Default: true, Help: "write the thoughts before the answer"},
		},
	},
	New:    func(o plugins.Options) (any, error) { return decoder{o.Bool("thoughts")}, nil },
	Serial: true,
}

type decoder struct{ thoughts bool }

func (decoder) Method() plugins.Method { return plugins.Method{} }

func (d decoder) Layout(_ []int32, samples []plugins.Sample) ([]plugins.Sequence, error) {
	return response.Format{Thoughts: d.thoughts}.Layout(samples), nil
}

func (decoder) Step([]int32, []plugins.State) ([]plugins.Action, error) {
	return nil, errors.New("text has no latent steps")
}
