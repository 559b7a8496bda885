package backbone

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"sketchlab/engine"
)

type jsonObject = map[string]any

// A fileSet holds all of a model directory but its weights. Each file is a jsonObject or bytes.
type fileSet map[string]any

// processorFiles are those that an export copies from its source, if it has them.
var processorFiles = []string{
	"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json", "generation_config.json",
	"processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json",
}

// buildProcessorFiles returns the files of the tokenizer and the processor.
func (b *Backbone) buildProcessorFiles(limits ImageLimits) (fileSet, error) {
	if b.visionInfo.NeedsTower && b.vision.Encoder != nil {
		return nil, fmt.Errorf("%s with a plugin for its tower cannot be exported: transformers has no such architecture", b.config.dir.Dir)
	}
	f, err := b.config.readFiles(processorFiles...)
	if err != nil {
		return nil, err
	}
	f.getObject("generation_config.json")["eos_token_id"] = b.StopTokens
	if limits != (ImageLimits{}) && b.vision.Encoder != nil {
		tower, err := b.Tower(limits)
		if err != nil {
			return nil, err
		}
		exporter, _ := b.vision.Encoder.(ProcessorExporter)
		outer, _ := f["processor_config.json"].(jsonObject)
		for _, processor := range []any{outer["image_processor"], f["preprocessor_config.json"]} {
			if settings, ok := processor.(jsonObject); ok && exporter != nil {
				maps.Copy(settings, exporter.ExportLimits(tower.Limits()))
			}
		}
	}
	return f, f.addTokenizer(b.Tokenizer.JSON())
}

// addTokenizer also lists the added tokens in the config, which overrides tokenizer.json.
func (f fileSet) addTokenizer(data []byte) error {
	var t struct {
		AddedTokens []jsonObject `json:"added_tokens"`
	}
	err := decodeJSON(data, &t)
	byID := jsonObject{}
	for _, token := range t.AddedTokens {
		byID[fmt.Sprint(token["id"])] = token
		delete(token, "id")
	}
	f["tokenizer.json"] = data
	f.getObject("tokenizer_config.json")["added_tokens_decoder"] = byID
	return err
}

// addConfig adds config.json. If any tensor is modified it names their type,
// which is the one that transformers then computes in.
func (b *Backbone) addConfig(f fileSet, e ExportOptions, modified bool) error {
	source, err := b.config.readFiles("config.json")
	if err != nil {
		return err
	}
	maps.Copy(f, source)
	config := f.getObject("config.json")
	text, nested := config["text_config"].(jsonObject)
	if !nested {
		text = config
	}
	vision, _ := config["vision_config"].(jsonObject)
	text["vocab_size"] = b.Language.Config.VocabSize
	if b.config.untied {
		config["tie_word_embeddings"], text["tie_word_embeddings"] = false, false
	}
	if modified {
		name := map[engine.DType]string{engine.F32: "float32", engine.BF16: "bfloat16", engine.F16: "float16"}[e.Type]
		for _, section := range []jsonObject{config, text, vision} {
			for _, key := range []string{"dtype", "torch_dtype"} {
				if section[key] != nil {
					section[key] = name
				}
			}
		}
		config["dtype"] = name
	}
	return b.setSkiLaKeys(config, e)
}

// getObject returns the named JSON file, which it adds if there is none.
func (f fileSet) getObject(name string) jsonObject {
	object, _ := f[name].(jsonObject)
	if object == nil {
		object = jsonObject{}
		f[name] = object
	}
	return object
}

// readFiles reads those of the named files that exist.
func (m *modelConfig) readFiles(names ...string) (fileSet, error) {
	f := fileSet{}
	for _, name := range names {
		data, err := m.readFile(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case filepath.Ext(name) != ".json":
			f[name] = data
		default:
			object := jsonObject{}
			if err := decodeJSON(data, &object); err != nil {
				return nil, fmt.Errorf("%s: %w", filepath.Join(m.dir.Dir, name), err)
			}
			f[name] = object
		}
	}
	return f, nil
}

// decodeJSON keeps the text of numbers, since Python distinguishes 1.0 from 1. Like
// Python, v1's options accept duplicate keys.
func decodeJSON(data []byte, v any) error {
	keepNumbers := json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, value *any) error {
		if decoder.PeekKind() != '0' {
			return errors.ErrUnsupported // which selects the default behavior
		}
		number, err := decoder.ReadValue()
		*value = number.Clone()
		return err
	})
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), v, jsonv1.DefaultOptionsV1(), json.WithUnmarshalers(keepNumbers))
}

// write uses v1's options, because an export's bytes are hashed into its fingerprint.
func (f fileSet) write(dir string) (err error) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		data, raw := f[name].([]byte)
		if !raw {
			if data, err = json.Marshal(f[name], jsonv1.DefaultOptionsV1(), jsontext.WithIndent("  ")); err != nil {
				return err
			}
		}
		if err := renameio.WriteFile(filepath.Join(dir, name), data, 0o666, renameio.WithTempDir(dir)); err != nil {
			return err
		}
	}
	return nil
}
