package dataset

import (
	"slices"
	"strings"
	"testing"

	"sketchlab/internal/score"
)

func TestQuotationMarksDoNotMergeRows(t *testing.T) {
	for cell, expected := range map[string]string{
		`"Yield" sign`:       `"Yield" sign`,
		`"On" or "Off"`:      `"On" or "Off"`,
		`a 3" nail`:          `a 3" nail`,
		`"""Yield"" sign"`:   `"Yield" sign`,
		"\"a|b|c|d\ne\"":     "a\tb\tc\td\ne",
		"\"one\r\n\r\ntwo\"": "one\n\ntwo",
	} {
		_, all := openItems(t, writeTSV(t, "a.tsv", "index|question|answer|image\n1|"+cell+"|a|@1\n2|\"r\"|b|@2\n"), BenchmarkOptions{})
		if len(all) != 2 || all[0].Prompt != expected || !slices.Equal(decodeGrayLevels(t, slices.Concat(all[0].Images, all[1].Images)), []int{1, 2}) {
			t.Errorf("%s: got %+v", cell, all)
		}
	}
	for rows, message := range map[string]string{
		"1|q|\"open\n2|r|b\n":              "a.tsv:2: a cell starts with a quotation mark",
		"1|q|\"open\n2|a \"b\" c|d\n":      "a.tsv:2: a cell starts with a quotation mark",
		"1|q|\"open\n2|r|b\n\n3|s|5\"\n":   "a.tsv:2: the rows up to line 5 are read as one",
		"1|q|a\n2|\"open|a\n3|is 5\"|no\n": "a.tsv:3: the rows up to line 4 are read as one",
	} {
		_, err := OpenBenchmark(writeTSV(t, "a.tsv", "index|question|answer\n"+rows), BenchmarkOptions{})
		assertError(t, err, message)
	}
}

func TestOptionColumnsAppearInPrompt(t *testing.T) {
	const both = "A. left\nB. right\n"
	for _, c := range []struct{ header, cells, expected string }{
		{"a|b", "left|right", both},
		{"option_a|option_b", "left|right", both},
		{"Option B|Option A", "right|left", both},
		{"choiceA|choiceB", "left|right", both},
		{"(A)|(B)", "left|right", both},
		{"option1|option2", "left|right", both},
		{"choice_0|choice_1", "left|right", both},
		{"options", "['left', 'right']", both},
		{"Choices", `["left", "right"]`, both},
		{"options", "['(A) left', '(B) right']", both},
		{"options", "['A. Smith', 'right']", "A. A. Smith\nB. right\n"},
		{"choices", "[1, 2.5]", "A. 1\nB. 2.5\n"},
		{"A|B|options", "left|right|see A and B", both},
		{"A|B|h|w|x|y", "left|right|1|2|3|4", both},
		{"A|B|E", "left|right|up", both + "E. up\n"},
		{"B|C", "right|up", "B. right\nC. up\n"},
	} {
		items, all := openItems(t, writeTSV(t, "a.tsv", "index|question|answer|"+c.header+"\n1|q|B|"+c.cells+"\n"), BenchmarkOptions{})
		if items.Rule() != score.Choice || !strings.Contains(all[0].Prompt, "Options:\n"+c.expected+"Please") {
			t.Errorf("%s: rule %q, prompt %q", c.header, items.Rule(), all[0].Prompt)
		}
	}
	for text, message := range map[string]string{
		"options\n1|q|B|left, right\n":     "a.tsv:2: options: expected a list",
		"option_text\n1|q|B|left, right\n": `a.tsv:1: the column "option_text" would not reach the prompt`,
		"options\n1|q|1|['a', 'b']\n":      `the answer "1" is not the letter of an option`,
		"alt_a|alt_b\n1|q|B|x|y\n":         `a.tsv:2: the column "alt_a" would not reach the prompt`,
		"answer1|answer2\n1|q|A|x|y\n":     `a.tsv:2: the column "answer1" would not reach the prompt`,
		"A|B|C\n1|q|C|a|b|\n":              "so do 1 of 1 items",
	} {
		_, err := OpenBenchmark(writeTSV(t, "a.tsv", "index|question|answer|"+text), BenchmarkOptions{})
		assertError(t, err, message)
	}
	if items, _ := openItems(t, writeTSV(t, "a.tsv", "index|question|answer|x1|x2|r|g|b\n1|q|cat|1|2|3|4|5\n"), BenchmarkOptions{}); items.Rule() != score.Exact {
		t.Errorf("metadata columns give the rule %q", items.Rule())
	}
	_, err := OpenBenchmark(writeTSV(t, "a.tsv", choiceTSV), BenchmarkOptions{Rule: score.ANLS})
	assertError(t, err, `the prompt of the rule "anls" has no options`)
}

func TestAnswerOfBlankOptionIsKeptAndReported(t *testing.T) {
	items, all := openItems(t, writeTSV(t, "a.tsv", "index|question|A|B|C|answer\n1|q|a|b||A\n2|r|a|b||C\n"), BenchmarkOptions{})
	if len(all) != 2 || len(items.Warnings()) != 1 {
		t.Fatalf("items %+v, warnings %v", all, items.Warnings())
	}
	assertError(t, items.Warnings()[0], `a.tsv:3: the answer "C" names a blank option`)
}

func TestRealWorldPromptFollowsLanguage(t *testing.T) {
	for heading, instruction := range map[string]string{"The choices are listed below:": "The best answer is:", "选项如下所示:": "最佳答案为："} {
		options := heading + "\n(A) a\n(B) b"
		items, all := openItems(t, writeTSV(t, "a.tsv", "index|question|multi-choice options|A|B|answer\n1|q|\""+options+"\"|a|b|B\n"), BenchmarkOptions{})
		prompt := all[0].Prompt
		if items.Rule() != score.RealWorld || !strings.HasPrefix(prompt, "q "+options+"\n") || !strings.HasSuffix(prompt, instruction) {
			t.Errorf("rule %q, prompt %q", items.Rule(), prompt)
		}
	}
}

func TestOptionNoneIsText(t *testing.T) {
	_, all := openItems(t, writeTSV(t, "a.tsv", "index|question|A|B|C|D|answer\n1|q|None|NaN|null|N/A|None\n"), BenchmarkOptions{})
	if !strings.Contains(all[0].Prompt, "A. None\nB. NaN\nC. null\nD. N/A\n") || all[0].Reference.Answers[0] != "A" {
		t.Errorf("got %+v", all[0])
	}
}

func TestErrorQuotesTitleRow(t *testing.T) {
	_, err := OpenBenchmark(writeTSV(t, "a.tsv", "My benchmark|||\n"+choiceTSV), BenchmarkOptions{})
	assertError(t, err, `a.tsv:1: the header has no column "index"; it must be the first row, with tabs between its names, but reads "My benchmark`)
}
