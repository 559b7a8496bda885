// Package extract finds the answer in the free text of a model's response.
package extract

import "strings"

// An Extractor has one function for each question type. Each returns "" if it
// finds no answer.
type Extractor struct {
	// ReadText returns the response without its wrappers.
	ReadText func(response string) string
	// ReadShortAnswer is ReadText, narrowed to the answer that a sentence states. expected
	// holds the accepted answers, whose type (number, yes/no, phrase) it looks for.
	ReadShortAnswer func(response string, expected []string) string
	// ReadYesNo returns [Yes] or [No].
	ReadYesNo func(response string) string
	// ReadChoice returns the letter of the selected option.
	ReadChoice func(response string, options []string) string
	// ReadRealWorldChoice is ReadChoice for MME-RealWorld.
	ReadRealWorldChoice func(response string, options []string) string
}

// Strict returns the answer that a response commits to, and none if it is ambiguous.
var Strict = Extractor{
	ReadText:            unwrapAnswer,
	ReadShortAnswer:     readStrictShortAnswer,
	ReadYesNo:           readStrictYesNo,
	ReadChoice:          readStrictChoice,
	ReadRealWorldChoice: readStrictChoice,
}

// VLMEvalKit reproduces that toolkit's extraction without a judge model, errors
// included, for comparison with published results.
var VLMEvalKit = Extractor{
	ReadText:            strings.TrimSpace,
	ReadShortAnswer:     func(response string, _ []string) string { return strings.TrimSpace(response) },
	ReadYesNo:           readKitYesNo,
	ReadChoice:          readKitChoice,
	ReadRealWorldChoice: readKitRealWorldChoice,
}

// The results of [Extractor.ReadYesNo].
const (
	Yes = "Yes"
	No  = "No"
)

// FormatOptionLetter returns the letter of the option at index: "A" for 0.
func FormatOptionLetter(index int) string { return string(rune('A' + index)) }

// HasOption reports whether letter names an option that is not blank.
func HasOption(options []string, letter string) bool {
	if len(letter) != 1 {
		return false
	}
	index := int(letter[0]) - 'A'
	return index >= 0 && index < len(options) && options[index] != ""
}

// IsSameText compares a and b, ignoring case, spacing and a final period.
func IsSameText(a, b string) bool {
	normalize := func(text string) string { return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".") }
	return strings.EqualFold(normalize(a), normalize(b))
}

// findCommonAnswer returns the value that all candidates have, or "" if they differ.
func findCommonAnswer(candidates []string) string {
	if len(candidates) == 0 {
		return ""
	}
	for _, candidate := range candidates[1:] {
		if !IsSameText(candidate, candidates[0]) {
			return ""
		}
	}
	return candidates[0]
}
