// Package backbone assembles the model that an experiment trains: a language
// model, a frozen vision tower, the connector between them, a tokenizer and a
// chat template. Each architecture is a [Family] in a subdirectory.
//
// Parameters have the same names whatever layout they were loaded from: those of
// LlamaForCausalLM for the language model, and "connector.*".
package backbone

import (
	"errors"
	"slices"
	"sync"

	"sketchlab/core"
	"sketchlab/engine"
	"sketchlab/engine/device"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
	"sketchlab/internal/chat"
	"sketchlab/internal/tokenizer"
	"sketchlab/plugins"
)

// Tiny is the source of a small, seeded model that needs no download.
const Tiny = models.Tiny

// TinySize is the size of [Tiny]'s language model. A zero is the default.
type TinySize struct{ Width, Layers, Heads, MLP int }

// Config selects a backbone.
type Config struct {
	// Source is a Hugging Face model directory, or [Tiny].
	Source string
	// Seed initializes new weights: all of [Tiny] but its tower, the connector of a
	// composed backbone, and the rows of added tokens.
	Seed uint64
	// Tower, if set, composes a backbone from a text-only language model.
	Tower            plugins.Encoder
	TowerFingerprint string
	// TowerDevice is where the backbone's own tower runs. It has its own backend,
	// since it runs concurrently with the language model.
	TowerDevice device.Device
	// Tiny and ExtraTokens apply to [Tiny] only.
	Tiny        TinySize
	ExtraTokens []string
	// TrainedWeightsPath, if set, is a safetensors file whose tensors replace the
	// parameters of the same names.
	TrainedWeightsPath string
	// LoRA gives the language model adapters: new ones, unless the trained weights have them.
	LoRA LoRA
}

// A Backbone is a vision-language model.
type Backbone struct {
	Language  *models.LanguageModel
	Connector core.Connector
	// LatentSize is the size of the connector's norm. A token's features are one or
	// more such latents, concatenated.
	LatentSize int
	Tokenizer  *tokenizer.Tokenizer
	// StopTokens holds the tokens that end a response.
	StopTokens []int32
	// ResponsePrefix and EndOfTurn are what the chat template puts before and after
	// a response, so a model must be trained to generate them.
	ResponsePrefix string
	EndOfTurn      []int32

	config      *modelConfig
	backend     engine.Backend
	seed        uint64
	trained     *weights.Checkpoint // may be nil
	params      map[ParamGroup][]*nn.Param
	template    *chat.Template
	storedNames prefixMap

	// The values that parameters have until they are trained: the source's, and
	// those of resized tables.
	pretrained, resized map[*nn.Param]engine.Tensor
	baseTokenCount      int // in the source's tokenizer

	vision       Vision
	visionInfo   FamilyInfo
	visionMutex  sync.Mutex // held while the tower runs
	towerBackend engine.Backend
	imageTokenID int32
}

// A ParamGroup is a set of parameters that is trained or frozen as one.
type ParamGroup string

// The groups. A tower is always frozen.
const (
	LLM       ParamGroup = "llm"
	Connector ParamGroup = "connector"
	// Projection is the connector without its norms.
	Projection ParamGroup = "projection"
	// Adapters is LoRA's matrices and the rows of the tokens added so far. It is
	// trained instead of LLM, whose weights then stay memory-mapped.
	Adapters ParamGroup = "adapters"
)

// Open loads a backbone whose language model and connector run on backend.
func Open(backend engine.Backend, c Config) (*Backbone, error) {
	config, err := openModelConfig(c)
	if err != nil {
		return nil, err
	}
	b := &Backbone{
		config: config, backend: backend, seed: c.Seed, storedNames: prefixMap{},
		params: map[ParamGroup][]*nn.Param{}, pretrained: map[*nn.Param]engine.Tensor{}, resized: map[*nn.Param]engine.Tensor{},
	}
	if b.towerBackend, err = c.TowerDevice.Open(); err != nil {
		return nil, errors.Join(err, config.dir.Close())
	}
	for _, load := range []func(Config) error{b.loadLanguageModel, b.loadText, b.loadVision} {
		if err := load(c); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	for _, p := range slices.Concat(b.params[LLM], b.params[Connector]) {
		if config.builtin == nil && (b.trained == nil || !b.trained.Has(p.Name)) {
			b.pretrained[p] = p.Value
		}
	}
	return b, nil
}

func (b *Backbone) loadLanguageModel(c Config) (err error) {
	language := &b.config.language
	if c.TrainedWeightsPath != "" {
		if b.trained, err = weights.OpenFile(c.TrainedWeightsPath); err != nil {
			return err
		}
		if table, err := b.trained.Tensor(languagePrefix + tableName); err == nil && len(table.Shape) == 2 {
			language.VocabSize = max(language.VocabSize, table.Shape[0]) // added tokens may have resized it
		}
	}
	b.mapPrefix(headName, "", storedHeadNames...)
	s := b.findWeights(languagePrefix, tableName, storedLanguagePrefixes...)
	b.Language = models.NewLanguageModel(s, *language)
	b.params[LLM] = s.Params()
	if err := s.Err(); err != nil {
		return err
	}
	return b.loadAdapters()
}

func (b *Backbone) loadVision(c Config) (err error) {
	family := b.config.family
	if c.Tower != nil {
		family = composedFamily
	}
	loader := &Loader{Config: c, Folder: b.config.dir, TowerBackend: b.towerBackend, HiddenSize: b.Language.HiddenSize(), backbone: b}
	if b.vision, err = family.LoadVision(loader); err != nil {
		return err
	}
	b.visionInfo = family.Info()
	b.Connector = b.vision.Connector
	if b.vision.Encoder == nil {
		return nil
	}
	// The image token is never embedded, so a new one needs no row in the table.
	b.imageTokenID = b.Tokenizer.AddSpecial(b.visionInfo.ImageToken)
	b.LatentSize = b.Connector.InputSize()
	if len(b.vision.Norms) > 0 {
		b.LatentSize = b.vision.Norms[0].Weight.Value.Cols
	}
	b.params[Connector] = loader.connector.Params()
	b.params[Projection] = slices.DeleteFunc(slices.Clone(b.params[Connector]), func(p *nn.Param) bool {
		return slices.ContainsFunc(b.vision.Norms, func(n *models.Norm) bool { return p == n.Weight || p == n.Bias })
	})
	return loader.connector.Err()
}

// NewModel returns the model that trains and decodes b with a decoder's targets.
func (b *Backbone) NewModel(targets plugins.Targets) *core.Model {
	m := &core.Model{Backend: b.backend, Language: b.Language, Connector: b.Connector, MRoPE: b.Language.Config.MRoPEAxes != nil, Targets: targets}
	m.Targets.Projected = targets.Projected && b.vision.NonlinearProjection
	// A token of a generated image must not attend to the tokens that follow it.
	m.BidirectionalImageAttention = b.visionInfo.BidirectionalImageAttention && !m.GeneratesImages()
	return m
}

// Params returns the parameters of a group.
func (b *Backbone) Params(g ParamGroup) []*nn.Param { return b.params[g] }

// ReleaseMappedPages drops the stored weights from memory until they are next read.
// Those that were copied for training never are read again.
func (b *Backbone) ReleaseMappedPages() {
	for _, stored := range []*weights.Checkpoint{b.config.dir.Weights, b.trained} {
		if stored != nil {
			stored.Release()
		}
	}
}

// Close releases the weights. Neither b nor its towers may be used afterwards.
func (b *Backbone) Close() error {
	b.towerBackend.Close()
	if b.trained == nil {
		return b.config.dir.Close()
	}
	return errors.Join(b.config.dir.Close(), b.trained.Close())
}
