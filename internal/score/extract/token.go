package extract

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A tokenClass is a set of grammatical roles and typographic properties.
type tokenClass uint64

const (
	// Roles that lexicon assigns.
	classArticle     tokenClass = 1 << iota
	classFiller                 // skipped between a cue and its answer
	classPreposition            // includes "with", as in "go with B"
	classPronoun
	classCopula      // "is", "="
	classReportVerb  // "shows", "has"
	classAnswerCue   // "answer"
	classOptionNoun  // "option"
	classChoiceVerb  // "choose", \boxed
	classApproval    // "correct"
	classPreference  // "most", "matches"
	classConclusion  // "therefore"
	classNegation    // "not"
	classRejection   // "wrong"
	classComparison  // "than", "consider": its object is a topic, not an answer
	classSupposition // "whether", "thought"
	classModal       // "might", "whereas"
	classContrast    // "but"
	classRevision    // "wait"
	classReason      // "because"
	classAnd
	classOr
	classComma
	classColon
	classSentenceEnd
	classOperator // a symbol or word that changes the value of an adjacent number

	// Properties that tokenize assigns.
	classWord
	classNumber
	classCapital     // has an upper-case letter
	classDelimited   // a closing bracket, quote or emphasis follows
	classParenthesis // an opening bracket precedes

	// Properties of a mention, which replaceMentions assigns.
	classMention
	classLetter     // includes an option's letter
	classText       // includes an option's text
	classYesNo      // is the word yes or no
	classBackground // can contradict an answer, but cannot be one
	classAmbiguous  // may be an ordinary word, so it counts only where it is stated as the answer

	roleClasses    = classWord - 1
	negativeClass  = classNegation | classRejection
	clauseBoundary = classSentenceEnd | classComma | classColon | classContrast | classReason
)

// lexicon maps a lower-case word or symbol to its roles.
var lexicon = func() map[string]tokenClass {
	classes := map[string]tokenClass{}
	for class, words := range map[tokenClass]string{
		classArticle: "the a an",
		classFiller: `option choice letter labeled labelled would will should must can could might may do does to
			clearly definitely certainly obviously probably likely most indeed really actually exactly only just also
			about approximately therefore thus hence then maybe perhaps possibly rule ruled \boxed 项 择 正 应 该`,
		classPreposition: "in on at of to with from for by",
		classPronoun:     "i i'd i'll it this that which there they he she we it's that's there's",
		classCopula:      "is are was were be been it's that's there's isn't aren't wasn't seems seem appears appear looks equals says reads = 是 为",
		classReportVerb:  "has have shows show depicts contains see count counted found get gives",
		classAnswerCue:   "answer 案",
		classOptionNoun:  "option choice",
		classChoiceVerb:  `choose select pick go say \boxed 选`,
		classApproval:    "correct right best true answer ✓ ✔ ✅ 确",
		classPreference: `correct most best better closest match matches fit fits correspond corresponds corresponding
			accurate accurately appropriate suitable total altogether`,
		classConclusion: "therefore thus hence so consequently overall conclusion",
		classNegation:   "not no never neither nor none cannot unable doubt less least too fails lacks ≠ 不 非",
		classRejection: `wrong incorrect false invalid unlikely implausible impossible worse worst mistake distractor trap
			eliminate eliminated eliminating exclude excluded excluding reject rejected discard discarded ✗ ✘ ❌ 错`,
		classComparison:  "than unlike except besides instead compared similar versus between over check consider examine",
		classSupposition: "if whether unless suppose assume assuming thought initial initially originally glance tempting tempted",
		classModal:       "might may could maybe perhaps possibly possible either another while whereas although though",
		classContrast:    "but however yet 但",
		classRevision:    "wait actually correction reconsidering reflection oops",
		classReason:      "because since as so while whereas although though",
		classAnd:         "and & 和",
		classOr:          "or nor / 或",
		classComma:       ", ; - 、",
		classColon:       ":",
		classSentenceEnd: ". ! ?",
		classOperator:    "x plus minus times half hundred thousand million billion dozen",
	} {
		for word := range strings.FieldsSeq(words) {
			classes[word] |= class
		}
	}
	for word := range numberWords {
		classes[word] |= classNumber
	}
	classes["\n"] = classSentenceEnd
	return classes
}()

// numberWords maps the English words for 0 to 20 to digits.
var numberWords = func() map[string]string {
	digits := map[string]string{}
	for value, word := range strings.Fields(`zero one two three four five six seven eight nine ten
		eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty`) {
		digits[word] = strconv.Itoa(value)
	}
	return digits
}()

// A token is a word, a number, a symbol, or a mention of a candidate answer.
type token struct {
	// text is in lower case. For a mention it is the candidate answer.
	text  string
	class tokenClass
}

func (t token) is(class tokenClass) bool { return t.class&class != 0 }

// isContentWord reports whether t is a word with no grammatical role.
func (t token) isContentWord() bool {
	return t.is(classWord) && !t.is(roleClasses|classParenthesis)
}

// endsClause reports whether the clause before t is complete.
func (t token) endsClause() bool { return t.is(clauseBoundary | classParenthesis) }

type tokenList []token

// at returns the token at index, or a line break if index is out of range.
func (tokens tokenList) at(index int) token {
	if index < 0 || index >= len(tokens) {
		return token{"\n", classSentenceEnd}
	}
	return tokens[index]
}

// maxLookaround bounds each scan from a mention, which keeps extraction linear.
const maxLookaround = 24

// skip returns the index of the first token after (step 1) or before (step -1)
// index that is a mention or has none of the classes.
func (tokens tokenList) skip(index, step int, classes tokenClass) int {
	for range maxLookaround {
		index += step
		if index < 0 || index >= len(tokens) || tokens[index].is(classMention) || !tokens[index].is(classes) {
			break
		}
	}
	return index
}

// tokenize splits text into tokens. Markdown, brackets, quotes and LaTeX
// formatting yield no token; they set properties of the adjacent ones.
func tokenize(text string) tokenList {
	tokens := make(tokenList, 0, len(text)/4+1)
	var pending tokenClass
	for len(text) > 0 {
		if text[0] == ' ' {
			text = text[1:]
			continue
		}
		lexeme, isWord := scanLexeme(text, tokens.at(len(tokens)-1).is(classNumber))
		text = text[len(lexeme):]
		if !isWord {
			lexeme = normalizeSymbol(lexeme)
		}
		switch lexeme {
		case "":
		case "(":
			pending = classParenthesis
		case ")":
			if len(tokens) > 0 {
				tokens[len(tokens)-1].class |= classDelimited
			}
		default:
			next := classifyLexeme(lexeme, isWord, tokens.at(len(tokens)-1))
			next.class |= pending
			pending = 0
			tokens = append(tokens, next)
		}
	}
	return tokens
}

// scanLexeme returns the word, LaTeX command, markup tag or character that
// starts text. A minus sign is part of a number unless afterNumber is set.
func scanLexeme(text string, afterNumber bool) (lexeme string, isWord bool) {
	first, end := utf8.DecodeRuneInString(text)
	second, _ := utf8.DecodeRuneInString(text[end:])
	switch {
	case first == '\\':
		return text[:len(text)-len(strings.TrimLeftFunc(text[1:], isWordRune))], false
	case first == '<' && (second == '/' || unicode.IsLetter(second)):
		// "<B>" is not a tag.
		if length := strings.IndexByte(text[:min(len(text), maxLookaround)], '>'); length > 2 {
			return text[:length+1], false
		}
		return text[:end], false
	case first == '°', (first == '-' || first == '−') && unicode.IsDigit(second) && !afterNumber:
	case !isWordRune(first):
		return text[:end], unicode.IsLetter(first)
	}
	for previous := first; end < len(text); {
		current, size := utf8.DecodeRuneInString(text[end:])
		if !isWordRune(current) {
			next, _ := utf8.DecodeRuneInString(text[end+size:])
			if current == ' ' || !joinsWord(previous, current, next) {
				break
			}
		}
		previous = current
		end += size
	}
	return text[:end], true
}

// isWordRune excludes Han characters, each of which is a word of its own.
func isWordRune(r rune) bool {
	if r < utf8.RuneSelf {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	}
	return (unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r)) && !unicode.Is(unicode.Han, r) && r != '\uFE0F'
}

// joinsWord reports whether current is inside a word, as in 3.5, 1/2, isn't, T-shirt and C#.
func joinsWord(previous, current, next rune) bool {
	if unicode.IsDigit(previous) && unicode.IsDigit(next) {
		return strings.ContainsRune(".,:/-–", current)
	}
	return current == '#' || strings.ContainsRune("'’-", current) && isWordRune(next)
}

// normalizeSymbol maps opening brackets to "(", closing brackets, quotes and
// emphasis to ")", other formatting to "", and punctuation to its ASCII form.
func normalizeSymbol(symbol string) string {
	switch symbol {
	case "(", "[", "（", "【":
		return "("
	case ")", "]", "}", "）", "】", "*", "_", "`", "$", `"`, "'", "“", "”", "‘", "’":
		return ")"
	case "\n":
		return symbol
	case "{", "#", "•", "\uFE0F", `\`, `\text`, `\textbf`, `\mathrm`, `\mathbf`, `\left`, `\right`, `\quad`:
		return ""
	case "–", "—", "→":
		return "-"
	case "。":
		return "."
	case "，", "：", "；", "！", "？":
		const fullWidthOffset = '，' - ','
		r, _ := utf8.DecodeRuneInString(symbol)
		return string(r - fullWidthOffset)
	}
	if len(symbol) > 1 && symbol[0] == '<' {
		return "\n"
	}
	return strings.TrimSpace(symbol)
}

var typographicForms = strings.NewReplacer("’", "'", "−", "-")

func classifyLexeme(lexeme string, isWord bool, previous token) token {
	text := strings.ToLower(lexeme)
	if !isWord {
		if class, ok := lexicon[text]; ok {
			return token{text, class}
		}
		if text == "%" {
			return token{text, classWord}
		}
		return token{text, classOperator}
	}
	class := classWord
	if text != lexeme {
		class |= classCapital
	}
	if last := text[len(text)-1]; '0' <= last && last <= '9' || strings.Contains(text, "’") {
		text = typographicForms.Replace(text)
		if number, ok := normalizeNumber(text); ok {
			return token{number, class | classNumber}
		}
	}
	class |= lexicon[text]
	switch {
	case text == "one" && !previous.is(classCopula|classReportVerb|classFiller|classOr|clauseBoundary):
		class &^= classNumber // the pronoun, as in "the left one"
	case class&classNumber != 0:
		text = numberWords[text]
	case strings.HasSuffix(text, "n't"):
		class |= classNegation
	case text == "out" && strings.HasPrefix(previous.text, "rul"), text == "but" && strings.HasSuffix(previous.text, "thing"):
		class |= classRejection
	case text == "thought" && previous.text == "second":
		class = classWord | classRevision
	}
	return token{text, class}
}

// normalizeNumber removes thousands separators and a zero fraction from a
// decimal number. ok is false if text is not such a number.
func normalizeNumber(text string) (number string, ok bool) {
	integer, fraction, _ := strings.Cut(text, ".")
	groups := strings.Split(strings.TrimPrefix(integer, "-"), ",")
	for index, group := range groups {
		if group == "" || index > 0 && len(group) != 3 {
			return "", false
		}
	}
	if strings.Trim(strings.Join(groups, "")+fraction, "0123456789") != "" {
		return "", false
	}
	if strings.Trim(fraction, "0") == "" {
		text = integer
	}
	return strings.ReplaceAll(text, ",", ""), true
}
