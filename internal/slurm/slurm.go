// Package slurm submits jobs to a Slurm cluster and queries them, through
// Slurm's own commands.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// runCommand runs one of Slurm's commands and returns its standard output.
func runCommand(ctx context.Context, input, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	cmd.Env = filterEnvironment(os.Environ())
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(output), nil
}

// filterEnvironment removes the variables that would make squeue hide jobs and, inside
// a job, those that describe it, which a new job would inherit.
func filterEnvironment(all []string) []string {
	inJob := slices.ContainsFunc(all, func(v string) bool { return strings.HasPrefix(v, "SLURM_JOB_ID=") })
	return slices.DeleteFunc(all, func(v string) bool {
		return strings.HasPrefix(v, "SQUEUE_") || inJob && jobVariable.MatchString(v) && !siteVariable.MatchString(v)
	})
}

var (
	jobVariable  = regexp.MustCompile(`^(SLURM|SRUN)_`)
	siteVariable = regexp.MustCompile(`^SLURM_(CONF|CONF_SERVER|JWT|CLUSTERS)=`)
	arrayLimit   = regexp.MustCompile(`(?m)(?:^MaxArraySize\s*= |\bmax_array_tasks=)(\d+)`)
)

// GetMaxArraySize returns the maximum number of tasks in an array. It is 0 if the cluster
// allows no arrays.
func GetMaxArraySize(ctx context.Context) (int, error) {
	config, err := runCommand(ctx, "", "scontrol", "show", "config")
	if err != nil {
		return 0, err
	}
	var limits []int
	for _, match := range arrayLimit.FindAllStringSubmatch(config, -1) {
		if limit, err := strconv.Atoi(match[1]); err == nil {
			limits = append(limits, limit)
		}
	}
	if len(limits) == 0 {
		return 0, errors.New("scontrol show config gives no MaxArraySize")
	}
	return slices.Min(limits), nil
}

// A TaskRef identifies a job by its name, or one task of an array. Unlike an ID, it is known
// before the job is submitted, and is never reused.
type TaskRef struct {
	Name  string `json:"name"`
	Index int    `json:"index"` // 0 outside an array
}

// terminalStates lists the states that a job does not leave by itself.
var terminalStates = strings.Fields("BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT")

// ListQueued returns the IDs of the jobs with these names that have not ended.
func ListQueued(ctx context.Context, names []string) (map[TaskRef]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	listing, err := runCommand(ctx, "", "squeue", "--noheader", "--all", "--array", "--states=all", "--format=%j %i %T", "--name="+strings.Join(names, ","))
	if err != nil {
		return nil, err
	}
	queued := map[TaskRef]string{}
	for line := range strings.Lines(listing) {
		var task TaskRef
		var id, state string
		_, err := fmt.Sscan(line, &task.Name, &id, &state)
		if _, index, inArray := strings.Cut(id, "_"); inArray && err == nil {
			task.Index, err = strconv.Atoi(index)
		}
		switch {
		case slices.Contains(terminalStates, state):
		case err != nil:
			return nil, fmt.Errorf("squeue: got %q, expected a job name, ID and state", strings.TrimSpace(line))
		default:
			queued[task] = id
		}
	}
	return queued, nil
}
