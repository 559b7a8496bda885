#include "textflag.h"

// Instructions that Go's assembler lacks, by register number.
#define FADD(d, n, m)  WORD $(0x4E20D400 | (m)<<16 | (n)<<5 | (d))
#define FADDP(d, n, m) WORD $(0x6E20D400 | (m)<<16 | (n)<<5 | (d))
#define FCVTL  0x0E217800 // four f16 to f32
#define SHLL   0x2E613800 // four bf16 to f32
#define UPPER  0x40000000 // selects the upper four lanes
#define UPCAST(op, d, n) WORD $(op | (n)<<5 | (d)); WORD $(op | UPPER | (n)<<5 | (d+1))

// Each LOAD puts a row's next 16 weights in V20 to V23, as float32.
#define LOAD_F32(row)  VLD1.P 64(row), [V20.S4, V21.S4, V22.S4, V23.S4]
#define LOAD_BF16(row) VLD1.P 32(row), [V24.H8, V25.H8]; UPCAST(SHLL, 20, 24); UPCAST(SHLL, 22, 25)
#define LOAD_F16(row)  VLD1.P 32(row), [V24.H8, V25.H8]; UPCAST(FCVTL, 20, 24); UPCAST(FCVTL, 22, 25)

#define CLEAR(s0, s1, s2, s3) VMOVI $0, s0.B16; VMOVI $0, s1.B16; VMOVI $0, s2.B16; VMOVI $0, s3.B16
#define INNER(s0, s1, s2, s3) VFMLA V16.S4, V20.S4, s0.S4; VFMLA V17.S4, V21.S4, s1.S4; VFMLA V18.S4, V22.S4, s2.S4; VFMLA V19.S4, V23.S4, s3.S4

// SUM_EACH puts the sums of four registers in the four lanes of the first.
#define SUM_EACH(a, b, c, d) FADDP(a, a, b); FADDP(c, c, d); FADDP(a, a, c)

// DOT processes four rows of b per iteration, with four accumulators for each.
#define DOT(LOAD) \
	MOVD c_base+0(FP), R6; MOVD b_base+64(FP), R7; MOVD bStride+88(FP), R8; MOVD cols+104(FP), R9; \
colLoop: \
	MOVD a_base+32(FP), R4; MOVD depth+112(FP), R5; \
	MOVD R7, R0; ADD R8, R0, R1; ADD R8, R1, R2; ADD R8, R2, R3; ADD R8, R3, R7; \
	CLEAR(V0, V1, V2, V3); CLEAR(V4, V5, V6, V7); CLEAR(V8, V9, V10, V11); CLEAR(V12, V13, V14, V15); \
depthLoop: \
	VLD1.P 64(R4), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	LOAD(R0); INNER(V0, V1, V2, V3); \
	LOAD(R1); INNER(V4, V5, V6, V7); \
	LOAD(R2); INNER(V8, V9, V10, V11); \
	LOAD(R3); INNER(V12, V13, V14, V15); \
	SUB $16, R5; CBNZ R5, depthLoop; \
	SUM_EACH(0, 1, 2, 3); SUM_EACH(4, 5, 6, 7); SUM_EACH(8, 9, 10, 11); SUM_EACH(12, 13, 14, 15); \
	SUM_EACH(0, 4, 8, 12); \
	VLD1 (R6), [V1.S4]; FADD(0, 0, 1); VST1.P [V0.S4], 16(R6); \
	SUB $4, R9; CBNZ R9, colLoop; \
	RET

TEXT ·dotF32NEON(SB), NOSPLIT, $0-136
	DOT(LOAD_F32)

TEXT ·dotBF16NEON(SB), NOSPLIT, $0-136
	DOT(LOAD_BF16)

TEXT ·dotF16NEON(SB), NOSPLIT, $0-136
	DOT(LOAD_F16)
