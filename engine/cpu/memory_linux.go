package cpu

import "golang.org/x/sys/unix"

// useHugePages reduces the TLB misses of GEMMs with large strides.
func useHugePages(data []byte) {
	_ = unix.Madvise(data, unix.MADV_HUGEPAGE) // only a hint
}
