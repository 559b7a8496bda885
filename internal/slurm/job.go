package slurm

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Job runs a command once or, as an array, once for each of several indices.
type Job struct {
	Name string // from [UniqueName]
	// Command is started by srun, with the index as its last argument.
	Command     []string
	Environment []string // NAME=value, in addition to this process's
	LogDir      string   // the directory of INDEX.log
	FirstIndex  int

	ArraySize int // 0 for a plain job
	Throttle  int // the maximum number of concurrent tasks; 0 for no limit
	// The IDs of the job's dependencies. It is canceled if one of AfterOK fails.
	AfterOK, AfterAny []string
	// WarningSeconds is how long before the time limit its tasks get SIGUSR1.
	WarningSeconds int

	Options, SrunOptions []string
}

var unsafeNamePattern = regexp.MustCompile(`[^\w.-]+`)

// UniqueName returns a job name with a prefix derived from label, which needs no quoting.
func UniqueName(label string) string {
	label = unsafeNamePattern.ReplaceAllString(label, "_")
	return label[:min(len(label), 32)] + "-" + strings.ToLower(rand.Text()[:10])
}

// Submit queues the job, and returns the ID of each of its tasks.
func (j Job) Submit(ctx context.Context) ([]string, error) {
	output, err := runCommand(ctx, j.renderScript(), "sbatch", j.buildOptions()...)
	if err != nil {
		return nil, err
	}
	match := jobIDPattern.FindStringSubmatch(output)
	if match == nil {
		return nil, fmt.Errorf("sbatch: got %q, expected a job ID", output)
	}
	if j.ArraySize == 0 {
		return match[1:], nil
	}
	ids := make([]string, j.ArraySize)
	for i := range ids {
		ids[i] = match[1] + "_" + strconv.Itoa(i)
	}
	return ids, nil
}

// jobIDPattern matches ID[;CLUSTER]. A site's wrapper may print other lines.
var jobIDPattern = regexp.MustCompile(`(?m)^(\d+)(?:;.*)?$`)

// buildOptions returns sbatch's arguments, since #SBATCH lines have their own quoting rules.
func (j Job) buildOptions() []string {
	// The script opens its own log, as --output reads % and \ in a path as patterns.
	options := slices.Concat([]string{"--output=/dev/null"}, j.Options, []string{
		"--parsable", "--job-name=" + j.Name, "--export=ALL", "--requeue", fmt.Sprintf("--signal=USR1@%d", j.WarningSeconds),
	})
	if j.ArraySize > 0 {
		array := fmt.Sprintf("--array=0-%d", j.ArraySize-1)
		if j.Throttle > 0 {
			array += fmt.Sprintf("%%%d", j.Throttle)
		}
		options = append(options, array)
	}
	var dependencies []string
	for _, id := range j.AfterOK {
		dependencies = append(dependencies, "afterok:"+id)
	}
	for _, id := range j.AfterAny {
		dependencies = append(dependencies, "afterany:"+id)
	}
	if len(dependencies) > 0 {
		options = append(options, "--dependency="+strings.Join(dependencies, ","), "--kill-on-invalid-dep=yes")
	}
	return options
}

// scriptTemplate keeps the shell alive through a SIGTERM, which srun's tasks get too, so that
// they have time to save their work. srun does not inherit --cpus-per-task, and
// not every cluster binds a task to its cores.
const scriptTemplate = `#!/bin/sh
number=$((%d + ${SLURM_ARRAY_TASK_ID:-0}))
exec >>%s/"$number".log 2>&1
trap : TERM
if [ -n "$SLURM_CPUS_PER_TASK" ]; then
	export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK" GOMAXPROCS="$SLURM_CPUS_PER_TASK"
fi
echo "job $SLURM_JOB_ID on $SLURM_JOB_NODELIST, $(date)"
env %s "$number"
`

func (j Job) renderScript() string {
	command := slices.Concat(j.Environment, []string{"srun", "--export=ALL"}, j.SrunOptions, j.Command)
	for i, word := range command {
		command[i] = quoteShellWord(word)
	}
	return fmt.Sprintf(scriptTemplate, j.FirstIndex, quoteShellWord(j.LogDir), strings.Join(command, " "))
}

// quoteShellWord quotes text as one shell word. sbatch rejects a script that contains
// \r\n, so an empty string is inserted after each \r.
func quoteShellWord(text string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\r", "\r''").Replace(text) + "'"
}
