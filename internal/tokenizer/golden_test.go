package tokenizer

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// The files in testdata come from scripts/golden/tokenizer.py.
var families = []string{"qwen", "smollm", "llama3", "prefixed", "llama2", "mistral", "metaspace"}

type goldenFile struct {
	Tokenizer      jsontext.Value
	Encode, Decode []goldenCase
}

type goldenCase struct {
	Text       string
	IDs, Plain []int32
}

func readJSON(t testing.TB, path string, v any) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, v, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func mustParse(t testing.TB, data []byte) *Tokenizer {
	t.Helper()
	tok, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func loadGolden(t testing.TB, family string) (*Tokenizer, goldenFile) {
	t.Helper()
	var g goldenFile
	readJSON(t, "testdata/"+family+".json", &g)
	return mustParse(t, g.Tokenizer), g
}

func checkEncoding(t *testing.T, tok *Tokenizer, cases []goldenCase) {
	t.Helper()
	for _, c := range cases {
		if actual := tok.Encode(Part{Text: c.Text}); !slices.Equal(actual, c.IDs) {
			t.Errorf("%+q:\ngot      %v\nexpected %v", c.Text, actual, c.IDs)
		}
		var parts []Part // one per character, to show that part boundaries do not matter
		for _, r := range c.Text {
			parts = append(parts, Part{string(r), true})
		}
		if actual := tok.Encode(parts...); !slices.Equal(actual, c.Plain) {
			t.Errorf("plain %+q:\ngot      %v\nexpected %v", c.Text, actual, c.Plain)
		}
	}
}

func TestEncodeMatchesReference(t *testing.T) {
	for _, family := range families {
		t.Run(family, func(t *testing.T) {
			tok, g := loadGolden(t, family)
			checkEncoding(t, tok, g.Encode)
			checkEncoding(t, tok, g.Encode) // from the cache
		})
	}
}

func TestEncodeConcurrently(t *testing.T) {
	tok, g := loadGolden(t, "qwen")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { checkEncoding(t, tok, g.Encode) })
	}
	wg.Wait()
}

func TestDecodeMatchesReference(t *testing.T) {
	for _, family := range families {
		tok, g := loadGolden(t, family)
		for _, c := range g.Decode {
			if actual := tok.Decode(c.IDs); actual != c.Text {
				t.Errorf("%s:\ngot      %+q\nexpected %+q", family, actual, c.Text)
			}
			stream := tok.NewStream()
			for _, id := range c.IDs {
				if text := stream.Next(id); !utf8.ValidString(text) {
					t.Errorf("%s: the stream gave %+q", family, text)
				}
			}
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	qwen, g := loadGolden(b, "qwen")
	tiny := mustParse(b, BuildByteLevelJSON([]string{"<|im_end|>"}, []string{"left", "up", "right", " then"}))
	for _, c := range []struct {
		name string
		tok  *Tokenizer
		text string
	}{
		{"prose", qwen, strings.Repeat(g.Encode[0].Text+g.Encode[1].Text, 100)},
		{"one long word", qwen, strings.Repeat("ab", 100_000)},
		{"tiny", tiny, "left, then up, then right.<|im_end|>"},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(len(c.text)))
			for b.Loop() {
				c.tok.Encode(Part{Text: c.text})
			}
		})
	}
}
