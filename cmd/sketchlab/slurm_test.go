//go:build slurm && linux

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/internal/cluster"
)

// sweepExperiment has a stage that all its runs share, and one long run. Only a signal makes
// it take a snapshot.
const sweepExperiment = `
name = "50% 'swept' $HOME"
cache.dir = "cache"
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
data = { source = "builtin:maze", limit = 40 }
decoder = { plugin = "skila-v", tokens = 2 }
train = { steps = 3, batch_size = 2, save_every = 100000 }
eval = [{ name = "maze", source = "builtin:maze", limit = 8, max_tokens = 10, interventions = ["swap"] }]
stage = [{ name = "first" }, { name = "second" }]
slurm = { time = "10:00", cpus = 1, memory = "1G" }
variant = [
  { name = "long", stage.second.train.steps = 1200 },
  { name = "short", sweep = { "stage.second.loss.weight" = [1, 2] } },
]
`

// A slurmSweep runs sweepExperiment on a Slurm cluster.
type slurmSweep struct{ testRun }

func newSlurmSweep(t *testing.T) slurmSweep {
	s := slurmSweep{testRun{t, filepath.Join(t.TempDir(), "a 'b' \"c\" %j $d\ne"), "out"}}
	s.requireNoError(os.Mkdir(s.dir, 0o777))
	s.requireNoError(os.WriteFile(filepath.Join(s.dir, "sweep.toml"), []byte(sweepExperiment), 0o666))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.readLogs())
		}
	})
	return s
}

func (s slurmSweep) buildRunArguments(args ...string) []string {
	return append([]string{"run", "sweep.toml", "--out", s.outputDir}, args...)
}

// submitJobs returns the ID of each job, by what it does.
func (s slurmSweep) submitJobs(args ...string) map[string]string {
	jobs := map[string]string{}
	for line := range strings.SplitSeq(s.runCommand("sketchlab", s.buildRunArguments(append(args, "--launcher", "slurm")...)...), "\n") {
		if fields := strings.Split(line, "\t"); len(fields) == 3 {
			jobs[fields[2]] = fields[0]
		}
	}
	return jobs
}

func (s slurmSweep) readLogs() string {
	paths, _ := filepath.Glob(filepath.Join(s.dir, s.outputDir, "slurm/*/*.log"))
	var all []byte
	for _, path := range paths {
		log, _ := os.ReadFile(path)
		all = append(all, log...)
	}
	return string(all)
}

func (s slurmSweep) waitForEmptyQueue() {
	s.Helper()
	s.waitUntil("the queue is empty", func() bool { return s.runCommand("squeue", "--noheader") == "" })
}

// readResults returns the table, and the weights and responses by their IDs.
func (s slurmSweep) readResults() map[string]string {
	results := map[string]string{"table": s.runCommand("sketchlab", "table", s.outputDir)}
	for _, pattern := range []string{"train/*/*.safetensors", "decode/*/*"} {
		paths, _ := filepath.Glob(filepath.Join(s.dir, s.outputDir, pattern))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			s.requireNoError(err)
			results[strings.TrimPrefix(path, filepath.Join(s.dir, s.outputDir))] = string(data)
		}
	}
	return results
}

// countSteps returns the step count of the longest training.
func (s slurmSweep) countSteps() (maxSteps int) {
	paths, _ := filepath.Glob(filepath.Join(s.dir, s.outputDir, "train/*/metrics.jsonl"))
	for _, path := range paths {
		metrics, _ := os.ReadFile(path)
		maxSteps = max(maxSteps, strings.Count(string(metrics), "\n"))
	}
	return maxSteps
}

// interruptJob waits until the long run has resumed the given number of times and taken
// some steps. It then suspends the job, so that it cannot finish before interrupt takes effect.
func (s slurmSweep) interruptJob(job string, resumptions int, interrupt func()) {
	s.Helper()
	s.waitUntil("the job has resumed", func() bool { return strings.Count(s.readLogs(), "resuming after step") == resumptions })
	from := s.countSteps()
	s.waitUntil("the job trains", func() bool { return s.countSteps() > from+10 })
	for field := range strings.FieldsSeq(s.runCommand("scontrol", "listpids", s.runCommand("squeue", "--noheader", "--format=%A", "--jobs="+job)+".0")) {
		if command, _ := os.ReadFile("/proc/" + field + "/cmdline"); strings.Contains(string(command), "\x00slurm-job\x00") && !strings.HasPrefix(string(command), "srun") {
			pid, _ := strconv.Atoi(field)
			s.requireNoError(syscall.Kill(pid, syscall.SIGSTOP))
		}
	}
	s.checkLoopback()
	interrupt()
}

// preemptJobs runs an urgent job on the whole node. Slurm sends SIGCONT to the jobs that it ends.
func (s slurmSweep) preemptJobs() {
	s.runCommand("srun", "--partition=urgent", "--cpus-per-task=2", "true")
}

func (s slurmSweep) sendWarningSignal(job string) {
	s.runCommand("scancel", "--signal=USR1", job)
	s.runCommand("scancel", "--signal=CONT", job)
}

func TestSlurm(t *testing.T) {
	if !enterNamespaces(t) {
		return
	}
	startSlurm(t)
	const long = "long: second, maze"

	t.Run("an interrupted sweep matches a local run", func(t *testing.T) {
		s := newSlurmSweep(t)
		jobs := s.submitJobs()
		if len(jobs) != 5 {
			t.Fatalf("expected jobs for the features, the shared stage and 3 runs, got %v", jobs)
		}
		if again := s.submitJobs(); len(again) > 0 {
			t.Errorf("queued jobs were submitted again: %v", again)
		}
		if output, _ := s.tryCommand("sketchlab", s.buildRunArguments()...); !strings.Contains(output, "Slurm still has jobs") {
			t.Errorf("a local run was not rejected: %s", output)
		}
		s.interruptJob(jobs[long], 0, func() {
			s.waitUntil("the table lacks only the long run", func() bool {
				table, _ := s.tryCommand("sketchlab", "table", s.outputDir)
				return strings.Contains(table, "No results yet: long.")
			})
			s.preemptJobs()
		})
		s.interruptJob(jobs[long], 1, func() { s.sendWarningSignal(jobs[long]) })
		s.interruptJob(jobs[long], 2, func() { s.runCommand("scancel", jobs[long]) })
		s.waitForEmptyQueue()

		if jobs = s.submitJobs("--set", "slurm.partition=gentle"); len(jobs) != 2 {
			t.Fatalf("expected jobs for the features and the long run, got %v", jobs)
		}
		s.interruptJob(jobs[long], 3, s.preemptJobs)
		s.waitForEmptyQueue()
		if n := strings.Count(s.readLogs(), "resuming after step"); n != 4 {
			t.Errorf("the run resumed %d times, expected 4", n)
		}
		got := s.readResults()
		s.outputDir = "local"
		s.runCommand("sketchlab", s.buildRunArguments()...)
		if diff := cmp.Diff(s.readResults(), got); diff != "" || len(got) < 20 {
			t.Errorf("%d results, which differ from the local ones:\n%.2000s", len(got), diff)
		}
	})

	t.Run("a failed first job cancels the rest", func(t *testing.T) {
		s := newSlurmSweep(t)
		jobs := s.submitJobs("--set", `slurm.options=["--hold"]`)
		s.requireNoError(os.Remove(filepath.Join(s.dir, s.outputDir, "slurm/1/experiment.gob")))
		for _, job := range jobs {
			s.runCommand("scontrol", "release", job)
		}
		s.waitForEmptyQueue()
		if state := s.runCommand("squeue", "--noheader", "--states=all", "--format=%T", "--jobs="+jobs[long]); state != "CANCELLED" || s.countSteps() > 0 {
			t.Errorf("the long run is %s, after %d steps", state, s.countSteps())
		}
	})

	t.Run("a task of two ranks resumes", func(t *testing.T) {
		if !cluster.HasMPI {
			t.Skip("needs the tag mpi")
		}
		t.Setenv("OMPI_MCA_btl", "self,vader") // Open MPI's TCP transport listens on every address
		t.Setenv("OMPI_MCA_mpi_yield_when_idle", "1")
		s := newSlurmSweep(t)
		job := s.submitJobs("--only", "long", "--set", "slurm.ranks=2", "--set", "stage.second.train.steps=400")["long: first, second, maze"]
		s.interruptJob(job, 0, func() { s.sendWarningSignal(job) })
		s.waitForEmptyQueue()
		if table := s.runCommand("sketchlab", "table", s.outputDir); s.countSteps() != 400 || !strings.Contains(s.readLogs(), "resuming after step") || strings.Contains(table, "No results") {
			t.Errorf("after %d steps the table is\n%s", s.countSteps(), table)
		}
	})
}
