package main

import "github.com/mmcloughlin/avo/operand"

type dtype struct {
	name string
	size int
}

var (
	f32, bf16, f16 = dtype{"F32", 4}, dtype{"BF16", 2}, dtype{"F16", 2}
	dtypes         = []dtype{f32, bf16, f16}
)

const packSignature = "(dst []float32, dstStride int, src []byte, srcStride, rows, cols int)"

// A loader fills v with stored elements, as float32.
type loader func(from mem, v vec) vec

// newLoader keeps a constant in a register if hasSpareRegister is set.
func (g *generator) newLoader(t dtype, hasSpareRegister bool) loader {
	load := g.VMOVUPS
	switch {
	case t == f16:
		load = g.VCVTPH2PS
	case t == bf16 && g.isAVX512():
		load = func(ops ...operand.Op) {
			g.VPMOVZXWD(ops...)
			g.VPSLLD(operand.U8(16), ops[1], ops[1])
		}
	case t == bf16: // one shuffle puts two zero bytes below each element
		table := g.defineTable("bf16Order", 0x01008080, 0x03028080, 0x05048080, 0x07068080, 0x09088080, 0x0b0a8080, 0x0d0c8080, 0x0f0e8080)
		var order operand.Op = table
		if hasSpareRegister {
			order = g.loadVector(table)
		}
		load = func(ops ...operand.Op) {
			g.VBROADCASTI128(ops[0], ops[1])
			g.VPSHUFB(order, ops[1], ops[1])
		}
	}
	return func(from mem, v vec) vec {
		load(from, v)
		return v
	}
}

// emitBlockLoop emits body for blocks of blockSize that cover [0, n), where n ≥ blockSize. The last
// block ends at n, and may overlap the previous one.
func (g *generator) emitBlockLoop(n gpRegister, blockSize int, body func(index gpRegister)) {
	index, last, top, end := g.GP64(), g.copyRegister(n), g.newLabel(), g.newLabel()
	g.XORQ(index, index)
	g.SUBQ(newImmediate(blockSize), last)
	g.emitLabel(top)
	body(index)
	g.CMPQ(index, last)
	g.JGE(end)
	g.ADDQ(newImmediate(blockSize), index)
	g.CMPQ(index, last)
	g.CMOVQGT(last, index)
	g.JMP(top)
	g.emitLabel(end)
}

// computeAddress returns the address of an element of a matrix.
func (g *generator) computeAddress(matrix string, stride, row, col gpRegister, size int) gpRegister {
	address := g.copyRegister(row)
	g.IMULQ(stride, address)
	g.ADDQ(g.loadBase(matrix), address)
	g.LEAQ(mem{Base: address, Index: col, Scale: uint8(size)}, address)
	return address
}

func (g *generator) emitUpcastKernel(t dtype) {
	g.emitFunction("upcast"+t.name, packSignature, func() {
		dst, dstStride, src, srcStride := g.loadBase("dst"), g.loadStride("dstStride"), g.loadBase("src"), g.loadInt("srcStride")
		cols, load := g.loadInt("cols"), g.newLoader(t, true)
		nextBlock := g.GP64() // the block to the right, which is packed next
		g.emitLoop(g.loadInt("rows"), 1, func() {
			g.LEAQ(mem{Base: src, Index: cols, Scale: uint8(t.size)}, nextBlock)
			g.emitBlockLoop(cols, g.isa.lanes, func(j gpRegister) {
				g.PREFETCHT1(mem{Base: nextBlock, Index: j, Scale: uint8(t.size)})
				g.VMOVUPS(load(mem{Base: src, Index: j, Scale: uint8(t.size)}, g.newVector()), mem{Base: dst, Index: j, Scale: 4})
			})
			g.ADDQ(dstStride, dst)
			g.ADDQ(srcStride, src)
		})
	})
}

// emitTransposeKernel transposes in 8 × 8 blocks, on either instruction set.
func (g *generator) emitTransposeKernel(t dtype) {
	g.emitFunction("transpose"+t.name, packSignature, func() {
		dstStride, srcStride, load := g.loadStride("dstStride"), g.loadInt("srcStride"), g.newLoader(t, true)
		prefetchOffset := g.copyRegister(srcStride) // sixteen rows down, which are transposed soon
		g.SHLQ(operand.U8(4), prefetchOffset)
		g.emitBlockLoop(g.loadInt("rows"), 8, func(i gpRegister) {
			g.emitBlockLoop(g.loadInt("cols"), 8, func(j gpRegister) {
				var v [8]vec
				src := g.computeAddress("src", srcStride, i, j, t.size)
				for k := range v {
					v[k] = load(mem{Base: src}, g.YMM())
					g.PREFETCHT1(mem{Base: src, Index: prefetchOffset, Scale: 1})
					g.ADDQ(srcStride, src)
				}
				dst := g.computeAddress("dst", dstStride, j, i, 4)
				for _, row := range g.transposeRegisters(v) {
					g.VMOVUPS(row, mem{Base: dst})
					g.ADDQ(dstStride, dst)
				}
			})
		})
	})
}

// transposeRegisters interleaves rows by elements, by pairs, then by halves.
func (g *generator) transposeRegisters(v [8]vec) [8]vec {
	halves := func(which operand.U8) func(...operand.Op) {
		return func(ops ...operand.Op) { g.VPERM2F128(which, ops[0], ops[1], ops[2]) }
	}
	for stage, ops := range [][2]func(...operand.Op){{g.VUNPCKLPS, g.VUNPCKHPS}, {g.VUNPCKLPD, g.VUNPCKHPD}, {halves(0x20), halves(0x31)}} {
		for i := range v {
			if j := i ^ 1<<stage; i < j {
				low, high := g.YMM(), g.YMM()
				ops[0](v[j], v[i], low)
				ops[1](v[j], v[i], high)
				v[i], v[j] = low, high
			}
		}
	}
	return [8]vec{v[0], v[2], v[1], v[3], v[4], v[6], v[5], v[7]}
}
