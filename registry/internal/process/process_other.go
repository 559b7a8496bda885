//go:build !linux

package process

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// newProcessAttributes starts a program in its own process group.
func newProcessAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// readGroupCPUTime returns the CPU time that a process group has used.
func readGroupCPUTime(group int) (used time.Duration, ok bool) {
	table, err := exec.Command("/bin/ps", "-A", "-o", "pgid=", "-o", "time=").Output()
	if err != nil {
		return 0, false
	}
	for line := range strings.Lines(string(table)) {
		var pgid, minutes, seconds, hundredths int
		if _, err := fmt.Sscanf(line, "%d %d:%d.%d", &pgid, &minutes, &seconds, &hundredths); err == nil && pgid == group {
			used += time.Duration(6000*minutes+100*seconds+hundredths) * 10 * time.Millisecond
			ok = true
		}
	}
	return used, ok
}
