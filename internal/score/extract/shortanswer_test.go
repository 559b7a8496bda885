package extract

import "testing"

func TestStrictShortAnswerReadsSentences(t *testing.T) {
	for _, c := range []struct {
		reference          string
		correct, incorrect []string
	}{
		{
			"3",
			[]string{
				"There are 3 cups.", "There are three cups in image 2.", "Three.", "3 cups", "I can see 3 cups on the table.", "**3**", "Answer: 3.0",
				"The table has a total of 3 cups.", "1 + 2 = 3", "There are 3 cups, not 4.", "There are 2 red cups and 1 blue cup, so there are 3.",
				"1. Find the cups.\n2. Count them.\n\nFinal answer: 3", `The count is $\boxed{3}$.`, "The answer is 4. Wait, it is 3.", "The number of cups is 3.",
				"<answer><answer>3</answer></answer>", "<answer>3</answer><answer>There are 3.</answer>", "There are 2 on the left and 1 on the right.\n\n3",
				"The image shows three cups.", "The tray holds 3 cups.", "There are a total of three cups.", "3\n\nEach cup has 1 handle.",
			},
			[]string{
				"There are 3 or 4 cups.", "2, 3, 4", "2 3 4", "3\n4\n5", "Maybe 3.", "There might be 3 cups.", "There are not 3 cups.", "It isn't 3.", "There aren't 3.",
				"There are at least 3 cups.", "There are more than 3.", "There are 3 or more.", "There are 3-4 cups.", "There are 3 to 5 cups.", "Between 3 and 5.",
				"There are 13 cups.", "It is 3.5.", "It is -3.", "It is 3/4.", "It is 3 million.", `\boxed{3\sqrt{2}}`, `\boxed{\frac{3}{4}}`, "It is 3 + 4.", "It is 3:30.",
				"Image 3 shows cups.", "There are 5 cups on shelf 3.", "There are 3 plates and 5 cups.", "I looked at 3 shelves.", "Are there 3 cups?",
				"I first counted 3, but there are 4.", "There are 3 rows. The answer is 12.", "3 is wrong.", "I cannot tell if there are 3.",
				`\boxed{3} or \boxed{4}`, "<answer>3</answer><answer>4</answer>", "There are 3 rows. The answer is unknown.", "There are 3 rows of 4 cups.",
				"There are 3 cups, maybe 4.", "3 plates sit beside 5 cups.",
			},
		},
		{"1200", []string{"It is 1,200 km.", "The price is $1200.00."}, []string{"It is 1,2,00."}},
		{"0.5", []string{"The ratio is 0.5."}, []string{"The ratio is 0.55.", "The ratio is 5."}},
		{"1", []string{"There is one cup.", "One"}, []string{"The left one.", "No one is there.", "One of the cups is red."}},
		{
			"yes",
			[]string{"Yes, the cup is full.", "**Yes**", "Looking closely, yes, it is.", "The cup is full, so the answer is yes.", "Yes it is", "Yes, there is no gap."},
			[]string{"Yes and no.", "yes/no", "Maybe yes.", "I cannot say yes.", "No, although it says yes.", "Yes? No.", "Yes. Actually, no.", "The eyes are shut."},
		},
		{"No", []string{"No, it is not.", "No, that is wrong.", "The cup is empty.\nAnswer: no"}, []string{"There is no way to tell.", "No idea.", "No one knows."}},
		{
			"red",
			[]string{"The car is red.", "It's red", "**Red**", "The sky is blue.\nAnswer: red", "The car is red, not blue.", "It reflects long waves. So it is red."},
			[]string{
				"The car is not red.", "The car is red or blue.", "It is blue or red.", "It is red, blue, green.", "blue, red", "It is blue and red.", "It might be red.",
				"The car is dark red.", "The red sign is behind a blue car.", "The sign is red. The car is blue.", "The car is blue, the sign is red.",
				"The answer is red. Actually, the answer is blue.", "Red is not the answer.", "Is it red?", "It is bored.", "The answer is red. No, it is blue.",
				"Answer: blue\nAnswer: red",
			},
		},
		{"New York", []string{"The city is New York.", "It was taken in New York.", "New York is the city shown."}, []string{"It is far from New York.", "It is York."}},
		{"an umbrella", []string{"She is holding an umbrella.", "The umbrella."}, []string{"She is behind an umbrella."}},
	} {
		for expectedScore, responses := range [][]string{c.incorrect, c.correct} {
			for _, response := range responses {
				answer := readStrictShortAnswer(response, []string{c.reference})
				if IsSameText(answer, c.reference) != (expectedScore == 1) {
					t.Errorf("readStrictShortAnswer(%q) = %q for reference %q, expected score %d", response, answer, c.reference, expectedScore)
				}
			}
		}
	}
}

func TestUnwrapReadsNestedAndRepeatedTags(t *testing.T) {
	for response, expected := range map[string]string{
		"<answer><answer>up</answer></answer>":             "up",
		"<answer>up</answer>\n<answer>Up.</answer>":        "up",
		"<answer><answer>up":                               "up",
		"<answer>up</answer><answer>":                      "up",
		"<answer>up</answer><answer>left</answer>":         "",
		"<think><answer>left</answer></think>up":           "up",
		"left<think>a</think>b</think><answer>up</answer>": "up",
	} {
		if actual := unwrapAnswer(response); actual != expected {
			t.Errorf("unwrapAnswer(%q) = %q, expected %q", response, actual, expected)
		}
	}
}
