package dataset

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/score"
)

const choiceTSV = `index|question|hint|A|B|C|answer|category|l2-category|split|image
7|"Which ""one""|is
it?"|Look.|None|NA||B|x|y|dev|9
8|A 5" disc?||a|b|c|c|x|||"['@1', '@2']"
9|q||a|b||A||||@3
10|q||a|b||A||||
`

func TestOpenBenchmarkReadsTSV(t *testing.T) {
	clean, _ := openItems(t, writeTSV(t, "a.tsv", choiceTSV), BenchmarkOptions{})
	for name, text := range map[string]string{
		"clean":            choiceTSV,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(choiceTSV, "\n", "\r\n"),
		"blank rows":       "\n|||\n" + strings.Replace(choiceTSV, "\n9|", "\n\n||\n9|", 1),
		"header case":      strings.Replace(choiceTSV, "index|question", "Index| QUESTION ", 1),
		"header words":     strings.Replace(choiceTSV, "l2-category", "L2 Category", 1),
		"no final newline": strings.TrimSuffix(choiceTSV, "\n"),
	} {
		t.Run(name, func(t *testing.T) {
			items, all := openItems(t, writeTSV(t, "a.tsv", text), BenchmarkOptions{})
			if items.Rule() != score.Choice || len(all) != 3 || len(items.Skipped()) != 1 || items.Fingerprint() != clean.Fingerprint() {
				t.Fatalf("rule %s, skipped %v, items %+v", items.Rule(), items.Skipped(), all)
			}
			prompt := "Hint: Look.\nQuestion: Which \"one\"\tis\nit?\nOptions:\nA. None\nB. NA\nPlease select the correct answer from the options above. \n"
			reference := score.Reference{Answers: []string{"B"}, Options: []string{"None", "NA"}, Category: "x", Subcategory: "y", Split: "dev"}
			if all[0].ID != "7" || all[0].Prompt != prompt || !reflect.DeepEqual(all[0].Reference, reference) || all[1].Reference.Answers[0] != "C" {
				t.Errorf("got %+v", all)
			}
			if got := decodeGrayLevels(t, slices.Concat(all[0].Images, all[1].Images, all[2].Images)); !slices.Equal(got, []int{3, 1, 2, 3}) {
				t.Errorf("images = %v", got)
			}
		})
	}
	if other, _ := openItems(t, writeTSV(t, "a.tsv", strings.Replace(choiceTSV, "@3", "@4", 1)), BenchmarkOptions{}); other.Fingerprint() == clean.Fingerprint() {
		t.Error("the fingerprint ignores a changed image")
	}
}

func TestTSVResolvesImagePaths(t *testing.T) {
	path := writeTSV(t, "Mine.tsv", "index|question|answer|image_path\n1|q|a|['1.png', 'b/2.png']\n")
	writeFile(t, imagefile.ResolvePath(path, "images/Mine/1.png"), encodeGrayPixel(1))
	writeFile(t, imagefile.ResolvePath(path, "b/2.png"), encodeGrayPixel(2))
	if _, all := openItems(t, path, BenchmarkOptions{}); !slices.Equal(decodeGrayLevels(t, all[0].Images), []int{1, 2}) {
		t.Errorf("got %+v", all)
	}
}

func TestRuleSelectsPromptAndGroups(t *testing.T) {
	const choice = "Question: q\nOptions:\nA. a\nB. b\nPlease select the correct answer from the options above. \n"
	const choices = "index|question|A|B|answer|image\n1|q|a|b|A|@1\n2|q|a|b|B|@2\n1000001|q|b|a|B|1\n3|r|a|b|A|@1\n"
	unrotated := strings.Replace(choices, "1000001", "4", 1)
	const yesNo = "index|question|answer|category|image_path|image\n1|q|Yes|x|1.png|@1\n2|r|No|x|1.png|1\n3|q|Yes|y|1.png|@1\n4|r|No|y|1.png|3\n"
	for _, c := range []struct{ name, text, rule, prompt, groups string }{
		{"MMStar.tsv", unrotated, score.Choice, choice, "[[0] [1] [2] [3]]"},
		{"MMVP.tsv", unrotated, score.MMVP, choice, "[[0 1] [2 3]]"},
		{"MMBench_DEV_EN_V11.tsv", choices, score.Circular, choice, "[[0 2] [1] [3]]"},
		{"CCBench.tsv", "index|g_index|question|A|B|answer\n1|1|q|a|b|A\n2|1|q|b|a|B\n", score.Circular, choice, "[[0 1]]"},
		{"HRBench8K.tsv", unrotated, score.HRBench, choice, "[[0 2] [1] [3]]"},
		{"MME.tsv", yesNo, score.MME, "q", "[[0 1] [2 3]]"},
		{"POPE.tsv", yesNo, score.POPE, "q", "[[0 1 2 3]]"},
		{"popes.tsv", yesNo, score.YesNo, "q", "[[0] [1] [2] [3]]"},
		{"TextVQA_VAL.tsv", "index|question|answer|image\n1|q|['a', 'b']|@1\n2|r|['a', 'b']|1\n", score.VQA,
			"q\nAnswer the question using a single word or phrase.", "[[0 1]]"},
		{"MME-RealWorld-Lite.tsv", "index|question|multi-choice options|answer\n1|q|['(A) a', '(B) b']|B\n", score.RealWorld,
			"q The choices are listed below:\n(A) a\n(B) b\nSelect the best answer to the above multiple-choice question based on the image. " +
				"Respond with only the letter (A, B, C, D, or E) of the correct option. \nThe best answer is:", "[[0]]"},
	} {
		items, all := openItems(t, writeTSV(t, c.name, c.text), BenchmarkOptions{})
		if got := fmt.Sprint(listGroups(all)); items.Rule() != c.rule || all[0].Prompt != c.prompt || got != c.groups {
			t.Errorf("%s: rule %s, prompt %q, groups %s", c.name, items.Rule(), all[0].Prompt, got)
		}
	}
	if items, _ := openItems(t, writeTSV(t, "MMVP.tsv", choices), BenchmarkOptions{Rule: score.Choice}); items.Rule() != score.Choice {
		t.Error("the file's name overrides the named rule")
	}
}

func TestLimitDoesNotSplitGroups(t *testing.T) {
	text := "index|question|A|B|answer\n"
	for i := range 60 {
		text += fmt.Sprintf("%d|q|a|b|A\n", i/20*1e6+i%20)
	}
	path := writeTSV(t, "MMBench.tsv", text)
	for limit, expected := range map[int]int{1: 3, 6: 6, 7: 9, 0: 60, 99: 60} {
		if _, all := openItems(t, path, BenchmarkOptions{Limit: limit}); len(all) != expected || len(listGroups(all)) != expected/3 {
			t.Errorf("limit %d keeps the groups %v", limit, listGroups(all))
		}
	}
}

func TestOpenBenchmarkReadsJSONL(t *testing.T) {
	path := writeFile(t, filepath.Join(t.TempDir(), "mine.jsonl"), "\ufeff"+
		`{"id": 12, "question": "q", "images": ["1.png", "2.png"], "sketches": "2.png", "options": ["red", 2.50], "answer": "Red", "group": 1}`+"\r\n\r\n"+
		`{"question": "r", "images": null, "answer": [3, "three"], "category": "sums", "metadata": {"by": "me"}}`)
	writeFile(t, imagefile.ResolvePath(path, "1.png"), encodeGrayPixel(1))
	writeFile(t, imagefile.ResolvePath(path, "2.png"), encodeGrayPixel(2))
	items, all := openItems(t, path, BenchmarkOptions{})
	expected := []score.Reference{
		{Answers: []string{"A"}, Options: []string{"red", "2.50"}, Group: "1"},
		{Answers: []string{"3", "three"}, Category: "sums"},
	}
	if items.Rule() != score.Choice || all[0].ID != "12" || all[1].ID != "2" || !reflect.DeepEqual([]score.Reference{all[0].Reference, all[1].Reference}, expected) {
		t.Errorf("got %+v", all)
	}
	if got := decodeGrayLevels(t, slices.Concat(all[0].Images, all[0].Sketches, all[1].Images)); !slices.Equal(got, []int{1, 2, 2}) {
		t.Errorf("images = %v", got)
	}
}

func TestOpenBenchmarkRejectsInvalidFiles(t *testing.T) {
	const header = "index|question|A|B|answer|image\n"
	for _, c := range []struct{ name, text, expected string }{
		{"a.csv", header, "a benchmark is a .tsv, .jsonl"},
		{"a.tsv", "", "a.tsv has no items"},
		{"a.tsv", "index,question,answer\n", `a.tsv:1: the header has no column "index"`},
		{"a.tsv", "index|question|image\n", `no column "answer"`},
		{"a.tsv", "index|question|answer|Images\n", `name the column "Images" "image" if`},
		{"a.tsv", "index|question|answer\r1|q|a\r", "CR alone"},
		{"a.tsv", "index|Index\n", `two columns are named "index"`},
		{"a.tsv", "\xff\xfei\x00", "a.tsv:1: the text is not UTF-8"},
		{"a.tsv", header + "1|q|a|b|A\n", "a.tsv:2: the row has 5 cells, and the header 6"},
		{"a.tsv", header + "1|q|a|b|A|@1\n1|q|a|b|A|@1\n", `a.tsv:3: item "1" is already on line 2`},
		{"a.tsv", header + "|q|a|b|A|@1\n", "the index is empty"},
		{"a.tsv", header + "1||a|b|A|@1\n", "the question is empty"},
		{"a.tsv", header + "1|q|a|b||@1\n", "the answer is empty"},
		{"a.tsv", header + "1|q|a|b|C|@1\n", `the answer "C" is not the letter of an option`},
		{"a.tsv", header + "1|q|a|b|A|2\n", `a.tsv:2: image: "2" is neither`},
		{"a.tsv", header + "1|q|a|b|A|data:image/png;base64,@1\n", "is not bare base64"},
		{"a.tsv", header + "1|q|a|b|A|AAAA@1\n", "a.tsv:2: image: not a PNG"},
		{"a.tsv", header + "1|q|a|b|A|\n", "no row has an image"},
		{"MMVP.tsv", header + "1|q|a|b|A|@1\n", `MMVP.tsv:2: the rule "mmvp" scores pairs`},
		{"POPE.tsv", header + "1|q|a|b|A|@1\n", `neither Yes nor No (scoring rule "pope")`},
		{"MMBench.tsv", header + "x|q|a|b|A|@1\n", `as the index, not "x"`},
		{"a.jsonl", "\n{\n", "a.jsonl:2: each line must be one JSON object"},
		{"a.jsonl", `[{"question": "q"}]`, "one JSON object, in braces"},
		{"a.jsonl", `{"image": "1.png"}`, `unknown field "image"; the fields are answer, category`},
		{"a.jsonl", `{"options": {"A": "a"}}`, "options: expected text, not an object"},
		{"a.jsonl", `{"images": ["gone.png"]}`, "a.jsonl:1: images: open "},
	} {
		_, err := OpenBenchmark(writeTSV(t, c.name, c.text), BenchmarkOptions{})
		assertError(t, err, c.expected)
	}
}

func TestDropAlphaChangesPixelsAndKeys(t *testing.T) {
	var file bytes.Buffer
	if err := png.Encode(&file, &image.NRGBA{Pix: []uint8{7, 7, 7, 0}, Stride: 4, Rect: image.Rect(0, 0, 1, 1)}); err != nil {
		t.Fatal(err)
	}
	path := writeTSV(t, "a.tsv", "index|question|answer|image\n1|q|a|"+base64.StdEncoding.EncodeToString(file.Bytes())+"\n2|q|a|1\n")
	_, onWhite := openItems(t, path, BenchmarkOptions{})
	_, dropped := openItems(t, path, BenchmarkOptions{DropAlpha: true})
	if got := decodeGrayLevels(t, slices.Concat(onWhite[1].Images, dropped[1].Images)); !slices.Equal(got, []int{255, 7}) ||
		onWhite[0].Images[0].Key() == dropped[0].Images[0].Key() {
		t.Errorf("the levels are %v, or the keys are equal", got)
	}
}
