package benchmark

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/textfile"
	"sketchlab/internal/score"
)

// kitBenchmarks lists VLMEvalKit's benchmarks whose rule is not the default one.
// Names are in lower case, without separators.
var kitBenchmarks = []struct {
	prefix string // of the name
	suffix string // a pattern for the rest of the names that VLMEvalKit uses
	rule   string
}{
	{"mmbench", `(dev|test)?(en|cn)?(v11)?(mini)?`, score.Circular},
	{"ccbench", ``, score.Circular},
	{"mmcr", ``, score.Circular},
	{"mmvp", ``, score.MMVP},
	{"hrbench", `4k|8k`, score.HRBench},
	{"mmerealworld", `(lite|cn)?`, score.RealWorld},
	{"mme", ``, score.MME},
	{"pope", `(random|popular|adversarial)?`, score.POPE},
	{"textvqa", `(val)?`, score.VQA},
	{"chartqa", `(test)?`, score.Relaxed},
	{"docvqa", `(val|test)?`, score.ANLS},
	{"infovqa", `(val|test)?`, score.ANLS},
	{"ocrbench", `(mini)?`, score.OCRBench},
	{"ocrvqa", `(test|testcore)?`, score.ShortAnswer},
	{"gqa", `(testdevbalanced)?`, score.ShortAnswer},
}

// unsupportedBenchmarks matches the names of VLMEvalKit's benchmarks that no rule scores.
var unsupportedBenchmarks = []struct {
	name  *regexp.Regexp
	cause string
}{
	{
		regexp.MustCompile(`^(mathvista|mathverse|mathvision|mmvet|llavabench|logicvista|dynamath|wildvision|miabench|mmalignbench|mmlongbench|slidevqa|charxiv|(mmdu|dude)(mini|local)?$)`),
		"a judge model",
	},
	{
		regexp.MustCompile(`^(cocoval|ocrbenchv2|chartqapro|ccocr|mtvqa|tablevqabench|olympiadbench|qspatial|naturalbench|wemath|vizwiz|mmniah|vcr(en|zh)|crpe(exist|relation)|(amber|mmmath)(local)?$)`),
		"a metric of its own",
	},
}

var (
	nameSeparators = regexp.MustCompile(`[^a-z0-9]`)

	ocrBenchCategory = regexp.MustCompile(`^((Regular|Irregular|Artistic|Non-Semantic) Text|Handwriting|Digit String|Handwritten Mathematical Expression) Recognition$|` +
		`^(Scene Text-centric|Doc-oriented) VQA$|^Key Information Extraction$`)
	popeCategories = regexp.MustCompile(`^((random|popular|adversarial)(, ?|$))+$`)
)

// InferRule chooses the rule of a file for which the user has set none. The content
// decides. Where it does not identify a benchmark, a TSV file with one of
// VLMEvalKit's own names is that benchmark. A name that only resembles one never
// changes a score: it is an error for a TSV file, and a warning for a JSONL file.
func InferRule(path string, entries []Entry, isTSV bool) (rule string, warnings []error, err error) {
	words := nameSeparators.Split(strings.ToLower(textfile.GetStem(path)), -1)
	name := strings.Join(words, "")
	for _, benchmark := range unsupportedBenchmarks {
		if isTSV && benchmark.name.MatchString(name) {
			return "", nil, fmt.Errorf("%s: VLMEvalKit scores this benchmark with %s, which sketchlab lacks; "+
				`set rule = "exact" or "choice" for a score that is not comparable with published ones`, path, benchmark.cause)
		}
	}
	if rule = recognizeBenchmark(entries, isTSV); rule != "" {
		return rule, nil, nil
	}
	rule = chooseDefaultRule(entries)
	for _, benchmark := range kitBenchmarks {
		if isTSV && regexp.MustCompile(`^`+benchmark.prefix+`(`+benchmark.suffix+`)(local)?$`).MatchString(name) {
			return benchmark.rule, nil, nil
		}
		if words[0] == benchmark.prefix && couldChangeScore(benchmark.rule, entries) {
			ambiguity := fmt.Errorf("%s: the name suggests the rule %q, but the content only %q; set rule to one of them", path, benchmark.rule, rule)
			if isTSV {
				return "", nil, ambiguity
			}
			warnings = append(warnings, ambiguity)
		}
	}
	if isTSV && rule == score.Exact && hasDocVQAAnswers(entries) {
		return "", nil, fmt.Errorf("%s: every answer is a list, as in DocVQA and OCRVQA, whose metrics differ; set rule = %q, %q or %q",
			path, score.ANLS, score.ShortAnswer, score.Exact)
	}
	return rule, warnings, nil
}

// recognizeBenchmark returns the rule of the benchmark that entries come from, or "".
func recognizeBenchmark(entries []Entry, isTSV bool) string {
	switch {
	case slices.ContainsFunc(entries, func(e Entry) bool { return e.OptionText != "" }):
		return score.RealWorld
	case matchAll(entries, func(e Entry) bool { return e.hasOptions() && e.Reference.Cycle != "" }):
		return score.HRBench
	case hasRotations(entries, isTSV):
		return score.Circular
	case hasQuestionPairs(entries):
		return score.MMVP
	case matchAll(entries, func(e Entry) bool { return e.isYesNo() && score.IsHallusionID(e.ID) }):
		return score.Hallusion
	case matchAll(entries, func(e Entry) bool { return e.isYesNo() && popeCategories.MatchString(e.Reference.Category) }):
		return score.POPE
	case matchAll(entries, Entry.isMME):
		return score.MME
	case slices.ContainsFunc(entries, Entry.hasOptions):
		return ""
	case matchAll(entries, func(e Entry) bool { return e.Reference.Split == "test_human" || e.Reference.Split == "test_augmented" }):
		return score.Relaxed
	case isTSV && matchAll(entries, func(e Entry) bool { return e.HasAnswerList && ocrBenchCategory.MatchString(e.Reference.Category) }):
		return score.OCRBench
	case isTSV && matchAll(entries, func(e Entry) bool { return len(e.Reference.Answers) == 10 }):
		return score.VQA
	}
	return ""
}

func chooseDefaultRule(entries []Entry) string {
	switch {
	case slices.ContainsFunc(entries, Entry.hasOptions):
		return score.Choice
	case matchAll(entries, Entry.isYesNo):
		return score.YesNo
	}
	return score.Exact
}

// couldChangeScore reports whether entries have the form of a benchmark whose
// primary metric differs from the default rule's.
func couldChangeScore(rule string, entries []Entry) bool {
	switch rule {
	case score.MME, score.POPE:
		return matchAll(entries, Entry.isYesNo)
	case score.VQA:
		return matchAll(entries, func(e Entry) bool { return len(e.Reference.Answers) > 2 })
	case score.Circular:
		return matchAll(entries, func(e Entry) bool { return e.hasOptions() && e.Reference.Group != "" })
	case score.Relaxed, score.ANLS, score.OCRBench:
		return chooseDefaultRule(entries) == score.Exact
	}
	return false
}

// hasRotations reports whether most questions with the same g_index, or the same index
// modulo score.RotationStride, are one question with its options reordered.
func hasRotations(entries []Entry, isTSV bool) bool {
	firstEntries := map[string]Entry{}
	var repeatCount, rotationCount int
	for _, e := range entries {
		group := e.Reference.Group
		if group == "" || !isTSV {
			index, err := strconv.Atoi(e.ID)
			if err != nil {
				return false
			}
			group = strconv.Itoa(index % score.RotationStride)
		}
		first, seen := firstEntries[group]
		if !seen {
			firstEntries[group] = e
			continue
		}
		repeatCount++
		a, b := first.Reference.Options, e.Reference.Options
		if e.Question == first.Question && !slices.Equal(a, b) && slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))) {
			rotationCount++
		}
	}
	return 2*rotationCount > repeatCount
}

// hasQuestionPairs reports whether at least 80% of the consecutive pairs are like
// MMVP's: one two-option question, which the previous pair does not ask, on two images
// with opposite answers. The published file has a few mislabeled pairs.
func hasQuestionPairs(entries []Entry) bool {
	if len(entries) < 4 || len(entries)%2 != 0 || !matchAll(entries, func(e Entry) bool { return len(e.Reference.Options) == 2 && e.Reference.Group == "" }) {
		return false
	}
	pairCount := 0
	for i := 0; i < len(entries); i += 2 {
		a, b := entries[i], entries[i+1]
		isNewQuestion := i == 0 || entries[i-1].Question != a.Question
		isSameQuestion := a.Question == b.Question && slices.Equal(a.Reference.Options, b.Reference.Options)
		differs := !slices.Equal(a.Reference.Answers, b.Reference.Answers) && !slices.Equal(imagefile.ListKeys(a.Images), imagefile.ListKeys(b.Images))
		if isNewQuestion && isSameQuestion && differs {
			pairCount++
		}
	}
	return 10*2*pairCount >= 8*len(entries)
}

// hasDocVQAAnswers reports whether every row has an image and a list of answers,
// even where there is only one answer.
func hasDocVQAAnswers(entries []Entry) bool {
	return matchAll(entries, func(e Entry) bool { return e.HasAnswerList && len(e.Images) > 0 }) &&
		slices.ContainsFunc(entries, func(e Entry) bool { return len(e.Reference.Answers) == 1 })
}

func matchAll(entries []Entry, matches func(Entry) bool) bool {
	return !slices.ContainsFunc(entries, func(e Entry) bool { return !matches(e) })
}

func (e Entry) hasOptions() bool { return len(e.Reference.Options) > 0 }

func (e Entry) isYesNo() bool {
	return !e.hasOptions() && score.ValidateYesNo(e.Reference) == nil
}

func (e Entry) isMME() bool {
	return e.isYesNo() && score.IsMMECategory(e.Reference.Category) && strings.Contains(strings.ToLower(e.Question), "answer yes or no")
}
