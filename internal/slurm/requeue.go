package slurm

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

// IgnoreRepeatedSignals keeps a repeated signal from terminating this process while it writes
// a checkpoint. A task may get SIGTERM both from its node and through srun.
func IgnoreRepeatedSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGUSR1)
}

// Requeue asks Slurm to restart this job, unless it has been restarted limit times. A job must
// request that when it stops at its warning signal, and also within the grace time of a
// preemption, or Slurm records it as failed. A canceled job stays canceled.
func Requeue(ctx context.Context, limit int) error {
	if restarts, _ := strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT")); restarts >= limit { // unset at first
		return fmt.Errorf("the job has been requeued %d times already", restarts)
	}
	id := os.Getenv("SLURM_JOB_ID")
	// One task's own ID is also that of the whole array.
	if array := os.Getenv("SLURM_ARRAY_JOB_ID"); array != "" {
		id = array + "_" + os.Getenv("SLURM_ARRAY_TASK_ID")
	}
	_, err := runCommand(ctx, "", "scontrol", "requeue", "Incomplete", id)
	return err
}
