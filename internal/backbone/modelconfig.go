package backbone

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sketchlab/engine/models"
)

// A modelConfig describes a backbone before its weights are loaded.
type modelConfig struct {
	family   Family
	dir      *models.Folder
	builtin  *Builtin // nil for a directory
	language models.LanguageConfig
	skila    skilaConfig
	lora     LoRA
	// untied says that the weights override the config's tie_word_embeddings.
	untied bool
}

func openModelConfig(c Config) (m *modelConfig, err error) {
	m = &modelConfig{}
	if m.lora, err = c.LoRA.applyDefaults(); err != nil {
		return nil, err
	}
	if build := builtins[c.Source]; build != nil {
		if m.builtin, err = build(c); err != nil {
			return nil, err
		}
		m.dir = m.builtin.Folder
		m.language = m.builtin.Language
		m.family = families[m.dir.Type]
		return m, nil
	}
	if m.dir, err = models.OpenFolder(c.Source); err != nil {
		return nil, err
	}
	if err := m.readDirectory(c); err != nil {
		return nil, errors.Join(err, m.dir.Close())
	}
	return m, nil
}

func (m *modelConfig) readDirectory(c Config) (err error) {
	if err := m.dir.Require(listModelTypes()...); err != nil {
		return err
	}
	m.family = families[m.dir.Type]
	if c.Tower != nil && !m.needsTower() {
		return fmt.Errorf("%s has a vision tower of its own, and cannot take another", c.Source)
	}
	if m.language, err = m.family.ReadLanguageConfig(m.dir); err != nil {
		return err
	}
	if m.language.TiedEmbeddings {
		if m.untied, err = hasDistinctHead(m.dir.Weights); err != nil {
			return err
		}
		m.language.TiedEmbeddings = !m.untied
	}
	m.skila, err = readSkiLaConfig(m.dir.Config, m.language.VocabSize)
	return err
}

func (m *modelConfig) needsTower() bool { return m.family.Info().NeedsTower }

// readFile returns a file of the model's directory, or of a built-in model.
func (m *modelConfig) readFile(name string) ([]byte, error) {
	if m.builtin == nil {
		return os.ReadFile(filepath.Join(m.dir.Dir, name))
	}
	if data, ok := m.builtin.Files[name]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

// A Summary describes a backbone.
type Summary struct {
	// Type is the config's model_type.
	Type string
	// The size of the language model.
	ParamCount, HiddenSize, Layers, VocabSize int
	// AdapterParamCount counts the elements of LoRA's matrices.
	AdapterParamCount int
	// NeedsTower marks a text-only language model.
	NeedsTower bool
	// DynamicResolution says that an image's token count depends on its size alone.
	DynamicResolution bool
	// ExportableDecoders lists the decoders that an export's config can describe.
	ExportableDecoders []string
	// Decoder, with its options, is the plugin that the checkpoint's config specifies, if any.
	Decoder        string
	DecoderOptions map[string]any
}

// Inspect describes a backbone without loading it. It needs no c.Tower.
func Inspect(c Config) (Summary, error) {
	m, err := openModelConfig(c)
	if err != nil {
		return Summary{}, err
	}
	defer m.dir.Close()
	s := Summary{
		Type:               m.dir.Type,
		HiddenSize:         m.language.HiddenSize,
		Layers:             m.language.Layers,
		VocabSize:          m.language.VocabSize,
		NeedsTower:         m.needsTower(),
		DynamicResolution:  m.family.Info().DynamicResolution,
		ExportableDecoders: skilaDecoders,
	}
	base, adapters := models.NewSource(nil), models.NewSource(nil) // with no store, parameters get shapes but no values
	m.lora.addAdapters(models.NewLanguageModel(base, m.language), adapters)
	s.ParamCount, s.AdapterParamCount = countElements(base), countElements(adapters)
	if m.skila.tokenIDs != nil {
		s.Decoder, s.DecoderOptions = skilaDecoders[0], m.skila.buildDecoderOptions()
	}
	return s, nil
}

func countElements(s models.Source) (count int) {
	for _, param := range s.Params() {
		count += param.Value.Len()
	}
	return count
}

// Fingerprint identifies everything in c but Seed, TrainedWeightsPath, LoRA and
// TowerDevice. It hashes files by content, so the first call reads all the weights.
func Fingerprint(c Config) (string, error) {
	m, err := openModelConfig(c)
	if err != nil {
		return "", err
	}
	defer m.dir.Close()
	filesHash, err := m.dir.Fingerprint(textFiles...)
	if err != nil {
		return "", err
	}
	identity := fmt.Appendf(nil, "%s %q", filesHash, c.TowerFingerprint)
	if m.untied { // results that were stored with the tied head must not match
		identity = append(identity, " untied"...)
	}
	if m.builtin != nil {
		identity = fmt.Appendf(identity, " %s", m.builtin.Identity)
	}
	return fmt.Sprintf("%x", sha256.Sum256(identity)), nil
}
