#include "go_asm.h"
#include "textflag.h"

// Both kernels interleave 16-bit levels and weights for VPMADDWD. Y15 holds the rounding offset,
// and Y14 the shift.
#define ROUNDING \
	VMOVD        CX, X14;       \
	VPBROADCASTD X14, Y14;      \
	DECL         CX;            \
	MOVL         $1, AX;        \
	SHLL         CX, AX;        \
	VMOVD        AX, X15;       \
	VPBROADCASTD X15, Y15

// Four pixels become the words R0 R1 G0 G1 B0 B1 0 0 and R2 R3 G2 G3 B2 B3 0 0.
DATA channels<>+0(SB)/8, $0x8004800180038000
DATA channels<>+8(SB)/8, $0x8080808080058002
DATA channels<>+16(SB)/8, $0x800a800780098006
DATA channels<>+24(SB)/8, $0x80808080800b8008
GLOBL channels<>(SB), RODATA|NOPTR, $32

// Their weights become four times W0 W1 and four times W2 W3.
DATA pairs<>+0(SB)/8, $0x0302010003020100
DATA pairs<>+8(SB)/8, $0x0302010003020100
DATA pairs<>+16(SB)/8, $0x0706050407060504
DATA pairs<>+24(SB)/8, $0x0706050407060504
GLOBL pairs<>(SB), RODATA|NOPTR, $32

// func convolveRowAVX2(dst, src []uint8, windows []window, shift uint)
TEXT ·convolveRowAVX2(SB), NOSPLIT, $0-80
	MOVQ    dst_base+0(FP), DI
	MOVQ    src_base+24(FP), SI
	MOVQ    windows_base+48(FP), BX
	MOVQ    windows_len+56(FP), DX
	MOVQ    shift+72(FP), CX
	ROUNDING
	VMOVDQU channels<>(SB), Y13
	VMOVDQU pairs<>(SB), Y12

pixelLoop:
	MOVQ    window_first(BX), AX
	LEAQ    (AX)(AX*2), AX
	MOVQ    window_weights(BX), R8
	MOVQ    (window_weights+8)(BX), CX
	VMOVDQA X15, X0

tapLoop:
	VBROADCASTI128 (SI)(AX*1), Y1
	VPBROADCASTQ   (R8), Y2
	VPSHUFB        Y13, Y1, Y1
	VPSHUFB        Y12, Y2, Y2
	VPMADDWD       Y2, Y1, Y1
	VPADDD         Y1, Y0, Y0
	ADDQ           $12, AX
	ADDQ           $8, R8
	SUBQ           $4, CX
	JG             tapLoop

	VEXTRACTI128 $1, Y0, X1
	VPADDD       X1, X0, X0
	VPSRAVD      X14, X0, X0
	VPACKSSDW    X0, X0, X0
	VPACKUSWB    X0, X0, X0
	VMOVD        X0, (DI)
	ADDQ         $3, DI
	ADDQ         $window__size, BX
	DECQ         DX
	JNZ          pixelLoop
	VZEROUPPER
	RET

// func convolveColumnsAVX2(dst, src []uint8, stride int, weights []int16, shift uint)
TEXT ·convolveColumnsAVX2(SB), NOSPLIT, $0-88
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), DX
	MOVQ src_base+24(FP), SI
	MOVQ stride+48(FP), BX
	MOVQ shift+80(FP), CX
	ROUNDING

byteLoop:
	MOVQ    SI, AX
	MOVQ    weights_base+56(FP), R8
	MOVQ    weights_len+64(FP), CX
	VMOVDQA Y15, Y0
	VMOVDQA Y15, Y1

rowLoop:
	// An odd last row is paired with the stale contents of Y3, at a weight of 0.
	VPMOVZXBW (AX), Y2
	CMPQ      CX, $1
	JE        accumulate
	VPMOVZXBW (AX)(BX*1), Y3

accumulate:
	VPBROADCASTD (R8), Y4
	VPUNPCKHWD   Y3, Y2, Y5
	VPUNPCKLWD   Y3, Y2, Y2
	VPMADDWD     Y4, Y5, Y5
	VPMADDWD     Y4, Y2, Y2
	VPADDD       Y5, Y1, Y1
	VPADDD       Y2, Y0, Y0
	LEAQ         (AX)(BX*2), AX
	ADDQ         $4, R8
	SUBQ         $2, CX
	JG           rowLoop

	VPSRAVD      Y14, Y0, Y0
	VPSRAVD      Y14, Y1, Y1
	VPACKSSDW    Y1, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSWB    X1, X0, X0
	VMOVDQU      X0, (DI)
	ADDQ         $16, SI
	ADDQ         $16, DI
	SUBQ         $16, DX
	JNZ          byteLoop
	VZEROUPPER
	RET
