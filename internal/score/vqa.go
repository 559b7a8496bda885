package score

import (
	"errors"
	"strings"

	"sketchlab/internal/score/extract"
)

// VQA is the agreement with several annotators' answers.
const VQA = "vqa"

var vqaRule = Rule{
	Validate: validateVQA, ScoreResponse: scoreVQA, ComputeMetrics: ComputeAccuracyMetrics,
	Prompt: ShortAnswerPrompt, AssignGroup: groupByImages,
}

func validateVQA(reference Reference) error {
	if len(reference.Answers) < 2 {
		return errors.New("the answer is not a list of several annotators' answers")
	}
	return nil
}

// scoreVQA returns the leave-one-out mean of min(matching annotators / 3, 1).
func scoreVQA(extractor extract.Extractor, response Response) (string, float64) {
	annotations := response.Reference.Answers
	answer := extractor.ReadShortAnswer(response.Text, annotations)
	if answer == "" {
		return "", 0
	}
	normalized := normalizeVQA(answer)
	matchCount := 0
	for _, annotation := range annotations {
		if normalizeVQA(annotation) == normalized {
			matchCount++
		}
	}
	thirds := matchCount*min(matchCount-1, 3) + (len(annotations)-matchCount)*min(matchCount, 3)
	return answer, float64(thirds) / float64(3*len(annotations))
}

// normalizeVQA returns the VQA challenge's normal form of an answer.
func normalizeVQA(answer string) string {
	answer = strings.TrimSpace(whitespaceToSpace.Replace(answer))
	var words []string
	for word := range strings.FieldsSeq(strings.ToLower(extract.StripPunctuation(answer))) {
		if word == "a" || word == "an" || word == "the" {
			continue
		}
		if spelling, ok := spellings[word]; ok {
			word = spelling
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

var whitespaceToSpace = strings.NewReplacer("\n", " ", "\t", " ")

// spellings maps number words to digits, and each of the challenge's
// contractions, with one apostrophe missing, to its correct spelling.
var spellings = func() map[string]string {
	m := map[string]string{
		"none": "0", "zero": "0", "one": "1", "two": "2", "three": "3", "four": "4",
		"five": "5", "six": "6", "seven": "7", "eight": "8", "nine": "9", "ten": "10",
	}
	for word := range strings.FieldsSeq(contractions) {
		for i := range word {
			if word[i] == '\'' {
				m[word[:i]+word[i+1:]] = word
			}
		}
	}
	return m
}()

const contractions = `
	ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
	haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't
	mightn't've must've mustn't needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've
	shouldn't shouldn't've somebody'd somebody'd've somebody'll somebody's someone'd someone'd've
	someone'll someone's something'd something'd've something'll that's there'd there'd've there're
	there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll
	what're what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll
	why're why's won't would've wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll
	you're you've`
