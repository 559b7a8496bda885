package rundir

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockFile        = ".lock"
	heartbeatPrefix = ".writer-" // followed by the hostname

	heartbeatInterval = 15 * time.Second
	leaseTimeout      = 2 * time.Minute // NFS may cache a modification time for a minute
)

// A lease excludes other writers from a directory. Within a host it is a file lock, which
// is released when the process exits. Such locks may not be visible to other hosts, which
// check the modification time of a heartbeat file instead.
type lease struct {
	lock          *flock.Flock
	heartbeatPath string
	stop          func()
	heartbeat     sync.WaitGroup
}

func acquireLease(dir string) (*lease, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	l := &lease{lock: flock.New(filepath.Join(dir, lockFile)), heartbeatPath: filepath.Join(dir, heartbeatPrefix+url.PathEscape(host))}
	locked, err := l.lock.TryLock()
	switch {
	case err != nil && !isLockUnsupported(err):
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	case err != nil: // without locks, each process on the host needs its own heartbeat file
		l.heartbeatPath += fmt.Sprintf(",%d", os.Getpid())
	case !locked:
		return nil, fmt.Errorf("%s: another sketchlab is writing to this run directory", dir)
	}
	stopped := make(chan struct{})
	l.stop = sync.OnceFunc(func() { close(stopped) })
	// Write before checking, so that of two writers that start together at least one fails.
	err = l.writeHeartbeat()
	if err == nil {
		err = l.checkExclusive(dir)
	}
	if err != nil {
		return nil, errors.Join(err, l.release())
	}
	l.heartbeat.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(heartbeatInterval):
				_ = l.writeHeartbeat() // a disk error will also fail the run's own writes
			}
		}
	})
	return l, nil
}

func isLockUnsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK)
}

// writeHeartbeat writes to the file, so that its modification time is from the file server's clock.
func (l *lease) writeHeartbeat() error { return os.WriteFile(l.heartbeatPath, []byte("\n"), 0o666) }

// checkExclusive rejects a directory with another writer's heartbeat newer than leaseTimeout.
func (l *lease) checkExclusive(dir string) error {
	own, err := os.Stat(l.heartbeatPath)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		host, isHeartbeat := strings.CutPrefix(entry.Name(), heartbeatPrefix)
		if !isHeartbeat || entry.Name() == own.Name() {
			continue
		}
		if other, err := entry.Info(); err == nil && own.ModTime().Sub(other.ModTime()) < leaseTimeout {
			return fmt.Errorf("%s: another sketchlab is writing to this run directory, on %s; if it was killed, wait %.0f minutes or delete %s",
				dir, host, leaseTimeout.Minutes(), entry.Name())
		}
	}
	return err
}

func (l *lease) release() error {
	l.stop()
	l.heartbeat.Wait()
	return errors.Join(os.RemoveAll(l.heartbeatPath), l.lock.Unlock())
}
