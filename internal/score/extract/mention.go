package extract

import "slices"

// A mentionMatcher returns the mention that starts rest and its token count, or
// a count of 0. before holds the preceding tokens.
type mentionMatcher func(before, rest tokenList) (mention token, tokenCount int)

// replaceMentions replaces, in place, each mention by one token. Words inside
// an option's text, such as the "not" of "Not visible", thereby lose their roles.
func replaceMentions(tokens tokenList, match mentionMatcher) tokenList {
	result := tokens[:0]
	for len(tokens) > 0 {
		next, tokenCount := match(result, tokens)
		if tokenCount == 0 {
			next, tokenCount = tokens[0], 1
		} else {
			next.class |= classMention | tokens[0].class&classParenthesis | tokens[tokenCount-1].class&classDelimited
		}
		result = append(result, next)
		tokens = tokens[tokenCount:]
	}
	return result
}

// A stance is how strongly a response commits to a mention, in ascending order.
type stance int

const (
	stanceRejected   stance = iota // "not B", "B is wrong"
	stanceUnasserted               // "Is it B?", "closer than B"
	stanceIncidental               // in the middle of the reasoning
	stanceAsserted                 // "The van is red."
	stancePreferred                // "B fits best."
	stanceConcluded                // "Therefore it is B."
	stanceStandalone               // "B", "B is correct"
	stanceDeclared                 // "The answer is B", \boxed{B}
)

// contradictory is the value of a mention that names several candidates, such as "B or C".
const contradictory = "?"

// A mention is one occurrence of a candidate answer in a response.
type mention struct {
	token    token
	index    int
	sentence int
	// clauseBefore and sentenceBefore are the unions of the classes that precede the mention.
	clauseBefore, sentenceBefore tokenClass
	// introduction is clauseBefore for the clause that ends in a colon before the mention.
	introduction tokenClass
	conditional  bool // the sentence starts with a supposition
	revisions    int  // the number of preceding words that can start a self-correction
	stance       stance
}

// A statement is a tokenized response with the stance of each mention.
type statement struct {
	tokens        tokenList
	mentions      []mention
	sentenceCount int
}

func parseStatement(text string, match mentionMatcher) statement {
	s := statement{tokens: replaceMentions(tokenize(text), match)}
	var context mention
	startsSentence := true
	for index, t := range s.tokens {
		if startsSentence && t.is(classWord|classMention) {
			s.sentenceCount++
			context.conditional = t.text == "if"
			startsSentence = false
		}
		if t.is(classMention) {
			context.token = t
			context.index = index
			context.sentence = s.sentenceCount
			s.mentions = append(s.mentions, context)
		}
		if t.is(classRevision|classContrast) || t.text == "final" {
			context.revisions++
		}
		if t.is(classColon) {
			context.introduction = context.clauseBefore | classColon
		} else if !t.is(classFiller|classArticle) && t.text != "\n" && t.text != "-" {
			context.introduction = 0
		}
		if t.is(clauseBoundary) {
			context.clauseBefore = 0
		}
		if t.text == "doubt" && context.clauseBefore&classNegation != 0 {
			context.clauseBefore &^= classNegation // "no doubt" affirms
			continue
		}
		context.clauseBefore |= t.class
		context.sentenceBefore |= t.class
		if t.is(classSentenceEnd) {
			context.sentenceBefore = 0
			startsSentence = true
		}
	}
	for i, m := range s.mentions {
		s.mentions[i].stance = s.classifyMention(m)
	}
	s.demoteLists()
	return s
}

// findGovernor returns the token that introduces the mention at index, such as
// the "is" of "is clearly option B".
func (tokens tokenList) findGovernor(index int) token {
	return tokens.at(tokens.skip(index, -1, classFiller|classArticle))
}

func (s statement) classifyMention(m mention) stance {
	governor, next := s.tokens.findGovernor(m.index), s.tokens.at(m.index+1)
	isComplement := governor.is(classCopula)
	isSubject := next.is(classCopula|classReportVerb|classFiller|classNegation) && !next.endsClause()
	clauseAfter, terminator := s.scanClause(m.index)
	polarity := s.readPolarity(m, m.index+1)
	if polarity == 0 && !isComplement && !s.hasAnswerCue(m) {
		polarity = s.readPolarity(m, s.findAnaphor(m))
	}

	switch {
	case polarity == classRejection, s.isNegated(m), m.introduction&classRejection != 0:
		return stanceRejected
	case m.clauseBefore&(negativeClass|classSupposition) != 0,
		m.clauseBefore&classComparison != 0 && !isComplement,
		clauseAfter&negativeClass != 0 && !isComplement && !m.token.is(classYesNo) && (isSubject || !m.token.is(classDelimited)),
		isSubject && clauseAfter&classSupposition != 0,
		terminator.text == "?":
		return stanceUnasserted
	case m.token.is(classBackground):
		return stanceIncidental
	}

	isComplete := next.endsClause() || m.token.is(classDelimited|classYesNo) && !isSubject
	isTentative := m.clauseBefore&classModal != 0 || isSubject && clauseAfter&classModal != 0 || m.conditional
	switch {
	case isTentative:
	case m.sentenceBefore&classRevision != 0 && (polarity == classApproval || isComplete && governor.is(classCopula|classRevision|clauseBoundary)):
		return stanceDeclared
	case s.hasAnswerCue(m) && !isSubject:
		if m.token.class&(classText|classLetter) == classText {
			return stanceStandalone // an intermediate result can equal an option's text
		}
		return stanceDeclared
	case polarity == classApproval, isComplete && s.isStandalone(m):
		return stanceStandalone
	}

	isLastMentioned := m.sentence == s.mentions[len(s.mentions)-1].sentence
	switch {
	case m.token.is(classAmbiguous), s.precedesContrast(m):
		return stanceUnasserted
	case isTentative:
	case m.sentenceBefore&classConclusion != 0 && isLastMentioned && m.clauseBefore&classReason == 0,
		m.clauseBefore&classConclusion != 0 && isLastMentioned:
		return stanceConcluded
	case (m.clauseBefore|clauseAfter)&classPreference != 0, s.hasAnswerCue(m), m.token.is(classLetter) && m.token.is(classText) && !isSubject:
		return stancePreferred
	}
	if m.sentence == 1 || m.sentence == s.sentenceCount || isComplement || m.token.is(classDelimited) {
		return stanceAsserted
	}
	return stanceIncidental
}

// scanClause returns the union of the classes after index in its clause, and the token that ends the clause.
func (s statement) scanClause(index int) (classes tokenClass, terminator token) {
	for offset := 1; offset <= maxLookaround; offset++ {
		terminator = s.tokens.at(index + offset)
		negatesNextMention := terminator.is(classNegation) && s.tokens.at(s.tokens.skip(index+offset, 1, classFiller|classArticle)).is(classMention)
		if terminator.is(clauseBoundary|classAnd) || negatesNextMention {
			break
		}
		classes |= terminator.class
	}
	return classes, terminator
}

// isNegated reports whether a negative word governs m: "not B", "cannot be B", "rule out B".
func (s statement) isNegated(m mention) bool {
	index := s.tokens.skip(m.index, -1, classFiller|classArticle)
	if m.introduction != 0 {
		index = s.tokens.skip(index+1, -1, classSentenceEnd|classColon)
	}
	if s.tokens.at(index).text == "be" {
		index--
	}
	return s.tokens.at(index).is(negativeClass)
}

// readPolarity returns classApproval for "B is correct", classRejection for "B
// does not fit" or "B. Wait, that is wrong", and 0 if the tokens from start
// neither approve nor reject m.
func (s statement) readPolarity(m mention, start int) tokenClass {
	if m.token.is(classYesNo) {
		return 0 // "No, that is wrong" answers the question
	}
	const links = classFiller | classArticle | classCopula | classPronoun | classRevision | classContrast | classComma | classColon | classSentenceEnd
	var skipped tokenClass
	for index := start; index < min(len(s.tokens), start+maxLookaround); index++ {
		t, next := s.tokens[index], s.tokens.at(index+1)
		isSameSentence := skipped&classSentenceEnd == 0
		isFinalWord := next.endsClause() && (isSameSentence || !next.is(classColon))
		switch {
		case t.text == "no" || t.text == "yes":
			// Directly after a label, as in "(B) no", the word paraphrases the option.
			isSeparated := skipped&(classComma|classColon|classRevision) != 0 || m.token.is(classText) || s.tokens.at(index+2).is(classRevision)
			if !isFinalWord || !isSeparated {
				return 0
			}
			if t.text == "yes" {
				return classApproval
			}
			return classRejection
		case t.is(classNegation):
			object := s.tokens.at(s.tokens.skip(index, 1, classFiller|classArticle|classCopula))
			if object.is(classApproval|classPreference) || object.text == "possible" || object.is(clauseBoundary) {
				return classRejection
			}
			return 0
		case t.is(classRejection) && (isFinalWord || isSameSentence && skipped&classCopula != 0), t.text == "out" && isFinalWord:
			return classRejection
		case t.is(classApproval) && (isFinalWord || isSameSentence && next.is(classOptionNoun|classAnswerCue|classPreference)):
			if t.is(classAnswerCue) && next.is(classColon) || next.is(classAnswerCue|classOptionNoun) && skipped&classCopula == 0 {
				return 0 // the cue of the next mention
			}
			return classApproval
		case !t.is(links):
			return 0
		}
		skipped |= t.class
	}
	return 0
}

// findAnaphor returns the index of the pronoun that refers to m in a later clause
// of its sentence ("B is green, so it does not fit"), or len(s.tokens).
func (s statement) findAnaphor(m mention) int {
	for index := m.index + 2; index < min(len(s.tokens), m.index+maxLookaround); index++ {
		previous, t := s.tokens[index-1], s.tokens[index]
		if previous.is(classMention | classSentenceEnd) {
			break
		}
		if previous.is(clauseBoundary|classAnd) && t.is(classPronoun) {
			return index
		}
	}
	return len(s.tokens)
}

// hasAnswerCue reports whether m follows "the answer is", "best option:", "I choose" or \boxed.
func (s statement) hasAnswerCue(m mention) bool {
	index := s.tokens.skip(m.index, -1, classFiller|classArticle)
	if s.tokens.at(index).text == "with" {
		index--
	}
	if slices.ContainsFunc(s.tokens[max(index, 0):m.index], func(t token) bool { return t.is(classChoiceVerb) }) {
		// "Many would pick B, but" reports the choice of others.
		return m.clauseBefore&classPronoun != 0 || s.tokens[m.index-1].text == `\boxed` || !s.precedesContrast(m)
	}
	cue := m.introduction
	if s.tokens.at(index).is(classCopula) {
		cue = m.clauseBefore
	}
	if cue&classOptionNoun != 0 && cue&(classApproval|classPreference) != 0 {
		return true
	}
	return cue&(classAnswerCue|classChoiceVerb) != 0
}

// isStandalone reports whether m is a sentence of its own, or starts the response.
func (s statement) isStandalone(m mention) bool {
	next := s.tokens.at(m.index + 1)
	if m.sentence == 1 && s.tokens.skip(m.index, -1, classFiller|classArticle|classSentenceEnd) < 0 {
		return m.token.is(classLetter|classYesNo) || next.is(classSentenceEnd)
	}
	if !m.token.is(classLetter) && m.sentence != s.sentenceCount && m.introduction == 0 {
		return false // a heading
	}
	return s.tokens.findGovernor(m.index).is(classSentenceEnd|classColon) && next.is(classSentenceEnd)
}

// precedesContrast reports whether "but" follows m in its sentence or starts the next one.
func (s statement) precedesContrast(m mention) bool {
	for index := m.index + 1; index < min(len(s.tokens), m.index+maxLookaround); index++ {
		if s.tokens[index].is(classSentenceEnd) {
			return s.tokens.at(index+1).is(classContrast) && !m.token.is(classDelimited)
		}
		if s.tokens[index].is(classContrast) {
			return true
		}
	}
	return false
}

// demoteLists handles mentions that occur as a list. Alternatives ("B or C")
// select neither member, and the labels of a list of options are not answers.
func (s statement) demoteLists() {
	var previousLabel *mention
	for i := range s.mentions {
		m := &s.mentions[i]
		if !s.isLabel(*m) {
			continue
		}
		if previousLabel != nil && m.token.text[0] == previousLabel.token.text[0]+1 && m.stance != stanceDeclared && m.introduction&classCopula == 0 {
			if m.stance > stanceUnasserted || !s.hasAnswerCue(*previousLabel) {
				s.demoteLabel(previousLabel)
			}
			s.demoteLabel(m)
		}
		previousLabel = m
	}

	for start := 0; start < len(s.mentions); {
		end := start + 1
		for end < len(s.mentions) && s.areCoordinated(s.mentions[end-1], s.mentions[end]) {
			end++
		}
		list := s.mentions[start:end]
		isMixed := slices.ContainsFunc(list, func(m mention) bool { return m.token.text != list[0].token.text })
		if isMixed || s.tokens.at(s.tokens.skip(list[len(list)-1].index, 1, classComma)).text == "or" {
			// A list that is not stated as the answer is part of the reasoning.
			isAnswer := list[0].stance >= stanceConcluded && list[len(list)-1].stance > stanceUnasserted
			for i := range list {
				if isAnswer {
					list[i].token.text = contradictory
				} else {
					list[i].stance = min(list[i].stance, stanceUnasserted)
				}
			}
		}
		start = end
	}
}

// isLabel reports whether m is a letter that starts a clause, as "B.", "(B)" and "Option B" do.
func (s statement) isLabel(m mention) bool {
	next := s.tokens.at(m.index + 1)
	if !m.token.is(classLetter) || next.text == "," || !s.tokens.findGovernor(m.index).is(clauseBoundary|classMention|classNumber) {
		return false
	}
	return m.token.is(classDelimited|classText) || next.is(clauseBoundary) || s.tokens.at(m.index-1).is(classOptionNoun)
}

func (s statement) demoteLabel(m *mention) {
	if m.stance >= stanceStandalone && s.readPolarity(*m, m.index+1) != classApproval {
		m.stance = stanceIncidental
	}
}

// areCoordinated reports whether only a conjunction or a comma separates two mentions.
func (s statement) areCoordinated(first, second mention) bool {
	const links = classFiller | classArticle | classModal | classComma | classAnd | classOr | classSentenceEnd
	var between tokenClass
	for _, t := range s.tokens[first.index+1 : second.index] {
		if !t.is(links) || t.is(classReason) {
			return false
		}
		between |= t.class
	}
	if between&classOr != 0 {
		return true
	}
	// In "B, A is too dark" the second mention starts a clause.
	next := s.tokens.at(second.index + 1)
	startsClause := between&classComma != 0 && next.is(classWord) && !next.is(classAnd|classOr) && next.text != "are"
	return between&(classSentenceEnd|classConclusion) == 0 && !startsClause
}

// selectAnswer returns the mention with the strongest stance that the response
// does not reject. ok is false if there is none, or if the strongest disagree.
func (s statement) selectAnswer() (selected mention, ok bool) {
	candidates := s.filterCandidates()
	if len(candidates) == 0 {
		return mention{}, false
	}
	strongest := slices.MaxFunc(candidates, func(a, b mention) int { return int(a.stance - b.stance) }).stance
	for _, m := range candidates {
		startsResponse := m.stance == stanceStandalone && m.sentence == 1 && m.token.is(classLetter|classYesNo)
		isAlternative := ok && m.clauseBefore&classModal != 0 && s.tokens.findGovernor(m.index).is(classCopula|classModal|clauseBoundary) &&
			s.tokens.at(m.index+1).is(clauseBoundary)
		if m.stance < strongest && strongest > stanceAsserted && !startsResponse && !isAlternative {
			continue
		}
		isCorrection := m.stance >= stanceStandalone && m.revisions > selected.revisions
		if ok && m.token.text != selected.token.text && !isCorrection {
			m.token.text = contradictory
		}
		selected, ok = m, true
	}
	if strongest == stanceIncidental || selected.token.text == contradictory || s.isSuperseded(selected, strongest < stanceStandalone) {
		return mention{}, false
	}
	return selected, true
}

// filterCandidates returns the asserted mentions that no rejection cancels. A
// stated answer is canceled only by a later rejection, and its letter only by
// one that names the letter.
func (s statement) filterCandidates() []mention {
	lastRejection := map[string]mention{}
	lastLetterRejection := map[string]mention{}
	for _, m := range s.mentions {
		if m.stance == stanceRejected {
			lastRejection[m.token.text] = m
			if m.token.is(classLetter) {
				lastLetterRejection[m.token.text] = m
			}
		}
	}
	var candidates []mention
	for _, m := range s.mentions {
		rejection, isRejected := lastRejection[m.token.text]
		if m.stance >= stanceStandalone && m.token.is(classLetter) && rejection.revisions == m.revisions {
			rejection, isRejected = lastLetterRejection[m.token.text]
		}
		if m.stance > stanceUnasserted && (!isRejected || m.stance >= stanceConcluded && rejection.index < m.index) {
			candidates = append(candidates, m)
		}
	}
	return candidates
}

// startsDeclaration reports whether the token at index starts "answer is", "answer:" or \boxed.
func (s statement) startsDeclaration(index int) bool {
	return s.tokens[index].text == `\boxed` || s.tokens[index].is(classAnswerCue) && s.tokens.at(index+1).is(classCopula|classColon)
}

// isSuperseded reports whether the response goes on to state an answer that is
// not a candidate, as in "The answer is none of these". Unless isWeak, only a
// self-correction supersedes m.
func (s statement) isSuperseded(m mention, isWeak bool) bool {
	superseded := false
	for index := m.index + 1; index < len(s.tokens); index++ {
		t := s.tokens[index]
		isWeak = isWeak || t.is(classRevision)
		switch {
		case t.is(classMention) && t.text == m.token.text:
			superseded = false
		case s.startsDeclaration(index):
			superseded = isWeak
		}
	}
	return superseded
}
