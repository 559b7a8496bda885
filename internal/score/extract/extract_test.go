package extract

import "testing"

func TestExtractorsReadChoice(t *testing.T) {
	options := []string{"blue", "red", "dark green", "None"}
	for _, c := range []struct{ response, strict, kit string }{
		{"B", "B", "B"},
		{" (B). ", "B", "B"},
		{"b", "B", ""},
		{"**B**", "B", "B"},
		{"Option C", "C", "C"},
		{"B. red", "B", "B"},
		{"B) It is red, as the left of the image shows.", "B", ""},
		{"Dark  green.", "C", ""},
		{"none", "D", "D"},
		{"<answer>B</answer>", "B", ""},
		{"<answer> B </answer>", "B", "B"},
		{"<answer>B", "B", ""},
		{`So $\boxed{B}$`, "B", "B"},
		{`<answer>\boxed{\text{(C)}}</answer>`, "C", "C"},
		{"<think>The answer is A.</think>\n<|sketch_start|><|skila|><|sketch_end|>\nB", "B", "A"},
		{"The answer is A.</think>B", "B", "A"},
		{"The correct answer is B. Here's why it is not the others.", "B", "B"},
		{"The answer is **A** because of the sky above the house", "A", "A"},
		{"The answer is B, I think.", "B", "B"},
		{"The answer is B, A is too dark.", "B", "B"},
		{"Looking closely.\nAnswer:\n(C) dark green", "C", "C"},
		{"The answer is red.", "B", "B"},
		{"A. blue is wrong.\nB. red fits.\nThe answer is B", "B", "B"},
		{"Z red", "B", ""},
		{"The answer is a red car", "B", "A"},
		{"The answer is A red car", "B", "A"},

		{"", "", ""},
		{"E", "", ""},
		{"A red car", "", "A"},
		{"The answer is definitely unclear", "", "D"},
		{"The answer is not B", "", "B"},
		{"The answer is B or C.", "", "B"},
		{"The answer is (B), (C)", "", ""},
		{"The answer is A or B because both fit", "", "A"},
		{"The answer is B or C because both fit", "", "B"},
		{"The answer is B. No, the answer is C.", "", "B"},
		{"B. blue", "", "B"},
		{"A. blue\nB. red", "", ""},
		{"<answer>A</answer><answer>B</answer>", "", ""},
		{"<think>The answer is B", "", "B"},
		{"Cannot determine the answer B", "", ""},
	} {
		if got := readStrictChoice(c.response, options); got != c.strict {
			t.Errorf("strict reads %q as %q, expected %q", c.response, got, c.strict)
		}
		if got := readKitChoice(c.response, options); got != c.kit {
			t.Errorf("vlmevalkit reads %q as %q, expected %q", c.response, got, c.kit)
		}
	}
}

func TestStrictChoiceHandlesLettersAsOptionTexts(t *testing.T) {
	for response, expected := range map[string]string{"A": "A", "a": "B", "C": "", "X": "D", "A. B": "A"} {
		if got := readStrictChoice(response, []string{"B", "A", "", "X"}); got != expected {
			t.Errorf("%q is read as %q, expected %q", response, got, expected)
		}
	}
}

func TestExtractorsReadYesNo(t *testing.T) {
	for _, c := range []struct{ response, strict, kit string }{
		{"yes", Yes, Yes},
		{"No.", No, No},
		{"No there isn't", No, No},
		{"Yes, there is no doubt.", Yes, ""},
		{"<think>no, wait</think><answer>Yes</answer>", Yes, ""},
		{"I see a dog, so the answer is yes.", Yes, Yes},
		{"No one can tell", "", No},
		{"yes or no", "", ""},
		{"Yes. Well, the answer is no.", "", ""},
		{"Nothing", "", ""},
	} {
		if strict, kit := readStrictYesNo(c.response), readKitYesNo(c.response); strict != c.strict || kit != c.kit {
			t.Errorf("%q is read as %q and %q, expected %q and %q", c.response, strict, kit, c.strict, c.kit)
		}
	}
}
