package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// newPluginJob runs the quickstart, shortened to steps, and notes the fraction of its
// CPU time that plugin processes take. That includes starting them and their own
// work, such as encoding the sketches.
func (b harness) newPluginJob(steps int) job {
	var note string
	run := func() error {
		cmd := b.newSketchlabCommand("run", "quickstart.toml", "--out", "quick",
			"--set", fmt.Sprint("train.steps=", steps), "--set", fmt.Sprint("eval.limit=", max(steps*500/1600, 2)))
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		stdout, err := cmd.StdoutPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, stdout) // until it exits; its times stay in /proc until Wait
		note = describeChildCPUFraction(cmd.Process.Pid)
		if err := errors.Join(err, cmd.Wait()); err != nil {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}
	return job{
		name:    fmt.Sprintf("plugins: the quickstart at %d of 1600 steps", steps),
		prepare: chainSteps(b.initQuickstart(), b.newRemoveStep("quick"), b.newRemoveStep("cache")), run: run,
		singleRound: true, note: func() string { return note },
	}
}

func describeChildCPUFraction(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])) // from the third on
	var user, system, childUser, childSystem float64
	if _, err := fmt.Sscan(strings.Join(fields[min(11, len(fields)):], " "), &user, &system, &childUser, &childSystem); err != nil {
		return "" // not Linux
	}
	return fmt.Sprintf("; %.1f%% of the CPU time is in plugins", 100*(childUser+childSystem)/(user+system+childUser+childSystem))
}
