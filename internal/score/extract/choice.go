package extract

import (
	"slices"
	"strings"
)

// readStrictChoice returns the letter of the option that response selects, or "".
func readStrictChoice(response string, options []string) string {
	matcher := newOptionMatcher(options)
	return readSpans(response, func(span string) string {
		// Tokens omit case, brackets and markup, in which options can differ.
		if index := slices.Index(options, span); index >= 0 && !HasOption(options, span) && !slices.Contains(options[index+1:], span) {
			return FormatOptionLetter(index)
		}
		selected, _ := parseStatement(span, matcher.matchMention).selectAnswer()
		return selected.token.text
	})
}

// An optionMatcher finds options in a response by letter and by text.
type optionMatcher struct {
	options []string
	phrases []tokenList
}

func newOptionMatcher(options []string) optionMatcher {
	phrases := make([]tokenList, len(options))
	for index, option := range options {
		phrases[index] = tokenizePhrase(option)
	}
	return optionMatcher{options, phrases}
}

// tokenizePhrase tokenizes text without its leading article and final period.
func tokenizePhrase(text string) tokenList {
	phrase := tokenize(strings.TrimSuffix(strings.TrimSpace(text), "."))
	if phrase.at(0).is(classArticle) && phrase.at(1).is(classWord) && (phrase[0].text != "a" || phrase[1].isContentWord()) {
		return phrase[1:]
	}
	return phrase
}

func (tokens tokenList) hasPrefix(phrase tokenList) bool {
	return len(phrase) > 0 && len(phrase) <= len(tokens) &&
		slices.EqualFunc(tokens[:len(phrase)], phrase, func(a, b token) bool { return a.text == b.text })
}

// matchMention matches a letter, an option's text, or both in either order.
func (o optionMatcher) matchMention(before, rest tokenList) (token, int) {
	letter := o.matchLetter(before.at(len(before)-1), rest)
	text, textLength := o.matchText(rest)
	if letter.text != "" && (textLength == 0 || textLength == 1 && rest[0].is(classCapital)) {
		return o.appendText(letter, before, rest)
	}
	if textLength == 0 {
		return token{}, 0
	}

	// "red (B)" or "red (option B)"
	index := textLength
	if rest.at(index).is(classOptionNoun) {
		index++
	}
	if rest.at(textLength).is(classParenthesis) && rest.at(index).is(classDelimited) {
		if label := o.matchLetter(rest[index-1], rest[index:]); label.text != "" {
			return mergeMentions(label, text), index + 1
		}
	}
	if textLength == 1 && !isAnswerWord(before, rest) {
		return token{}, 0
	}
	return text, textLength
}

// matchLetter returns the mention of the option whose letter starts rest, or the zero token.
func (o optionMatcher) matchLetter(previous token, rest tokenList) token {
	current, next := rest[0], rest.at(1)
	if len(current.text) != 1 || !HasOption(o.options, strings.ToUpper(current.text)) {
		return token{}
	}
	letter := token{strings.ToUpper(current.text), classLetter}
	if current.is(classDelimited) {
		return letter
	}
	if !current.is(classCapital) {
		letter.class |= classAmbiguous
	}
	if !current.is(classArticle|classPronoun) || !next.is(classWord|classOperator) || next.endsClause() {
		return letter
	}
	// "A" and "I" are also words, as in "A red car" and "I think".
	const afterLetter = classCopula | classReportVerb | classAnd | classOr
	followsNoun := previous.isContentWord() || previous.is(classOptionNoun|classChoiceVerb|classComparison|negativeClass)
	if current.is(classCapital) && (next.text == "is" || current.is(classArticle) && (followsNoun || next.is(afterLetter) || isThirdPersonVerb(next))) {
		return letter
	}
	return token{}
}

func isThirdPersonVerb(t token) bool {
	return t.is(classPreference|classFiller|classNegation) && (strings.HasSuffix(t.text, "s") || strings.HasSuffix(t.text, "n't"))
}

// matchText returns the mention of the longest option text that starts rest, and its token count.
func (o optionMatcher) matchText(rest tokenList) (text token, length int) {
	for index, phrase := range o.phrases {
		if len(phrase) < length || !rest.hasPrefix(phrase) {
			continue
		}
		text.text = FormatOptionLetter(index)
		if len(phrase) == length {
			text.text = contradictory
		}
		text.class = classText
		length = len(phrase)
	}
	if length == 1 && isYesNoWord(rest[0]) {
		text.class |= classYesNo
	}
	return text, length
}

// appendText extends the mention of the letter at rest[0] by the text that it labels.
func (o optionMatcher) appendText(letter token, before, rest tokenList) (token, int) {
	phrase := o.phrases[letter.text[0]-'A']
	index := 1
	if separator := rest.at(index).text; separator == "." || separator == ":" || separator == "-" {
		index++
	}
	if rest.at(index).is(classArticle) && index < len(rest) && !rest[index:].hasPrefix(phrase) {
		index++
	}
	labeled := rest[min(index, len(rest)):]
	text, length := o.matchText(labeled)
	if labeled.hasPrefix(phrase) && len(phrase) == length {
		text.text = letter.text
	}
	isLabel := index > 1 || rest[0].is(classDelimited) || labeled.at(0).is(classParenthesis)
	// In "A. B. C." the next letter is a label, even if it is also an option's text.
	if length > 0 && (text.text == letter.text || isLabel && labeled.at(length).is(classSentenceEnd)) {
		return mergeMentions(letter, text), index + length
	}

	// If the option is a claim about its letter ("A is closer"), then "A is farther" does not select it.
	isClaim := len(phrase) > 2 && phrase[0].text == rest[0].text && phrase[1].is(classCopula)
	if isClaim && !occursInSentence(before, rest, phrase[len(phrase)-1].text) {
		letter.class |= classAmbiguous
	}
	return letter, 1
}

// occursInSentence reports whether word occurs in the sentence that spans the end of before and the start of rest.
func occursInSentence(before, rest tokenList, word string) bool {
	const anyInSentence = classWord | classComma | classColon
	start := max(before.skip(len(before), -1, anyInSentence), 0)
	end := min(rest.skip(0, 1, anyInSentence), len(rest))
	isWord := func(t token) bool { return t.text == word }
	return slices.ContainsFunc(before[start:], isWord) || slices.ContainsFunc(rest[:end], isWord)
}

func mergeMentions(letter, text token) token {
	merged := token{letter.text, classLetter | text.class}
	if text.text != letter.text {
		merged.text = contradictory
	}
	return merged
}

// isAnswerWord reports whether the word at rest[0] can be an answer, as opposed
// to a modifier ("the red house") or the number of a list item.
func isAnswerWord(before, rest tokenList) bool {
	switch word := rest[0]; {
	case isYesNoWord(word):
		_, length := matchYesNo(before, rest)
		return length > 0
	case word.is(classNumber):
		number, length := matchNumber(before, rest)
		return length > 0 && !number.is(classBackground)
	case word.is(classArticle|classApproval) && rest.at(1).is(classWord):
		return !word.is(classArticle) && !rest[1].isContentWord() && !rest[1].is(classAnswerCue|classOptionNoun)
	}
	return !rest.at(1).isContentWord() || before.findGovernor(len(before)).is(classCopula|classReportVerb|negativeClass)
}
