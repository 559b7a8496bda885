package backbone

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/engine/models"
	"sketchlab/internal/chat"
	"sketchlab/internal/tokenizer"
)

// textFiles are the files that loadText may read.
var textFiles = []string{
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
	"chat_template.jinja", "chat_template.json", "generation_config.json",
}

const saveTokenizerHint = "AutoTokenizer.from_pretrained(DIR).save_pretrained(DIR)"

// loadText loads the tokenizer and the chat template, and finds how responses end.
func (b *Backbone) loadText(c Config) (err error) {
	if builtin := b.config.builtin; builtin == nil {
		err = b.readTextFiles(c.Source)
	} else if b.Tokenizer, err = tokenizer.Parse(builtin.Files["tokenizer.json"]); err == nil {
		b.template, err = chat.Parse(string(builtin.Files["chat_template.jinja"]), nil)
	}
	if err != nil {
		return err
	}
	b.baseTokenCount = b.Tokenizer.Len()
	b.ResponsePrefix = b.template.ResponsePrefix()

	// A model stops at the token that ends its turn, so it never generates the
	// white space that a template puts between turns.
	end := b.Tokenizer.Encode(tokenizer.Part{Text: strings.TrimRight(b.template.EndOfTurn(), " \n")})
	switch stop := slices.IndexFunc(end, func(id int32) bool { return slices.Contains(b.StopTokens, id) }); {
	case stop >= 0:
		b.EndOfTurn = end[:stop+1]
	case len(end) > 0:
		b.EndOfTurn = end
		b.StopTokens = append(b.StopTokens, end[len(end)-1])
	case len(b.StopTokens) > 0:
		b.EndOfTurn = b.StopTokens[:1:1]
	default:
		return fmt.Errorf("%s: nothing ends a response: there is no eos_token_id, and the chat template writes nothing after one", c.Source)
	}
	return nil
}

func (b *Backbone) readTextFiles(dir string) (err error) {
	path := filepath.Join(dir, "tokenizer.json")
	b.Tokenizer, err = tokenizer.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing; if the directory has vocab.json and merges.txt or tokenizer.model, write it with %s, and otherwise copy the base model's tokenizer files", path, saveTokenizerHint)
	}
	if err != nil {
		return err
	}
	if err := b.checkAddedTokens(dir); err != nil {
		return err
	}
	vocabSize := b.config.language.VocabSize
	if b.Tokenizer.Len() > vocabSize {
		return fmt.Errorf("%s: %d tokens do not fit the model's vocab_size, %d", path, b.Tokenizer.Len(), vocabSize)
	}
	if b.template, err = chat.Load(dir); err != nil {
		return err
	}

	// Each of these overrides the one before.
	text, _ := b.config.dir.Config.Section("text_config")
	sources := []models.Settings{text, b.config.dir.Config}
	if generation, err := models.ReadSettings(filepath.Join(dir, "generation_config.json")); err == nil {
		sources = append(sources, generation)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var c struct {
		StopTokens tokenIDs `json:"eos_token_id"`
	}
	for _, settings := range sources {
		if err := settings.Decode(&c); err != nil {
			return err
		}
	}
	b.StopTokens = slices.DeleteFunc(c.StopTokens, func(id int32) bool { return id < 0 || int(id) >= vocabSize })
	return nil
}

// checkAddedTokens returns an error if dir lists an added token that tokenizer.json
// lacks. transformers adds such a token on loading, so its IDs would differ from ours.
func (b *Backbone) checkAddedTokens(dir string) error {
	f, err := b.config.readFiles("tokenizer_config.json", "added_tokens.json")
	if err != nil {
		return err
	}
	listName := "added_tokens.json" // which transformers reads only if the config has no list
	tokens := slices.Collect(maps.Keys(f.getObject(listName)))
	if byID, listed := f.getObject("tokenizer_config.json")["added_tokens_decoder"].(jsonObject); listed {
		listName, tokens = "tokenizer_config.json", nil
		for _, entry := range byID {
			fields, _ := entry.(jsonObject)
			if token, ok := fields["content"].(string); ok {
				tokens = append(tokens, token)
			}
		}
	}
	slices.Sort(tokens)
	for _, token := range tokens {
		_, known := b.Tokenizer.ID(token)
		if _, inConfig := b.config.skila.tokenIDs[token]; !known && !inConfig {
			return fmt.Errorf("%s adds the token %q, which tokenizer.json lacks; rewrite that with %s", filepath.Join(dir, listName), token, saveTokenizerHint)
		}
	}
	return nil
}

// tokenIDs is a list of IDs, which JSON may give as one number.
type tokenIDs []int32

func (t *tokenIDs) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
		return nil
	case '[':
		return json.Unmarshal(data, (*[]int32)(t))
	}
	*t = make(tokenIDs, 1)
	return json.Unmarshal(data, &(*t)[0])
}
