package main

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"

	"sketchlab/engine/parallel"
	"sketchlab/internal/tokenizer"
)

// lexicon returns synthetic words, the most frequent first.
var lexicon = sync.OnceValue(func() []string {
	const consonants, vowels = "ttnnssrrhldcmfpgwb", "eeeaaooiiu"
	random := rand.New(rand.NewPCG(1, 1))
	words := make([]string, 300_000)
	for i := range words {
		for range 1 + random.IntN(min(2+i/300, 4)) {
			words[i] += string([]byte{consonants[random.IntN(len(consonants))], vowels[random.IntN(len(vowels))]})
		}
	}
	return words
})

// A textGenerator generates text whose words follow Zipf's law.
type textGenerator struct {
	random *rand.Rand
	rank   *rand.Zipf
}

func newTextGenerator() textGenerator {
	random := rand.New(rand.NewPCG(2, 2))
	return textGenerator{random, rand.NewZipf(random, 1.1, 2, uint64(len(lexicon())-1))}
}

func (w textGenerator) generateText(words int) string {
	separators := []string{", ", ", ", ". ", ". ", ".\n\n", "'s ", ` "A" `, " (3.14) ", " 2048 ", " × café ", " 迷宫。", ":\n  - "}
	var text strings.Builder
	for range words {
		text.WriteString(lexicon()[w.rank.Uint64()])
		if i := w.random.IntN(8 * len(separators)); i < len(separators) {
			text.WriteString(separators[i])
		} else {
			text.WriteByte(' ')
		}
	}
	return text.String()
}

// A tokenizerFamily is the layout of a model family's tokenizer.json.
type tokenizerFamily struct {
	name       string
	tokens     int
	space      string
	everySplit bool   // a token has a merge for each of its splits, as in SentencePiece
	components string // JSON fields
}

var tokenizerFamilies = []tokenizerFamily{
	{"Qwen", 151_643, "Ġ", false, `"normalizer": {"type": "NFC"},
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
			{"type": "Split", "behavior": "Isolated", "invert": false, "pattern": {"Regex":
				"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
			{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}]},
		"decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false}`},
	{"Gemma", 262_144, "▁", true, `"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
		"pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": false},
		"decoder": {"type": "Sequence", "decoders": [
			{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"}]}`},
}

// writeTokenizer writes a tokenizer whose tokens are the prefixes of the lexicon's words.
func (f tokenizerFamily) writeTokenizer(w io.Writer) error {
	var file struct {
		Model struct {
			Type     string         `json:"type"`
			Fallback bool           `json:"byte_fallback"`
			Vocab    map[string]int `json:"vocab"`
			Merges   [][2]string    `json:"merges"`
		} `json:"model"`
	}
	if err := json.Unmarshal(tokenizer.BuildByteLevelJSON(nil, nil), &file); err != nil {
		return err
	}
	m := &file.Model
	m.Fallback = f.everySplit
	if m.Fallback {
		m.Vocab[f.space] = len(m.Vocab)
		for b := range 256 {
			m.Vocab[fmt.Sprintf("<0x%02X>", b)] = len(m.Vocab)
		}
	}
	known := func(token string) bool { _, ok := m.Vocab[token]; return ok }
	add := func(token string) {
		m.Vocab[token] = len(m.Vocab)
		for split := range token {
			if (f.everySplit || split == len(token)-1) && known(token[:split]) && known(token[split:]) {
				m.Merges = append(m.Merges, [2]string{token[:split], token[split:]})
			}
		}
	}
	for _, word := range lexicon() {
		for end := range len(word) {
			for _, token := range []string{f.space + word[:end+1], word[:end+1]} {
				if !known(token) && len(m.Vocab) < f.tokens {
					add(token)
				}
			}
		}
	}
	model, err := json.Marshal(m, json.Deterministic(true), jsontext.WithIndentPrefix("  "), jsontext.WithIndent("  "), jsontext.EscapeForHTML(true))
	if err == nil {
		_, err = fmt.Fprintf(w, `{"version": "1.0", "added_tokens": [], %s, "model": %s}`, f.components, model)
	}
	return err
}

func (b harness) listTextJobs() (jobs []job) {
	// A NUL separates the texts.
	corpus := b.writeFileOnce("corpus.txt", func(file io.Writer) error {
		w := newTextGenerator()
		texts := make([]string, 5000)
		for i := range texts {
			texts[i] = w.generateText(20 + w.random.IntN(300))
		}
		_, err := io.WriteString(file, strings.Join(texts, "\x00"))
		return err
	})
	for _, f := range tokenizerFamilies {
		var t *tokenizer.Tokenizer
		var texts []string
		var ids [][]int32
		name := f.name + ".json"
		load := func() (err error) {
			t, err = tokenizer.Load(b.path(name))
			return err
		}
		read := func() error {
			data, err := os.ReadFile(b.path("corpus.txt"))
			texts = strings.Split(string(data), "\x00")
			return err
		}
		encode := func() error {
			ids = make([][]int32, len(texts))
			parallel.For(len(texts), func(i int) { ids[i] = t.Encode(tokenizer.Part{Text: texts[i]}) })
			return nil
		}
		jobs = append(jobs, job{
			name: "text: load a tokenizer like " + f.name + "'s", prepare: b.writeFileOnce(name, f.writeTokenizer), run: load,
			baseline: []string{"load_tokenizer", b.path(name)}, result: func() ([]byte, error) { return fmt.Append(nil, t.Len()), nil },
		}, job{
			name: "text: tokenize 4 MB like " + f.name, prepare: chainSteps(b.writeFileOnce(name, f.writeTokenizer), corpus, load, read), run: encode,
			baseline: []string{"tokenize_corpus", b.path(name), b.path("corpus.txt")},
			result:   func() ([]byte, error) { return binary.Append(nil, binary.LittleEndian, slices.Concat(ids...)) },
		})
	}
	return jobs
}
