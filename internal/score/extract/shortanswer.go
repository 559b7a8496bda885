package extract

import (
	"cmp"
	"slices"
	"strings"
)

// readStrictYesNo returns Yes or No if response states exactly one of them, or "".
func readStrictYesNo(response string) string {
	return readSpans(response, func(span string) string {
		selected, ok := parseStatement(span, matchYesNo).selectAnswer()
		if !ok || selected.clauseBefore&classModal != 0 {
			return ""
		}
		return selected.token.text
	})
}

func isYesNoWord(t token) bool { return t.text == "yes" || t.text == "no" }

// matchYesNo matches yes, and no except as a determiner ("no one", "no doubt").
func matchYesNo(before, rest tokenList) (token, int) {
	next := rest.at(1)
	startsClause := next.is(classPronoun|classArticle) && before.at(len(before)-1).is(clauseBoundary|classCopula)
	switch {
	case !isYesNoWord(rest[0]), next.is(classWord) && !next.endsClause() && !next.is(classAnd|classOr) && !startsClause:
		return token{}, 0
	case rest[0].text == "yes":
		return token{Yes, classYesNo}, 1
	}
	return token{No, classYesNo}, 1
}

// matchNumber matches a number that a sentence states ("there are 3", "3 cups"),
// but not a name ("image 3"), a bound ("at least 3"), an operand or a list index.
func matchNumber(before, rest tokenList) (token, int) {
	if !rest[0].is(classNumber) {
		return token{}, 0
	}
	next := rest.at(1)
	isOperand := next.is(classOperator|classNumber) || next.text == "=" || (next.text == "-" || next.text == "/") && rest.at(2).is(classNumber)
	isListIndex := before.at(len(before)-1).text == "\n" &&
		(next.text == "." && rest.at(2).is(classWord) || rest[0].is(classDelimited) && next.is(classCapital))
	if isOperand || isListIndex {
		return token{}, 0
	}
	index := before.skip(len(before), -1, classFiller|classArticle)
	governor := before.at(index)
	const introducers = classCopula | classReportVerb | classChoiceVerb | classAnswerCue | classRevision | classModal |
		classNegation | classAnd | classOr | classMention | clauseBoundary
	isBound := governor.text == "least" || next.is(classOr) && !rest.at(2).is(classNumber)
	if isBound || rest[0].text == "1" && next.text == "of" {
		return token{}, 0
	}
	isTotal := governor.text == "of" && before.at(index-1).text == "total"
	isBoxed := before.at(len(before) - 1).is(classChoiceVerb)
	isQuantity := next.isContentWord() && before.at(len(before)-1).text != "the"
	switch {
	case governor.is(introducers), isTotal, isBoxed, isQuantity && isInflectedVerb(governor):
		return token{text: rest[0].text}, 1
	case isQuantity:
		return token{rest[0].text, classBackground}, 1
	}
	return token{}, 0
}

// isInflectedVerb reports whether t has the suffix of a verb, as in "holds" and "holding".
func isInflectedVerb(t token) bool {
	return t.isContentWord() && (strings.HasSuffix(t.text, "s") || strings.HasSuffix(t.text, "ing"))
}

// readStrictShortAnswer returns the answer that response states in a sentence, in
// the spelling of expected if it is among them. Without such an answer it
// returns unwrapAnswer(response).
func readStrictShortAnswer(response string, expected []string) string {
	unwrapped := unwrapAnswer(response)
	if slices.ContainsFunc(expected, func(answer string) bool { return IsSameText(answer, unwrapped) }) {
		return unwrapped
	}
	var number, polarity string
	var hasNumber, hasYesNo bool
	for index, answer := range expected {
		if slices.Contains(expected[:index], answer) {
			continue
		}
		phrase := tokenizePhrase(answer)
		var isStated bool
		switch {
		case len(phrase) == 1 && phrase[0].is(classNumber):
			if !hasNumber {
				number = readSpans(response, readNumber)
				hasNumber = true
			}
			isStated = number == phrase[0].text
		case len(phrase) == 1 && isYesNoWord(phrase[0]):
			if !hasYesNo {
				polarity = readStrictYesNo(response)
				hasYesNo = true
			}
			isStated = IsSameText(polarity, phrase[0].text)
		default:
			isStated = readSpans(response, func(span string) string { return readPhrase(span, phrase, answer) }) != ""
		}
		if isStated {
			return answer
		}
	}
	return cmp.Or(number, polarity, unwrapped)
}

// readNumber returns the number that span states without a hedge, or "".
func readNumber(span string) string {
	selected, ok := parseStatement(span, matchNumber).selectAnswer()
	if !ok || selected.clauseBefore&classModal != 0 || selected.conditional {
		return ""
	}
	return selected.token.text
}

// readPhrase returns answer if span states phrase, its tokens, as the answer, or
// "". The competing candidates are unknown, so phrase must be the whole of a
// declared answer, of a conclusion, or of the complement of a single clause.
func readPhrase(span string, phrase tokenList, answer string) string {
	s := parseStatement(span, func(_, rest tokenList) (token, int) {
		if !rest.hasPrefix(phrase) {
			return token{}, 0
		}
		return token{text: "phrase"}, len(phrase)
	})
	for _, m := range slices.Backward(s.filterCandidates()) {
		if m.clauseBefore&classModal == 0 && !m.conditional && s.isWholeAnswer(m) && !s.isSuperseded(m, true) {
			return answer
		}
	}
	return ""
}

func (s statement) isWholeAnswer(m mention) bool {
	next, afterNext := s.tokens.at(m.index+1), s.tokens.at(m.index+2)
	isOnlyClause := s.sentenceCount == 1 && m.sentenceBefore&(classAnd|classOr|classContrast) == 0
	if m.index <= 1 && s.tokens.findGovernor(m.index).text == "\n" && next.text == "is" {
		return isOnlyClause && afterNext.text == "the" // "Paris is the capital."
	}
	isComplete := next.is(classSentenceEnd) && !afterNext.is(classOr|classModal|classRevision|classContrast|classNegation) ||
		next.is(classReason) && !next.is(classModal) ||
		next.is(classComma) && afterNext.is(classReason|classNegation)
	if !isComplete {
		return false
	}
	if m.stance == stanceDeclared {
		return m.revisions > 0 || !s.followsOtherDeclaration(m)
	}

	// "is red", "is in the kitchen", "is holding an umbrella"
	index := s.tokens.skip(m.index, -1, classFiller|classArticle)
	if text := s.tokens.at(index).text; text == "in" || text == "on" || text == "at" {
		index--
		if s.tokens.at(index).isContentWord() {
			index--
		}
	} else if strings.HasSuffix(text, "ing") {
		index--
	}
	if index < 0 {
		return isOnlyClause && s.tokens.findGovernor(m.index).text == "\n"
	}
	isCopula := func(t token) bool { return t.is(classCopula) }
	isOnlyClause = isOnlyClause && !slices.ContainsFunc(s.tokens[:index], isCopula)
	isFinalConclusion := m.stance == stanceConcluded && m.sentence == s.sentenceCount
	return s.tokens[index].is(classCopula|classReportVerb) && (isOnlyClause || isFinalConclusion)
}

// followsOtherDeclaration reports whether another word is declared as the answer before m.
func (s statement) followsOtherDeclaration(m mention) bool {
	for index := range m.index {
		if s.startsDeclaration(index) && s.tokens.at(s.tokens.skip(index, 1, classCopula|classColon|classArticle)).isContentWord() {
			return true
		}
	}
	return false
}
