package tokenizer

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"
	"testing"
)

func TestPlainPartsHideSpecialTokens(t *testing.T) {
	for _, family := range families {
		tok, _ := loadGolden(t, family)
		for _, token := range []string{"<|im_end|>", "<|endoftext|>"} { // matched before and after normalizing
			id, _ := tok.ID(token)
			for _, c := range []struct {
				parts    []Part
				expected int
			}{
				{[]Part{{"a b " + token + " ", true}, {" " + token, false}, {" " + token, true}}, 1},
				{[]Part{{token[:4], false}, {"", true}, {token[4:], false}}, 1},
				{[]Part{{token[:4], true}, {token[4:], false}}, 0},
				{[]Part{{token[:4], false}, {token[4:], true}}, 0},
			} {
				others := func(other int32) bool { return other != id }
				if actual := len(slices.DeleteFunc(tok.Encode(c.parts...), others)); actual != c.expected {
					t.Errorf("%s: %v holds the token %d times, expected %d", family, c.parts, actual, c.expected)
				}
			}
		}
	}
}

func TestPlainTextNeverMergesIntoSpecialToken(t *testing.T) {
	tok := mustParse(t, []byte(`{"added_tokens": [{"id": 2, "content": "ab", "special": true}], "decoder": {"type": "Fuse"},
		"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"], "ignore_merges": true}}`))
	if actual := tok.Encode(Part{"ab", true}); !slices.Equal(actual, []int32{0, 1}) {
		t.Errorf("got %v", actual)
	}
}

func TestMergesCrossSpacesOnlyWhereTheFileHasThem(t *testing.T) {
	tok := mustParse(t, []byte(`{"decoder": {"type": "Fuse"}, "model": {
		"vocab": {"a": 0, "b": 1, "▁": 2, "▁a": 3, "b▁a": 4, "▁▁": 5}, "merges": [["▁", "a"], ["b", "▁a"], ["▁", "▁"]]}}`))
	// The vocabulary lacks "?", which is dropped and so splits nothing.
	if actual, expected := tok.Encode(Part{Text: "▁a▁ab▁a▁▁b?▁a"}), []int32{3, 3, 4, 5, 4}; !slices.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func TestByteLevelJSONEncodesAnyText(t *testing.T) {
	tok := mustParse(t, BuildByteLevelJSON([]string{"<end>"}, []string{"up", " up", "upper", "up", "7", "", "猫"}))
	text := "up upper 7猫\x00é<end>"
	expected := []int32{257, 258, 'p', 'e', 'r', ' ', '7', 260, 0, 0xc3, 0xa9, 256}
	if actual := tok.Encode(Part{Text: text}); !slices.Equal(actual, expected) || tok.Len() != 261 {
		t.Errorf("got %v of %d tokens, expected %v of 261", actual, tok.Len(), expected)
	}
	if actual := tok.Decode(append(expected, -1, 261)); actual != text {
		t.Errorf("decoded %q", actual)
	}
	if actual := tok.Decode(tok.Encode(Part{Text: "a\xffb"})); actual != "a\uFFFDb" {
		t.Errorf("a byte that is not UTF-8 gave %q", actual)
	}
}

func TestStreamBuffersIncompleteCharacters(t *testing.T) {
	stream := mustParse(t, BuildByteLevelJSON(nil, nil)).NewStream()
	var actual []string
	for _, b := range []byte("猫\xe7\x8ca\xe7") {
		actual = append(actual, stream.Next(int32(b)))
	}
	actual = append(actual, stream.Flush(), stream.Flush())
	if expected := []string{"", "", "猫", "", "", "\uFFFDa", "", "\uFFFD", ""}; !slices.Equal(actual, expected) {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestAddSpecialRoundTripsThroughJSON(t *testing.T) {
	tok, _ := loadGolden(t, "qwen")
	next := int32(tok.Len())
	tool, _ := tok.ID("<tool>")
	if actual, expected := []int32{tok.AddSpecial("<new>"), tok.AddSpecial("<new>"), tok.AddSpecial("<tool>")}, []int32{next, next, tool}; !slices.Equal(actual, expected) {
		t.Fatalf("got ids %v, expected %v", actual, expected)
	}
	for _, tok := range []*Tokenizer{tok, mustParse(t, tok.JSON())} {
		if actual := tok.Encode(Part{Text: "<new><tool>"}); !slices.Equal(actual, []int32{next, tool}) || tok.Decode(actual) != "<new><tool>" {
			t.Errorf("got %v", actual)
		}
		if actual := tok.Encode(Part{"<new><tool>", true}); slices.Contains(actual, next) || slices.Contains(actual, tool) {
			t.Errorf("plain text gave %v", actual)
		}
	}
}

// Quadratic work on any of these would exceed the test's timeout.
func TestLongRepeatsRoundTrip(t *testing.T) {
	tok, _ := loadGolden(t, "qwen")
	for _, unit := range []string{"a", " ", "\n", "<"} {
		if text := strings.Repeat(unit, 300_000) + "x"; tok.Decode(tok.Encode(Part{Text: text})) != text {
			t.Errorf("repeated %q does not round-trip", unit)
		}
	}
}

func TestParseRejectsUnsupportedOrInvalidFiles(t *testing.T) {
	for _, c := range []struct{ field, value, expected string }{
		{"model", `{"type": "Unigram", "vocab": [["a", 0]]}`, `model "Unigram" is not supported`},
		{"model", `{"vocab": {"a": 0}}`, "model.merges is missing"},
		{"model", `{"vocab": {"a": 0}, "merges": null}`, "model.merges is missing"},
		{"model", `{"vocab": {"a": 0}, "merges": 7}`, `JSON number into Go [][2]string within "/model/merges"`},
		{"model", `{"vocab": {"a": 0}, "merges": ["a b"]}`, "merge 1"},
		{"model", `{"vocab": {"a": -1}, "merges": []}`, "invalid ID"},
		{"model", `{"vocab": {"a": 0}, "merges": [], "end_of_word_suffix": "</w>"}`, "end_of_word_suffix"},
		{"model", `{"vocab": {"a": 0}, "merges": [], "dropout": 0.1}`, "dropout"},
		{"added_tokens", `[{"id": 2000000000, "content": "x"}]`, "invalid ID"},
		{"added_tokens", `[{"id": 256, "content": "xy", "single_word": true}]`, "single_word"},
		{"normalizer", `{"type": "Sequence", "normalizers": [null, {"type": "Lowercase"}]}`, `normalizer "Lowercase"`},
		{"normalizer", `{"type": "Replace", "pattern": {"Regex": " +"}}`, "regular expression"},
		{"pre_tokenizer", `{"type": "Whitespace"}`, `pre-tokenizer "Whitespace"`},
		{"pre_tokenizer", `{"type": "Split", "behavior": "Removed"}`, `"Removed"`},
		{"pre_tokenizer", `{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "("}}`, "pre-tokenizer Split"},
		{"pre_tokenizer", `{"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}]}`, "after ByteLevel"},
		{"decoder", `{"type": "WordPiece"}`, `decoder "WordPiece"`},
		{"decoder", `{"type": "Strip", "start": 1}`, `"Strip"`},
		{"decoder", `null`, "decoder is missing"},
	} {
		var fields map[string]jsontext.Value
		if err := json.Unmarshal(BuildByteLevelJSON(nil, nil), &fields); err != nil {
			t.Fatal(err)
		}
		fields[c.field] = jsontext.Value(c.value)
		data, _ := json.Marshal(fields)
		if _, err := Parse(data); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %v, expected %q", c.value, err, c.expected)
		}
	}
}
