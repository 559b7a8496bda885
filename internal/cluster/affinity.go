package cluster

import (
	"os"
	"regexp"
	"runtime"
	"strconv"
)

// A cpuAffinity is a rank's host and CPU set.
type cpuAffinity struct {
	Node  string
	Cores string // empty if the system does not report it
}

func readAffinity() cpuAffinity {
	node, _ := os.Hostname() // ranks without a hostname are assumed to be on one node
	status, _ := os.ReadFile("/proc/self/status")
	return cpuAffinity{node, string(regexp.MustCompile(`Cpus_allowed_list:.*`).Find(status))}
}

// computeThreadCount divides cores among the ranks in all that have the same affinity.
func (a cpuAffinity) computeThreadCount(cores int, all []cpuAffinity) int {
	rankCount := 0
	for _, other := range all {
		if other == a {
			rankCount++
		}
	}
	return max(cores/rankCount, 1)
}

// limitThreads sets the thread count of this process and its plugins, unless the environment sets it.
func limitThreads(n int) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(n)
	}
	for _, name := range []string{"GOMAXPROCS", "OMP_NUM_THREADS"} {
		if os.Getenv(name) == "" {
			os.Setenv(name, strconv.Itoa(runtime.GOMAXPROCS(0)))
		}
	}
}
