//go:build gpu

// Cudashim runs a command with the tests' GPU emulation, which computes slowly on the
// host.
//
//	go run -tags gpu ./scripts/cudashim COMMAND...
package main

import (
	"log"
	"os"
	"os/exec"
	"syscall"

	"sketchlab/engine/cuda/cudatest"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: cudashim COMMAND...")
	}
	if err := cudatest.Install(); err != nil {
		log.Fatal(err)
	}
	path, err := exec.LookPath(os.Args[1])
	if err == nil {
		err = syscall.Exec(path, os.Args[1:], os.Environ())
	}
	log.Fatal(err)
}
