//go:build slurm && linux

package main

import (
	"crypto/rand"
	"flag"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// enterNamespaces runs the test again in namespaces of its own, and reports whether this is
// that run. Its network is a loopback alone, and whatever it starts ends with it.
func enterNamespaces(t *testing.T) bool {
	const variable = "SKETCHLAB_TEST_ISOLATED"
	if os.Getenv(variable) != "" {
		return true
	}
	if os.Geteuid() != 0 {
		t.Fatal("slurmd and its namespaces need root")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// Slurm resolves no name on a host whose only address is 127.0.0.1. The shell
	// stays, to reap the daemons' orphans.
	const prelude = `ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost && "$@"; exit $?`
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child",
		"sh", "-c", prelude, "sh", self, "-test.v", "-test.run=^"+t.Name()+"$/"+subtests)
	cmd.Env = append(os.Environ(), variable+"=1")
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
	return false
}

// slurmConf has one node, on which a job of the partition urgent pre-empts the others.
// Its delays are short, and its arrays hold two tasks.
const slurmConf = `
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=DIR/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd.pid
SlurmdLogFile=DIR/slurmd.log
SlurmctldLogFile=DIR/slurmctld.log
TmpFS=DIR
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MaxArraySize=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=usual Nodes=localhost Default=YES PriorityTier=1
PartitionName=gentle Nodes=localhost PriorityTier=1 GraceTime=60
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=off
`

// startSlurm starts a cluster of one node, and points Slurm's commands at it.
func startSlurm(t *testing.T) {
	r := testRun{T: t}
	dir, err := os.MkdirTemp("", "slurm") // a socket's path must be short
	r.requireNoError(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	in := func(name string) string { return filepath.Join(dir, name) }
	r.requireNoError(os.Chmod(dir, 0o755))
	r.requireNoError(os.WriteFile(in("slurm.conf"), []byte(strings.ReplaceAll(slurmConf, "DIR", dir)), 0o644))
	r.requireNoError(os.WriteFile(in("munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
	t.Setenv("SLURM_CONF", in("slurm.conf"))
	start := func(name string, args ...string) {
		daemon := exec.CommandContext(t.Context(), filepath.Join("/usr/sbin", name), args...)
		var log strings.Builder
		daemon.Stderr, daemon.WaitDelay = &log, time.Second
		r.requireNoError(daemon.Start())
		t.Cleanup(func() {
			_ = daemon.Wait()
			if t.Failed() { // it has been killed
				t.Logf("%s:\n%s", name, &log)
			}
		})
	}
	start("munged", "--foreground", "--socket="+in("munge.socket"), "--key-file="+in("munge.key"), "--pid-file="+in("munge.pid"), "--seed-file="+in("munge.seed"))
	r.waitUntil("munged listens", func() bool { _, err := os.Stat(in("munge.socket")); return err == nil })
	start("slurmctld", "-D")
	start("slurmd", "-D", "-N", "localhost")
	r.waitUntil("the node is idle", func() bool { state, _ := r.tryCommand("sinfo", "--noheader", "--format=%T"); return state == "idle" })
	r.checkLoopback()
}

// checkLoopback checks the address of every socket that listens.
func (r testRun) checkLoopback() {
	sockets := strings.Split(r.runCommand("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp"), "\n")
	if len(sockets) < 2 {
		r.Fatalf("the two daemons listen on %q", sockets)
	}
	for _, socket := range sockets {
		if address, err := netip.ParseAddrPort(strings.Fields(socket)[4]); err != nil || !address.Addr().IsLoopback() {
			r.Fatalf("a socket is not bound to loopback: %s", socket)
		}
	}
}

// tryCommand runs a command in r.dir, and returns all that it prints.
func (r testRun) tryCommand(name string, args ...string) (string, error) {
	cmd := exec.CommandContext(r.Context(), name, args...)
	cmd.Dir = r.dir
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (r testRun) runCommand(name string, args ...string) string {
	r.Helper()
	output, err := r.tryCommand(name, args...)
	if err != nil {
		r.Fatalf("%s %q: %v: %s", name, args, err, output)
	}
	return output
}

func (r testRun) waitUntil(description string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting until %s", description)
		}
	}
}
