//go:build !amd64 && !arm64

package cpu

func detectKernelSets() []*kernelSet { return []*kernelSet{&portable} }
