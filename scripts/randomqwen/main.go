// Randomqwen writes a Qwen2.5-VL checkpoint of a released shape, with random
// bfloat16 weights and a byte tokenizer. It serves to measure the memory and time
// of a real checkpoint without downloading one.
//
//	go run ./scripts/randomqwen -shape 7b DIR
package main

import (
	"flag"
	"log"

	"sketchlab/internal/randommodel"
)

func main() {
	log.SetFlags(0)
	name := flag.String("shape", "3b", "3b or 7b")
	flag.Parse()
	model, ok := map[string]randommodel.Qwen{"3b": randommodel.Qwen3B, "7b": randommodel.Qwen7B}[*name]
	if !ok || flag.NArg() != 1 {
		log.Fatal("usage: randomqwen -shape 3b|7b NEW_DIR")
	}
	if err := model.Write(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}
