package process

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// newProcessAttributes starts a program in its own process group, and terminates it with the
// host even if it ignores the host pipe. SIGTERM lets an SDK remove its socket directory.
func newProcessAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// readGroupCPUTime returns the CPU time that a process group has used.
func readGroupCPUTime(group int) (used time.Duration, ok bool) {
	// Fields of /proc/PID/stat, counted after the name. Times are in 1/100 s.
	const pgrp, utime, cstime = 2, 11, 14
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // an exited process has no fields
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) <= cstime || fields[pgrp] != strconv.Itoa(group) {
			continue
		}
		for _, field := range fields[utime : cstime+1] {
			ticks, err := strconv.Atoi(field)
			used += time.Duration(ticks) * 10 * time.Millisecond
			ok = err == nil
		}
	}
	return used, ok
}
