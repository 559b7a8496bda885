package main

import (
	"context"
	"encoding/binary"
	"encoding/json/v2"
	"os"
	"os/exec"
	"time"

	"sketchlab/engine/hub"
)

func (b harness) initQuickstart() func() error {
	return b.createOnce("quickstart.toml", func(string) error { return b.newCommandStep("init")() })
}

func (b harness) listStartupJobs() []job {
	quickstart := b.initQuickstart()
	short := b.newCommandStep("run", "quickstart.toml", "--set", "train.steps=2", "--set", "eval.max_tokens=2", "--out", "short")
	return []job{
		{name: "start: --help", run: b.newCommandStep("--help")},
		{name: "start: plugin list", run: b.newCommandStep("plugin", "list")},
		{name: "start: check the quickstart", prepare: quickstart, run: b.newCommandStep("check", "quickstart.toml")},
		{name: "start: run it, with nothing left to do", prepare: chainSteps(quickstart, b.createOnce("short", func(string) error { return short() })), run: short},
	}
}

func (b harness) listModelJobs() []job {
	const question = "Name a colour."
	smolVLM := b.path("SmolVLM")
	download := b.createOnce("SmolVLM", func(link string) error {
		dir, err := hub.Model(context.Background(), "HuggingFaceTB/SmolVLM-256M-Instruct", nil)
		if err != nil {
			return err
		}
		return os.Symlink(dir, link)
	})
	var stdout []byte
	generate := func() (err error) {
		stdout, err = runCommand(b.newSketchlabCommand("generate", "--model", smolVLM, "--prompt", question, "--max-tokens", "1", "--json"))
		return err
	}
	firstToken := func() ([]byte, error) {
		var answer struct {
			Tokens []int32 `json:"tokens"`
		}
		if err := json.Unmarshal(stdout, &answer); err != nil {
			return nil, err
		}
		return binary.Append(nil, binary.LittleEndian, answer.Tokens)
	}

	sharded := chainSteps(
		b.writeTextOnce("3b.toml", "model.source = '3b'\ndecoder.plugin = 'text'\neval = [{ name = 'maze', source = 'builtin:maze', limit = 4 }]"),
		b.createOnce("3b", func(dir string) error {
			_, err := runCommand(exec.Command("go", "run", "sketchlab/scripts/randomqwen", "-shape", "3b", dir))
			time.Sleep(2 * time.Second) // the hash of a more recently modified file is not cached
			return err
		}),
	)
	check := b.newCommandStep("check", "3b.toml")
	return []job{
		{name: "model: generate one token, SmolVLM-256M", prepare: download, run: generate, baseline: []string{"generate_token", smolVLM, question}, result: firstToken},
		{name: "model: check 7.5 GB in shards, first time", prepare: chainSteps(sharded, b.newRemoveStep("cache")), run: check},
		{name: "model: check it again", prepare: chainSteps(sharded, check), run: check},
	}
}
