package tokenizer

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"
)

// maxID is far above any vocabulary, and keeps a corrupt file from filling memory.
const maxID = 1 << 22

// jsonOptions makes the output that of encoding/json v1, with sorted keys and escaped HTML,
// since a tokenizer.json is hashed into the identity of its model.
var jsonOptions = jsonv1.DefaultOptionsV1()

// A tokenizerFile is the part of tokenizer.json that determines IDs and text.
type tokenizerFile struct {
	Added        []addedToken `json:"added_tokens"`
	Normalizer   *component   `json:"normalizer"`
	PreTokenizer *component   `json:"pre_tokenizer"`
	Decoder      *component   `json:"decoder"`
	Model        modelFile    `json:"model"`
}

type modelFile struct {
	Type         string           `json:"type"`
	Vocab        map[string]int32 `json:"vocab"`
	Merges       mergeList        `json:"merges"`
	Unknown      string           `json:"unk_token"`
	FuseUnknown  bool             `json:"fuse_unk"`
	ByteFallback bool             `json:"byte_fallback"`
	IgnoreMerges bool             `json:"ignore_merges"`
	Dropout      float64          `json:"dropout"`
	Prefix       string           `json:"continuing_subword_prefix"`
	Suffix       string           `json:"end_of_word_suffix"`
}

// A mergeList is written as ["a", "b"] pairs or, in older files, as "a b" strings.
type mergeList [][2]string

func (m *mergeList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '[' {
		return json.UnmarshalDecode(d, (*[][2]string)(m)) // null, or an error
	}
	*m = mergeList{}
	_, err := d.ReadToken()
	var pair [2]string
	for err == nil && d.PeekKind() != ']' {
		if d.PeekKind() == '"' {
			err = json.UnmarshalDecode(d, &pair[0])
			pair[0], pair[1], _ = strings.Cut(pair[0], " ")
		} else {
			err = json.UnmarshalDecode(d, &pair)
		}
		*m = append(*m, pair)
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// Load reads a tokenizer.json file.
func Load(path string) (*Tokenizer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Parse reads the text of a tokenizer.json, and keeps data. It rejects any
// component that it does not implement exactly.
func Parse(data []byte) (*Tokenizer, error) {
	var f tokenizerFile
	err := json.Unmarshal(data, &f, jsontext.AllowDuplicateNames(true))
	// Other models have another vocabulary format, so report the type before a decoding error.
	if f.Model.Type != "BPE" && f.Model.Type != "" {
		return nil, newUnsupportedError("model", f.Model.Type)
	}
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{source: data, addedIDs: map[string]int32{}}
	if t.model, err = newBPE(f.Model, f.Added); err != nil {
		return nil, err
	}
	if t.normalizers, err = newNormalizers(f.Normalizer); err != nil {
		return nil, err
	}
	if t.preTokenizers, t.model.byteLevel, err = newPreTokenizers(f.PreTokenizer); err != nil {
		return nil, err
	}
	if t.decoder, err = newDecoder(f.Decoder); err != nil {
		return nil, err
	}
	if err := t.addTokens(f); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tokenizer) addTokens(f tokenizerFile) error {
	t.tokenBytes = make([]string, 0, len(f.Model.Vocab)+len(f.Added))
	for token, id := range f.Model.Vocab {
		if id < 0 || id > maxID {
			return fmt.Errorf("token %q has the invalid ID %d; it must be from 0 to %d", token, id, maxID)
		}
		t.setTokenBytes(id, t.decoder.decodeToken(token))
	}
	for _, a := range f.Added {
		switch {
		case a.ID < 0 || a.ID > maxID:
			return fmt.Errorf("added token %q has the invalid ID %d; it must be from 0 to %d", a.Content, a.ID, maxID)
		case a.SingleWord:
			return newUnsupportedError("added token with single_word", a.Content)
		}
		t.addToken(a)
	}
	return nil
}

func newBPE(f modelFile, added []addedToken) (*bpe, error) {
	switch {
	case len(f.Vocab) == 0 || f.Merges == nil:
		return nil, errors.New("no BPE model: model.vocab or model.merges is missing")
	case f.Dropout != 0:
		return nil, newUnsupportedError("BPE option", "dropout")
	case f.Prefix != "":
		return nil, newUnsupportedError("BPE option", "continuing_subword_prefix")
	case f.Suffix != "":
		return nil, newUnsupportedError("BPE option", "end_of_word_suffix")
	}
	m := &bpe{
		vocab: f.Vocab, merges: make(map[[2]int32]mergeRule, len(f.Merges)), special: map[int32]bool{},
		ignoreMerges: f.IgnoreMerges, byteFallback: f.ByteFallback, unknown: noToken, fuseUnknown: f.FuseUnknown,
		splitsBeforeMetaspace: map[rune]bool{},
	}
	if id, ok := f.Vocab[f.Unknown]; ok {
		m.unknown = id
	}
	for _, a := range added {
		m.special[a.ID] = a.Special
	}
	if _, ok := f.Vocab[metaspace]; ok && !f.IgnoreMerges {
		for token := range f.Vocab {
			if r, size := utf8.DecodeRuneInString(token); size == len(token) {
				m.splitsBeforeMetaspace[r] = true
			}
		}
	}
	for rank, pair := range f.Merges {
		if strings.HasPrefix(pair[1], metaspace) {
			r, _ := utf8.DecodeLastRuneInString(pair[0])
			delete(m.splitsBeforeMetaspace, r)
		}
		left, okLeft := f.Vocab[pair[0]]
		right, okRight := f.Vocab[pair[1]]
		id, ok := f.Vocab[pair[0]+pair[1]]
		if !okLeft || !okRight || !ok {
			return nil, fmt.Errorf("merge %d, %q, uses a token that is not in the vocabulary", rank+1, pair)
		}
		if !m.special[id] {
			m.merges[[2]int32{left, right}] = mergeRule{int32(rank), id}
		}
	}
	return m, nil
}

func newUnsupportedError(kind, name string) error {
	return fmt.Errorf("%s %q is not supported", kind, name)
}

// JSON returns the tokenizer.json that t came from, with the tokens added since.
func (t *Tokenizer) JSON() []byte {
	// Parse has accepted the source, so none of these steps can fail.
	var fields map[string]jsontext.Value
	_ = json.Unmarshal(t.source, &fields, jsonOptions)
	fields["added_tokens"], _ = json.Marshal(append([]addedToken{}, t.added...), jsonOptions)
	data, _ := json.Marshal(fields, jsonOptions)
	return data
}
