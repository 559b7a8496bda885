package cpu

import "golang.org/x/sys/cpu"

func detectKernelSets() (sets []*kernelSet) {
	x := cpu.X86
	if x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL && x.HasBMI2 {
		sets = append(sets, &avx512)
	}
	if x.HasAVX2 && x.HasFMA { // every such CPU also has F16C
		sets = append(sets, &avx2)
	}
	return append(sets, &portable)
}

var avx2 = kernelSet{
	name: "avx2", lanes: 8, tileCols: 16, blockSize: 64 << 10, blockDepth: 1280, dotRows: 6,

	microKernel: gemmMicroKernelAVX2,
	dot:         [3]dotKernel{dotF32AVX2, dotBF16AVX2, dotF16AVX2},
	streamDot:   [3]streamDotKernel{streamDotF32AVX2, streamDotBF16AVX2, streamDotF16AVX2},
	upcast:      [3]packKernel{upcastF32AVX2, upcastBF16AVX2, upcastF16AVX2},
	transpose:   [3]packKernel{transposeF32AVX2, transposeBF16AVX2, transposeF16AVX2},

	add: addAVX2, scaleAndShift: scaleAndShiftAVX2, sumSquares: sumSquaresAVX2, updateAdamW: updateAdamWAVX2, applyRoPE: applyRoPEAVX2,
	normalize: normalizeAVX2, normalizeGrad: normalizeGradAVX2, multiplyAdd: multiplyAddAVX2,
	softmax: softmaxAVX2, applyMask: applyMaskAVX2, softmaxColumns: softmaxColumnsAVX2, softmaxColumnsGrad: softmaxColumnsGradAVX2,
	sigmoid:   activationKernels{activateSigmoidAVX2, activateSigmoidGradAVX2},
	normalCDF: activationKernels{activateNormalCDFAVX2, activateNormalCDFGradAVX2},
}

var avx512 = kernelSet{
	name: "avx512", lanes: 16, tileCols: 64, blockSize: 144 << 10, blockDepth: 512, dotRows: 6,

	microKernel: gemmMicroKernelAVX512,
	dot:         [3]dotKernel{dotF32AVX512, dotBF16AVX512, dotF16AVX512},
	streamDot:   [3]streamDotKernel{streamDotF32AVX512, streamDotBF16AVX512, streamDotF16AVX512},
	upcast:      [3]packKernel{upcastF32AVX512, upcastBF16AVX512, upcastF16AVX512},
	transpose:   [3]packKernel{transposeF32AVX512, transposeBF16AVX512, transposeF16AVX512},

	add: addAVX512, scaleAndShift: scaleAndShiftAVX512, sumSquares: sumSquaresAVX512, updateAdamW: updateAdamWAVX512, applyRoPE: applyRoPEAVX512,
	normalize: normalizeAVX512, normalizeGrad: normalizeGradAVX512, multiplyAdd: multiplyAddAVX512,
	softmax: softmaxAVX512, applyMask: applyMaskAVX512, softmaxColumns: softmaxColumnsAVX512, softmaxColumnsGrad: softmaxColumnsGradAVX512,
	sigmoid:   activationKernels{activateSigmoidAVX512, activateSigmoidGradAVX512},
	normalCDF: activationKernels{activateNormalCDFAVX512, activateNormalCDFGradAVX512},
}
