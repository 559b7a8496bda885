// Asmgen generates package cpu's AVX2 and AVX-512 kernels. Each kernel is defined once, over the
// vector type in isa.go. Its portable version in package cpu documents it.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/mmcloughlin/avo/build"
)

func main() {
	args := flag.NewFlagSet("asmgen", flag.ExitOnError)
	name := args.String("isa", "", "instruction set: avx2 or avx512")
	flags := build.NewFlags(args)
	_ = args.Parse(os.Args[1:]) // exits on an error
	set, ok := map[string]isa{
		"avx2":   {name: "AVX2", lanes: 8, tileVectors: 2},
		"avx512": {name: "AVX512", lanes: 16, tileVectors: 4},
	}[*name]
	if !ok {
		log.Fatalf("unknown instruction set %q", *name)
	}
	g := &generator{Context: build.NewContext(), isa: set, constants: map[uint32]mem{}, tables: map[string]mem{}}

	g.emitMicroKernel()
	for _, t := range dtypes {
		g.emitDotKernel(t)
		g.emitStreamDotKernel(t)
		g.emitUpcastKernel(t)
		g.emitTransposeKernel(t)
	}
	g.emitAddKernel()
	g.emitScaleAndShiftKernel()
	g.emitSumSquaresKernel()
	g.emitAdamWKernel()
	g.emitRoPEKernel()
	g.emitNormalizeKernel()
	g.emitNormalizeGradKernel()
	g.emitSoftmaxKernel()
	g.emitMaskKernel()
	g.emitSoftmaxColumnsKernel()
	g.emitSoftmaxColumnsGradKernel()
	g.emitActivationKernels()
	g.emitMultiplyAddKernel()
	os.Exit(build.Main(flags.Config(), g.Context))
}
