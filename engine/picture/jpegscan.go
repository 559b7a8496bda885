package picture

import (
	"bytes"
	"math/bits"
)

// A huffmanTable is laid out as in a DHT segment: a byte for its class and destination, the number
// of codes of each length from 1 to 16, and the symbols in order of their codes.
type huffmanTable []byte

const (
	tableHeaderSize = 17
	// In the flat DC table, the code of each of the categories 0 to 16 is its own value.
	dcCategoryCount = 17
	flatCodeLength  = 5
)

func newFlatDCTable(destination byte) huffmanTable {
	table := make(huffmanTable, tableHeaderSize)
	table[0], table[flatCodeLength] = destination, dcCategoryCount
	for category := range byte(dcCategoryCount) {
		table = append(table, category)
	}
	return table
}

// A scanTranscoder joins the restart intervals of a single-component JPEG scan. Only decoding tells
// where an interval's padding starts. AC bits are copied. DC differences are encoded anew with the
// flat table, since the predictor no longer resets.
type scanTranscoder struct {
	dcTable, acTable huffmanTable
	first, last      int  // the band of coefficients, in zigzag order
	refinement       bool // a later pass of successive approximation

	input             []byte // the current interval, without byte stuffing
	inputBit          int
	output            []byte
	outputBit         int
	inputDC, outputDC int // the predictors
	endOfBandRun      int // blocks that have no new coefficient in the band
	corrupt           bool
}

func (t *scanTranscoder) hasDCDifferences() bool { return t.first == 0 && !t.refinement }

// transcode returns entropy-coded data without its restart markers, which come every interval
// blocks unless that is 0. It updates nonzero, which has a mask for each block.
func (t *scanTranscoder) transcode(data []byte, nonzero []uint64, interval int) (joined []byte, ok bool) {
	for i := range nonzero {
		if i == 0 || interval > 0 && i%interval == 0 {
			if t.endOfBandRun > 0 {
				return nil, false
			}
			data = t.startInterval(data)
		}
		if t.hasDCDifferences() {
			t.transcodeDC()
		} else if t.first == 0 {
			t.copyBits(1)
		}
		if t.last > 0 {
			t.copyBand(&nonzero[i])
		}
		if t.corrupt {
			return nil, false
		}
	}
	t.writeBits(0xff, -t.outputBit&7)
	return bytes.ReplaceAll(t.output, []byte{0xff}, []byte{0xff, 0}), true
}

// startInterval makes data up to its first restart marker the input, and returns the rest.
func (t *scanTranscoder) startInterval(data []byte) (rest []byte) {
	for i := 1; i < len(data); i++ {
		if data[i-1] == 0xff && isRestart(data[i]) {
			data, rest = data[:i-1], data[i+1:]
			break
		}
	}
	t.input = bytes.ReplaceAll(data, []byte{0xff, 0}, []byte{0xff})
	t.inputBit, t.inputDC = 0, 0
	return rest
}

// transcodeDC follows T.81, F.1.2.1: a category, then that many bits of the difference, in ones'
// complement if it is negative.
func (t *scanTranscoder) transcodeDC() {
	category, _, _ := t.readSymbol(t.dcTable)
	difference := t.readBits(category)
	if 2*difference < 1<<category {
		difference -= 1<<category - 1
	}
	t.inputDC += difference
	difference = t.inputDC - t.outputDC
	t.outputDC = t.inputDC

	category = bits.Len(uint(max(difference, -difference)))
	t.corrupt = t.corrupt || category >= dcCategoryCount
	if difference < 0 {
		difference--
	}
	t.writeBits(category, flatCodeLength)
	t.writeBits(difference, category)
}

// copyBand copies one block's AC coefficients (T.81, G.1.2.2 and G.1.2.3). Each that is already
// nonzero has a correction bit; in a first pass there is none.
func (t *scanTranscoder) copyBand(nonzero *uint64) {
	index := max(t.first, 1)
	for t.endOfBandRun == 0 && index <= t.last {
		symbol, code, codeLength := t.readSymbol(t.acTable)
		t.writeBits(code, codeLength)
		zeroRun, size := symbol>>4, symbol&15
		if size == 0 && zeroRun < 15 {
			t.endOfBandRun = 1<<zeroRun + t.copyBits(zeroRun)
			break
		}
		t.copyBits(size)
		for ; index <= t.last; index++ {
			if *nonzero>>index&1 == 1 {
				t.copyBits(1)
				continue
			}
			if zeroRun == 0 {
				break
			}
			zeroRun--
		}
		if size > 0 {
			*nonzero |= 1 << index
		}
		index++
	}
	if t.endOfBandRun > 0 {
		t.endOfBandRun--
		t.copyBits(bits.OnesCount64(*nonzero>>index) - bits.OnesCount64(*nonzero>>max(index, t.last+1)))
	}
}

func (t *scanTranscoder) readSymbol(table huffmanTable) (symbol, code, codeLength int) {
	firstCode, offset := 0, tableHeaderSize
	for codeLength = 1; table != nil && codeLength < tableHeaderSize; codeLength++ {
		code = code<<1 | t.readBits(1)
		count := int(table[codeLength])
		if code-firstCode < count {
			return int(table[offset+code-firstCode]), code, codeLength
		}
		firstCode = (firstCode + count) << 1
		offset += count
	}
	t.corrupt = true
	return 0, 0, 0
}

func (t *scanTranscoder) readBits(count int) (value int) {
	if t.inputBit+count > 8*len(t.input) {
		t.corrupt = true
		return 0
	}
	for range count {
		value = value<<1 | int(t.input[t.inputBit/8]>>(7-t.inputBit%8)&1)
		t.inputBit++
	}
	return value
}

// writeBits writes the low count bits of value.
func (t *scanTranscoder) writeBits(value, count int) {
	for shift := count - 1; shift >= 0; shift-- {
		if t.outputBit%8 == 0 {
			t.output = append(t.output, 0)
		}
		t.output[t.outputBit/8] |= byte(value>>shift&1) << (7 - t.outputBit%8)
		t.outputBit++
	}
}

func (t *scanTranscoder) copyBits(count int) int {
	value := t.readBits(count)
	t.writeBits(value, count)
	return value
}
