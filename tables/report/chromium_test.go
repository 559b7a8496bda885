//go:build chromium

package report

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// openPage shows a page in Chromium, and fails the test if the page logs an error.
func openPage(t *testing.T, page string) context.Context {
	t.Helper()
	path := filepath.Join(t.ArtifactDir(), "report.html")
	if err := os.WriteFile(path, []byte(page), 0o666); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	err := chromedp.Listen(ctx, func(event any) {
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("exception: %+v", event.ExceptionDetails.Exception)
		case *log.EventEntryAdded:
			t.Errorf("browser log: %s", event.Entry.Text)
		}
	})
	if err == nil {
		err = chromedp.Do(ctx, chromedp.Navigate("file://"+path))
	}
	if err != nil {
		t.Fatal(err)
	}
	return ctx
}

func TestItemBrowserWorksInChromium(t *testing.T) {
	ctx := openPage(t, renderReport(t, newStudy(), newBrowsers()))
	type action = chromedp.Action[chromedp.Void]
	click := func(selector chromedp.CSS) action { return chromedp.Click(selector) }
	press := func(selector chromedp.CSS, keys string) action { return chromedp.SendKeys(selector, keys) }
	text := func(selector string) string { return `document.querySelector("` + selector + `").textContent` }
	count := func(selector string) string { return `String(document.querySelectorAll("` + selector + `").length)` }
	for _, step := range []struct {
		name            string
		do              action
		query, expected string
	}{
		{"title", nil, "document.title", markup + " · sketchlab"},
		{"plots", nil, count("svg"), "4"},
		{"no markup from text", nil, count("b, img:not([src^='data:'])"), "0"},
		{"prompt", nil, text(".prompt"), markup},
		{"trace", nil, text(".response:nth-child(2) .trace"), markup + "4 latents, forced stopafter"},
		{"image", nil, `String(document.querySelector("img").naturalWidth)`, "1"},
		{"first page", nil, text("#position"), "1–10 of 25"},
		{"second page", click("#next"), text("article h3"), "item 10"},
		{"last page", click("#next"), count("article, #next:enabled"), "5"},
		{"disagreements", press("#filter", "where v"), text("#position"), "1–5 of 5"},
		{"with swap", click("#sources label:nth-child(3) input"), text("#position"), "1–10 of 25"},
		{"side by side", nil, count("article:first-child .response"), "3"},
		{"second eval", press("#eval", "s"), text("#position"), "1–1 of 1"},
		{"all items", press("#filter", kb.Home), text("#position"), "1–2 of 2"},
		{"search", press("#search", "ITEM 1"), text("article h3"), "item 1"},
		{"nothing found", press("#search", "x"), text("#position"), "No items"},
	} {
		if step.do != nil {
			if err := chromedp.Do(ctx, step.do); err != nil {
				t.Fatalf("%s: %v", step.name, err)
			}
		}
		if actual, err := chromedp.Run(ctx, chromedp.Evaluate[string](step.query)); err != nil || actual != step.expected {
			t.Errorf("%s: got %q, %v; expected %q", step.name, actual, err, step.expected)
		}
	}
}
