package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sketchlab/experiments/config/internal/tree"
)

// Slurm is the [slurm] table: the resources that each job of a sweep requests. A zero
// field selects its default.
type Slurm struct {
	Partition string  `toml:"partition,omitempty"`
	Account   string  `toml:"account,omitempty"`
	QOS       string  `toml:"qos,omitempty"`
	Time      Minutes `toml:"time,omitempty"`

	Nodes   int    `toml:"nodes,omitempty" min:"1"`
	Ranks   int    `toml:"ranks,omitempty" min:"1"` // per node
	GPUs    int    `toml:"gpus,omitempty" min:"0"`  // per node
	GPUType string `toml:"gpu_type,omitempty"`
	CPUs    int    `toml:"cpus,omitempty" min:"1"` // per rank
	Memory  string `toml:"memory,omitempty"`       // per node

	Throttle int `toml:"throttle,omitempty" min:"1"`
	Warning  int `toml:"warning,omitempty" min:"1" max:"65535"` // seconds before the time limit
	Requeues int `toml:"requeues,omitempty" min:"1"`

	Options     SbatchOptions `toml:"options,omitempty"`
	SrunOptions LongOptions   `toml:"srun_options,omitempty"`
}

// RanksPerNode is by default one for each GPU.
func (s Slurm) RanksPerNode() int { return cmp.Or(s.Ranks, s.GPUs, 1) }

// WorldSize returns the number of ranks of a job.
func (s Slurm) WorldSize() int { return max(s.Nodes, 1) * s.RanksPerNode() }

// WithSingleRank returns the table for a job of one rank.
func (s Slurm) WithSingleRank() Slurm {
	s.Nodes = 1
	s.Ranks = 1
	s.GPUs = min(s.GPUs, 1)
	return s
}

// WarningSeconds is by default five minutes, or a quarter of a short time limit.
func (s Slurm) WarningSeconds() int { return cmp.Or(s.Warning, min(300, 15*int(s.Time)), 300) }

// MaxRequeues bounds the restarts of a job that makes no progress.
func (s Slurm) MaxRequeues() int { return cmp.Or(s.Requeues, 20) }

// LongOptions are arguments of the form --name or --name=value. Any other would be
// parsed as the program to run.
type LongOptions []string

var longOptionPattern = regexp.MustCompile(`^--\w[\w-]*(=|$)`)

// UnmarshalNode decodes and validates a list of options.
func (o *LongOptions) UnmarshalNode(n *tree.Node) error {
	if err := tree.Decode(n, (*[]string)(o)); err != nil {
		return err
	}
	for _, option := range *o {
		if !longOptionPattern.MatchString(option) {
			return n.Errorf(`expected options such as "--name" or "--name=value", not %q`, option)
		}
	}
	return nil
}

// SbatchOptions are LongOptions without those that the launcher sets.
type SbatchOptions []string

var reservedOptions = strings.Fields(`array clusters dependency export job-name kill-on-invalid-dep no-requeue
	nodes ntasks ntasks-per-node signal test-only wait wrap`)

// UnmarshalNode decodes and validates a list of options.
func (o *SbatchOptions) UnmarshalNode(n *tree.Node) error {
	if err := (*LongOptions)(o).UnmarshalNode(n); err != nil {
		return err
	}
	for _, option := range *o {
		if name, _, _ := strings.Cut(option, "="); slices.Contains(reservedOptions, name[2:]) {
			return n.Errorf("%s is for the launcher to set", name)
		}
	}
	return nil
}

// Minutes is a time limit. It is parsed in any of sbatch's formats, and rounded up.
type Minutes int

var timeLimitPattern = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,6}(?::\d{1,2}){0,2})$`)

// UnmarshalNode decodes an integer, a string or a TOML local time.
func (m *Minutes) UnmarshalNode(n *tree.Node) error {
	text := n.GetString()
	switch value := n.Value.(type) {
	case int64:
		text = strconv.FormatInt(value, 10)
	case time.Time: // 12:00:00 without quotes
		if value.Year() == 0 {
			text = value.Format(time.TimeOnly)
		}
	}
	seconds := 0
	if match := timeLimitPattern.FindStringSubmatch(text); match != nil {
		days, _ := strconv.Atoi(match[1]) // 0 if there are none
		fields := strings.Split(match[2], ":")
		unit := 60 // seconds in the first field
		if match[1] != "" || len(fields) == 3 {
			unit = 3600
		}
		seconds = days * 24 * 3600
		for _, field := range fields {
			count, _ := strconv.Atoi(field) // the pattern allows only a few digits
			seconds += count * unit
			unit /= 60
		}
	}
	if seconds == 0 {
		return n.NewTypeError(`a time limit such as 90 (minutes), "12:00:00" or "2-00" (days and hours)`)
	}
	*m = Minutes((seconds + 59) / 60)
	return nil
}
