package rundir

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestCreateFailsWhileOtherHostHoldsLease(t *testing.T) {
	dir := t.TempDir()
	heartbeatPath := filepath.Join(dir, heartbeatPrefix+"elsewhere")
	appendText(t, heartbeatPath, "\n")
	_, err := Create(dir)
	assertErrorContains(t, err, "writing to this run directory, on elsewhere")

	requireNoError(t, os.Chtimes(heartbeatPath, time.Time{}, time.Now().Add(-leaseTimeout-time.Minute)))
	w, err := Create(dir)
	requireNoError(t, err)
	requireNoError(t, w.Close())
	if heartbeats, _ := filepath.Glob(filepath.Join(dir, heartbeatPrefix+"*")); len(heartbeats) != 1 {
		t.Errorf("got the heartbeat files %q, expected only the other host's", heartbeats)
	}
}

func TestWriterRenewsHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := createWriter(t)
		requireNoError(t, os.Remove(w.lease.heartbeatPath))
		time.Sleep(leaseTimeout / 2)
		synctest.Wait()
		if !fileExists(w.lease.heartbeatPath) {
			t.Error("the heartbeat file was not written again")
		}
	})
}

func TestRemoveTempFilesOfKeepsOtherIDs(t *testing.T) {
	w := Attach(t.TempDir())
	tempPath := func(id string) string { return filepath.Join(w.TrainingDir(id), ".done.json123") }
	for _, id := range []string{"own", "other"} {
		requireNoError(t, os.MkdirAll(w.TrainingDir(id), 0o777))
		appendText(t, tempPath(id), "{")
	}
	requireNoError(t, w.RemoveTempFilesOf("own"))
	if fileExists(tempPath("own")) || !fileExists(tempPath("other")) {
		t.Errorf("own file exists: %v, other file exists: %v; expected only the other", fileExists(tempPath("own")), fileExists(tempPath("other")))
	}
}
