package extract

import (
	"strings"
	"testing"
)

var fruitOptions = []string{"apple", "pear", "ripe plum", "fig"}

func assertChoices(t *testing.T, options []string, expected string, responses ...string) {
	t.Helper()
	for _, response := range responses {
		if actual := readStrictChoice(response, options); actual != expected {
			t.Errorf("readStrictChoice(%q) = %q, expected %q", response, actual, expected)
		}
	}
}

func TestStrictChoiceReadsFormats(t *testing.T) {
	assertChoices(t, fruitOptions, "B",
		"[B]", "b)", "(b) pear", "B - pear", "B: pear", "Pear (B)", "pear (option B)", "`B`", "__B__", "答案：B。", "<B>", "B<|im_end|>",
		"### Final Answer\n\nB", "**Answer:** B", "**Answer**: (B)", "ANSWER: b", "Answer - B", "Answer B", "> B", "- B",
		`{"reason": "an apple is rounder", "answer": "B"}`,
		`$$\boxed{\textbf{(B)}\ \text{pear}}$$`, `The final answer is \(B\).`, `\[ \boxed{B} \]`, `\boxed{7} seeds, so \boxed{B}`,
		"<answer><answer>B</answer></answer>", "<answer>B</answer> <answer>(B) pear</answer>", "B</answer>",
		"I will use <answer> tags. A is out. <answer>B</answer>", "<answer></answer><answer>B</answer>",
		"<thinking>Is it an apple?</thinking><ANSWER>B</ANSWER>", "<|begin_of_box|>B<|end_of_box|>",
		"正确答案是：B", "我选B。", "答案不是A，答案是B",
	)
}

func TestStrictChoiceReadsProse(t *testing.T) {
	assertChoices(t, fruitOptions, "B",
		"The fruit is a pear.", "It looks like a pear to me.", "I'd go with B.", "I choose option B since the apple is missing.",
		"I think it's B.", "There is no doubt that the answer is B.", "The answer is B while A is wrong.",
		"After I check the image the answer is B.", "B is the correct answer.", "B is right.", "B fits best; A is a close second.",
		"B because the apple is red.", "B, not C.", "B (not C)", "Not A. B.", "It is a pear rather than an apple.", "It is a pear, not a fig.",
		"The fruit is a pear and not an apple.", "A pear is on the plate.", "B is closer than A.", "Compared to A, B is closer.",
		"While A is plausible, B is the best match.", "The answer is B, but the image is blurred.",
		"The answer is B. No other option fits.", "The answer is B.\n\nIncorrect options: A, C and D",
		"The answer is B. A is wrong, and C is also wrong.", "The answer is B. I am not sure.",
		"Answer: B\n\nExplanation: the apple is not visible, and option C is a distractor.",
		"B\n\nA pear has a narrow top, whereas the apple is round.",
		"Among A, B, C and D, the best option is B.", "The fruit that is not in the bowl is:\n(B) pear",
		"Let's see. The shape is narrow. The fruit is a pear. That explains the stem.",
	)
	assertChoices(t, fruitOptions, "A",
		"A is correct.", "A matches the outline.", "Option A fits.", "The answer is A as the stem is short.", "It's A", "The answer is a.",
		"The answer is A\nA pear is longer.", "I pick A over B.",
	)
}

func TestStrictChoiceReadsReasoning(t *testing.T) {
	assertChoices(t, fruitOptions, "C",
		"A. apple: too round.\nB. pear: too green.\nC. ripe plum: fits.\nD. fig: too small.\n\nC",
		"A. apple - no\nB. pear - no\nC. ripe plum - yes\nD. fig - no",
		"(A) Incorrect.\n(B) Incorrect.\n(C) Correct.\n(D) Incorrect.",
		"- **A** ❌\n- **B** ❌\n- **C** ✅\n- **D** ❌",
		"**Option A**\nRound.\n**Option B**\nLong.\n**Option C**\nPurple.\n**Option D**\nSmall.\nTherefore, option C is the one.",
		"(A) shows a stem, (B) shows a leaf, (C) shows a stone, so it is C.",
		"The options are:\nA. apple\nB. pear\nC. ripe plum\nD. fig\n\nThe answer is C.",
		"The answer is:\n(C) ripe plum\n\n(D) fig is too small.",
		"I first thought B but it is C.", "I initially thought the answer is B, but the answer is C.",
		"The answer is B. Wait, no. The answer is C.", "The answer is B. Actually, it's C.", "B. No wait, C.",
		"The answer is B. On second thought, C is correct.", "So the answer is A. Let me look again.\n\nFinal answer: C",
		"The answer is C. Wait, let me check B. B has no stone. So the answer is C.",
		"B? No, C.", "B is wrong. C is right.", "B looks plausible, but C is better.", "We can rule out A and B, which leaves C.",
		"Neither A nor B fits; it is C.", "If it were green, the answer would be B. The answer is C.", "Instead of B, I choose C.",
		"The points are labelled A, B, C, and D. The stone is at:\n(C) ripe plum", "Of A, B, and so on, the fruit is:\nC",
		"A is wrong. B is wrong. D is wrong. That leaves C.", "I first thought B, but on closer inspection C fits.", "The answer is not B but C.",
		"Option A is round, so it is not the answer. Option C has a stone, which matches the image.", "The answer is C, not B.",
		"### Step 1\nLook at A.\n### Step 2\nLook at C.\n\n**Final Answer**\n\\boxed{C}", "The correct answer is **C**. Option B is a common mistake.",
		"1. A: round\n2. B: long\n3. C: purple\n4. D: small\n\nSo the fruit is most likely C.", "Answer: C\n\nA. apple: round\nB. pear: long\nC. ripe plum: purple",
	)
}

func TestStrictChoiceSelectsNothing(t *testing.T) {
	assertChoices(t, fruitOptions, "",
		// Rejections.
		"not B", "Not (B).", "It isn't B.", "It cannot be B.", "It can't possibly be option B.", `It is not \boxed{B}.`, "The answer is not:\nB",
		"B is wrong.", "B is not correct.", "(B) is incorrect", "B) Incorrect", "B. pear is not the answer.", "B: does not match the image.",
		"B doesn't fit.", "Option B can be ruled out.", "We can eliminate B.", "Incorrect: B", "The wrong answer is B.", "B is unlikely.",
		"I don't think the answer is B.", "Anything except B.", "Anything but B.", "There is no pear.", "The fruit is not a pear.", "答案不是B",
		"It is not B. B is green.", "B is the least likely.", "B would be correct if the fruit were green.", "B is a trap.",
		"I first thought B but now I am unsure.", "I first thought B, but…", "At first I chose B, but that was a mistake.", "One might say B, but no.",
		"My first guess was B. However, the shape differs.", "The answer is B. Wait, that is wrong.", "The answer is B. Actually, B is incorrect.",
		"The answer is B. Actually, it is not a pear.", "The answer is B. Wait, the answer is E.", "Many would pick B, but I disagree.",
		// Alternatives.
		"B or C", "b or c", "B/C", "B, C", "B and C", "Either (B) or (C).", "A pear or a fig.", "The answer is B, or maybe C.", "The answer is B (or C).",
		"The answer is B. Or C.", "The answer is B. It could also be C.", "It could be B. It could be C.", "Both B and C are correct.",
		`\boxed{B} or \boxed{C}`, `\boxed{B, C}`, "Answer: A\nAnswer: B", "The answer is:\nA. apple\nB. pear", "B. pear\nD. fig", "A B C D",
		"A is correct. B is correct.", "I am torn between B and C.", "The answer is B or something else.", "The answer is B or C?",
		// Refusals and unfinished reasoning.
		"I'm sorry, I can't tell whether it is a pear.", "I cannot see an image. Please choose from A, B, C or D.", "Is it B?",
		"Option A shows a stem. Option B shows a leaf. Option C", "Let me consider option B", "B is green. The answer is none of these.",
		"A basket is on the table.", "I need a clearer image.", "The pear tree is tall.", "It is 20 °C outside.",
		"The pear is rotten, so it cannot be the answer.", "B is green, so it is not correct.", "Option B is tempting. However, it is wrong.",
		"B can't be right.", "B, however, is incorrect.", "Some would say the answer is B, which is wrong.", "The answer is definitely not option B.",
		"The answer isn't B.", "The answer can't be (B).", "It's neither B nor C.", "I would not choose B.", "I doubt it is B.", "B makes no sense.",
		"Option B shows a leaf, which does not match.", "B is out.", "I am unsure if it's B.",
		"The answer is B and C.", "Answer: B or possibly C", "The answer is B... no, wait.", "B is ruled out by the stem.",
	)
}

func TestStrictChoiceHandlesOptionTexts(t *testing.T) {
	assertChoices(t, []string{"yes", "no"}, "B", "No.", "No, it is not.", "(B) no", "B. No, the cup is not there.", "The answer is no.")
	assertChoices(t, []string{"yes", "no"}, "A", "Yes, there is no gap.", "There is no gap, so yes.")
	assertChoices(t, []string{"yes", "no"}, "", "There is no way to tell.", "A. No")
	assertChoices(t, []string{"left", "right"}, "A", "The right answer is left.", "The camera moves to the left.")
	assertChoices(t, []string{"1", "2", "3"}, "C", "There are three cups.", "1. Look.\n2. Count.\nThere are 3.", `\boxed{2} pairs, so \boxed{C}`, "3.0")
	assertChoices(t, []string{"1", "2", "3"}, "", "Image 2 is blurred.", "2 or 3", "2.5", "The left one.")
	assertChoices(t, []string{"A is closer", "B is closer"}, "A", "Point A is closer.", "Point A appears closer than point B.")
	assertChoices(t, []string{"A is closer", "B is closer"}, "", "Point A is farther than point B.")
	assertChoices(t, []string{"cat", "dog", "Both A and B", "Not visible"}, "C", "Both A and B", "The answer is (C) Both A and B.")
	assertChoices(t, []string{"cat", "dog", "Both A and B", "Not visible"}, "D", "It is not visible.", "D. Not visible")
	assertChoices(t, []string{"red", "red and blue"}, "B", "The flag is red and blue.")
	assertChoices(t, []string{"(1, 2)", "[1, 2]"}, "B", "[1, 2]", "B. [1, 2]")
	assertChoices(t, []string{"cat", "cat"}, "", "cat")
}

func FuzzStrictExtractor(f *testing.F) {
	f.Add("The answer is (B) pear, not \\boxed{3}: <answer>yes", "pear")
	f.Add("a \xff−1 < (", "")
	f.Fuzz(func(t *testing.T, response, option string) {
		options := []string{option, "2", "no"}
		if letter := readStrictChoice(response, options); letter != "" && !HasOption(options, letter) {
			t.Errorf("readStrictChoice(%q) = %q, which is not an option", response, letter)
		}
		readStrictShortAnswer(response, options)
	})
}

func BenchmarkStrictChoice(b *testing.B) {
	response := strings.Repeat("The shape on the plate has smooth green skin and narrows upward. ", 7) + "\nThe answer is B."
	for b.Loop() {
		readStrictChoice(response, fruitOptions)
	}
}
