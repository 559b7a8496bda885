package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An isa is an instruction set, with the GEMM tile size that fits its registers.
type isa struct {
	name        string
	lanes       int
	tileVectors int
}

type (
	vec        = reg.VecVirtual
	gpRegister = reg.GPVirtual
	mem        = operand.Mem
)

// A generator extends avo's builder, whose methods are the instructions, with composite operations.
type generator struct {
	*build.Context
	isa        isa
	constants  map[uint32]mem
	tables     map[string]mem
	labelCount int
	loadShared func(load func() vec) vec // set while interleaving
}

func (g *generator) isAVX512() bool { return g.isa.lanes == 16 }

// emitFunction emits a kernel.
func (g *generator) emitFunction(name, signature string, body func()) {
	g.Function(name + g.isa.name)
	g.Attributes(attr.NOSPLIT)
	g.Pragma("noescape")
	g.SignatureExpr("func" + signature)
	body()
	g.VZEROUPPER()
	g.RET()
}

func (g *generator) newLabel() operand.LabelRef {
	g.labelCount++
	return operand.LabelRef(fmt.Sprint("l", g.labelCount))
}

func (g *generator) emitLabel(l operand.LabelRef) { g.Label(string(l)) }

// emitLoop emits "for ; count >= step; count -= step { body }".
func (g *generator) emitLoop(count gpRegister, step int, body func()) {
	top, end := g.newLabel(), g.newLabel()
	g.CMPQ(count, newImmediate(step))
	g.JL(end)
	g.emitLabel(top)
	body()
	g.SUBQ(newImmediate(step), count)
	g.CMPQ(count, newImmediate(step))
	g.JGE(top)
	g.emitLabel(end)
}

// emitSwitch emits a switch over the values of n from maximum down to 1.
func (g *generator) emitSwitch(n gpRegister, maximum int, body func(n int)) {
	end := g.newLabel()
	for i := maximum; i > 0; i-- {
		next := g.newLabel()
		g.CMPQ(n, newImmediate(i))
		g.JNE(next)
		body(i)
		g.JMP(end)
		g.emitLabel(next)
	}
	g.emitLabel(end)
}

func newImmediate(n int) operand.Op { return operand.I32(n) }

// Arguments.

func (g *generator) loadInt(name string) gpRegister {
	return g.Load(g.Param(name), g.GP64()).(gpRegister)
}
func (g *generator) loadBase(name string) gpRegister {
	return g.Load(g.Param(name).Base(), g.GP64()).(gpRegister)
}
func (g *generator) loadLen(name string) gpRegister {
	return g.Load(g.Param(name).Len(), g.GP64()).(gpRegister)
}

// loadStride loads a stride in float32 elements and converts it to bytes.
func (g *generator) loadStride(name string) gpRegister {
	n := g.loadInt(name)
	g.SHLQ(operand.U8(2), n)
	return n
}

// loadScalar loads a float32 argument into every lane.
func (g *generator) loadScalar(name string) vec {
	arg, err := g.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return g.loadConstant(arg.Addr)
}

func (g *generator) storeResult(i int, v vec) {
	out, err := g.ReturnIndex(i).Resolve()
	if err != nil {
		panic(err)
	}
	g.VMOVSS(v.AsX(), out.Addr)
}

func (g *generator) copyRegister(r gpRegister) gpRegister {
	c := g.GP64()
	g.MOVQ(r, c)
	return c
}

// Vectors. Every helper that returns one leaves its arguments unchanged.

func (g *generator) newVector() vec {
	if g.isAVX512() {
		return g.ZMM()
	}
	return g.YMM()
}

func (g *generator) broadcast(src operand.Op) vec {
	v := g.newVector()
	g.VBROADCASTSS(src, v)
	return v
}

func (g *generator) loadLiteral(x float64) vec {
	bits := math.Float32bits(float32(x))
	if _, ok := g.constants[bits]; !ok {
		g.constants[bits] = g.ConstData(fmt.Sprintf("f%08x", bits), operand.U32(bits))
	}
	return g.loadConstant(g.constants[bits])
}

// defineTable returns the address of some read-only words.
func (g *generator) defineTable(name string, words ...uint32) mem {
	if _, ok := g.tables[name]; !ok {
		g.tables[name] = g.StaticGlobal(name)
		g.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, word := range words {
			g.AppendDatum(operand.U32(word))
		}
	}
	return g.tables[name]
}

func (g *generator) loadZero() vec { return g.loadLiteral(0) }

// emitBinary returns "a op b"; Go's assembler lists operands in reverse.
func (g *generator) emitBinary(op func(...operand.Op), a, b vec) vec {
	v := g.newVector()
	op(b, a, v)
	return v
}

func (g *generator) add(a, b vec) vec { return g.emitBinary(g.VADDPS, a, b) }
func (g *generator) sub(a, b vec) vec { return g.emitBinary(g.VSUBPS, a, b) }
func (g *generator) mul(a, b vec) vec { return g.emitBinary(g.VMULPS, a, b) }
func (g *generator) div(a, b vec) vec { return g.emitBinary(g.VDIVPS, a, b) }

func (g *generator) sqrt(a vec) vec {
	v := g.newVector()
	g.VSQRTPS(a, v)
	return v
}

// fma returns a·b + c.
func (g *generator) fma(a, b, c vec) vec {
	v := g.newVector()
	g.VMOVAPS(c, v)
	g.VFMADD231PS(a, b, v)
	return v
}

// evaluatePolynomial returns c[0] + c[1]·x + c[2]·x² + ….
func (g *generator) evaluatePolynomial(x vec, c ...float64) vec {
	v := g.fma(g.loadLiteral(c[len(c)-1]), x, g.loadLiteral(c[len(c)-2]))
	for i := len(c) - 3; i >= 0; i-- {
		g.VFMADD213PS(g.loadLiteral(c[i]), x, v)
	}
	return v
}

// exp returns eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2. Clamping x avoids infinities and slow subnormals. A
// NaN propagates.
func (g *generator) exp(x vec) vec {
	const roundingBias = 3 << 22 // adding it leaves an integer in the low bits
	const ln2High = 0.693359375
	x = g.emitBinary(g.VMINPS, g.loadLiteral(80), g.emitBinary(g.VMAXPS, g.loadLiteral(-60), x))
	bits := g.fma(x, g.loadLiteral(math.Log2E), g.loadLiteral(roundingBias))
	n := g.sub(bits, g.loadLiteral(roundingBias))
	g.VFMADD231PS(n, g.loadLiteral(-ln2High), x)
	g.VFMADD231PS(n, g.loadLiteral(ln2High-math.Ln2), x)
	g.VPSLLD(operand.U8(23), bits, bits)
	return g.emitBinary(g.VPADDD, g.evaluatePolynomial(x, 1, 1, 1./2, 1./6, 1./24, 1./120, 1./720), bits)
}

// reduceTo128Bits combines v's 128-bit quarters or halves into its lowest.
func (g *generator) reduceTo128Bits(op func(...operand.Op), v vec) {
	other := g.newVector()
	if g.isAVX512() {
		g.VEXTRACTF64X4(operand.U8(1), v, other.AsY())
		op(other.AsY(), v.AsY(), v.AsY())
		g.VEXTRACTF32X4(operand.U8(1), v.AsY(), other.AsX())
	} else {
		g.VEXTRACTF128(operand.U8(1), v, other.AsX())
	}
	op(other.AsX(), v.AsX(), v.AsX())
}

// reduceLanes returns all v's lanes combined, in every lane. It destroys v.
func (g *generator) reduceLanes(op func(...operand.Op), v vec) vec {
	g.reduceTo128Bits(op, v)
	other := g.XMM()
	for _, swap := range []operand.U8{0x4e, 0xb1} {
		g.VPERMILPS(swap, v.AsX(), other)
		op(other, v.AsX(), v.AsX())
	}
	return g.broadcast(v.AsX())
}
