#include "textflag.h"

// NEXT_ROW points row i one stride (R7) past the previous row, or at the same address if there are
// only R8 rows. A partial tile thus repeats its last row.
#define NEXT_ROW(i, previous, row) CMP $i, R8; CSEL GT, R7, ZR, R9; ADD R9<<2, previous, row
#define ROWS NEXT_ROW(1, R0, R1); NEXT_ROW(2, R1, R2); NEXT_ROW(3, R2, R3); NEXT_ROW(4, R3, R4); NEXT_ROW(5, R4, R5)

// OUTER adds a row's next element times b's row (V24 to V27) to its accumulators.
#define OUTER(row, x, s0, s1, s2, s3) \
	VLD1R.P (row)(R12), [x.S4]; \
	VFMLA V24.S4, x.S4, s0.S4; VFMLA V25.S4, x.S4, s1.S4; VFMLA V26.S4, x.S4, s2.S4; VFMLA V27.S4, x.S4, s3.S4

// The accumulators of the 6 × 16 tile are in V0 to V23.
TEXT ·gemmMicroKernelNEON(SB), NOSPLIT, $0-160
	MOVD rows+136(FP), R8
	MOVD addend_base+32(FP), R0
	MOVD addendStride+56(FP), R7
	ROWS
	VLD1 (R0), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1 (R1), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1 (R2), [V8.S4, V9.S4, V10.S4, V11.S4]
	VLD1 (R3), [V12.S4, V13.S4, V14.S4, V15.S4]
	VLD1 (R4), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD1 (R5), [V20.S4, V21.S4, V22.S4, V23.S4]

	MOVD a_base+64(FP), R0
	MOVD aStride+88(FP), R7
	ROWS
	MOVD aStep+96(FP), R12
	MOVD b_base+104(FP), R10
	MOVD bStride+128(FP), R11
	MOVD depth+152(FP), R13
	LSL  $2, R11
	LSL  $2, R12
	CBZ  R13, store

depthLoop:
	VLD1.P (R10)(R11), [V24.S4, V25.S4, V26.S4, V27.S4]
	OUTER(R0, V28, V0, V1, V2, V3)
	OUTER(R1, V29, V4, V5, V6, V7)
	OUTER(R2, V30, V8, V9, V10, V11)
	OUTER(R3, V31, V12, V13, V14, V15)
	OUTER(R4, V28, V16, V17, V18, V19)
	OUTER(R5, V29, V20, V21, V22, V23)
	SUB  $1, R13
	CBNZ R13, depthLoop

store:
	MOVD c_base+0(FP), R0
	MOVD cStride+24(FP), R7
	ROWS
	VST1 [V0.S4, V1.S4, V2.S4, V3.S4], (R0)
	VST1 [V4.S4, V5.S4, V6.S4, V7.S4], (R1)
	VST1 [V8.S4, V9.S4, V10.S4, V11.S4], (R2)
	VST1 [V12.S4, V13.S4, V14.S4, V15.S4], (R3)
	VST1 [V16.S4, V17.S4, V18.S4, V19.S4], (R4)
	VST1 [V20.S4, V21.S4, V22.S4, V23.S4], (R5)
	RET
