package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// stubCommand puts a shell script on PATH under the command's name.
func stubCommand(t *testing.T, name, script string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o777); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
}

func TestScriptPreservesSpecialCharacters(t *testing.T) {
	const text = "a b 'c' \"d\" %j %s $HOME `id` \\ * é\r\n#SBATCH --hold\n"
	stubCommand(t, "srun", `printf '<%s>' "$NOTE" "$GOMAXPROCS" "$@"`)
	job := Job{Command: []string{"program", text}, Environment: []string{"NOTE=" + text}, LogDir: filepath.Join(t.TempDir(), text), FirstIndex: 5}
	if err := os.Mkdir(job.LogDir, 0o777); err != nil {
		t.Fatal(err)
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", job.renderScript())
	shell.Env = append(os.Environ(), "SLURM_ARRAY_TASK_ID=2", "SLURM_CPUS_PER_TASK=3")
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	log, err := os.ReadFile(filepath.Join(job.LogDir, "7.log"))
	if expected := fmt.Sprintf("\n<%s><3><--export=ALL><program><%[1]s><7>", text); !strings.HasSuffix(string(log), expected) {
		t.Errorf("got %q, %v, expected %q", log, err, expected)
	}
	if strings.Contains(job.renderScript(), "\r\n") {
		t.Error(`the script contains \r\n, which sbatch rejects`)
	}
	if name := UniqueName(text); !regexp.MustCompile(`^a_b_[\w-]+$`).MatchString(name) || name == UniqueName(text) {
		t.Errorf("the name %q is unsafe, or not unique", name)
	}
}

func TestListQueuedOmitsEndedJobs(t *testing.T) {
	stubCommand(t, "squeue", `printf '%s\n' "a 7 COMPLETING" "b 8_0 COMPLETED" "b 8_1 REQUEUED" "b 8_2 SUSPENDED" "c 9_[0-5] CANCELLED" $EXTRA`)
	got, err := ListQueued(t.Context(), []string{"a", "b", "c"})
	if diff := cmp.Diff(map[TaskRef]string{{"a", 0}: "7", {"b", 1}: "8_1", {"b", 2}: "8_2"}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	t.Setenv("EXTRA", "nonsense")
	if _, err := ListQueued(t.Context(), []string{"a"}); err == nil {
		t.Error("got no error for a malformed line")
	}
}

func TestFilterEnvironmentRemovesJobVariables(t *testing.T) {
	got := filterEnvironment([]string{"SLURM_JOB_ID=1", "SLURM_ARRAY_TASK_ID=2", "SLURM_CONF=c", "SQUEUE_USERS=u", "SBATCH_QOS=q"})
	if !slices.Equal(got, []string{"SLURM_CONF=c", "SBATCH_QOS=q"}) {
		t.Errorf("got %q", got)
	}
}

func TestRequeueStopsAtLimit(t *testing.T) {
	stubCommand(t, "scontrol", `[ "$*" = "requeue Incomplete 7_2" ]`)
	for name, value := range map[string]string{"JOB_ID": "7", "ARRAY_JOB_ID": "7", "ARRAY_TASK_ID": "2", "RESTART_COUNT": "3"} {
		t.Setenv("SLURM_"+name, value)
	}
	if err := Requeue(t.Context(), 4); err != nil {
		t.Error(err)
	}
	if err := Requeue(t.Context(), 3); err == nil {
		t.Error("the job was requeued beyond its limit")
	}
}
