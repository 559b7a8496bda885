package backbone

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/nn"
	"sketchlab/engine/weights"
)

// ExportAdapter writes a directory that PEFT loads onto the source, whose name is
// base: the adapters, the added tokens' rows, the connector if it was trained, the
// tokenizer and the processor. Like [Backbone.Export], it overwrites nothing.
func (b *Backbone) ExportAdapter(ctx context.Context, dir, base string, e ExportOptions) error {
	files, err := b.buildProcessorFiles(e.Limits)
	if err != nil {
		return err
	}
	if err := b.checkAdapter(); err != nil {
		return err
	}
	modules := prefixMap{languagePrefix: b.visionInfo.LanguagePrefix, connectorPrefix: b.visionInfo.ConnectorPrefix}
	var tensors []weights.LazyTensor
	addTensor := func(name string, shape []int, readValues func() []float32) {
		tensors = append(tensors, newLazyTensor(ctx, "base_model.model."+modules.mapName(name), e.Type, shape, readValues))
	}
	addParam := func(p *nn.Param) { addTensor(p.Name, p.Shape, func() []float32 { return readParam(b.backend, p) }) }
	lora := b.config.lora
	config := jsonObject{
		"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base,
		"r": lora.Rank, "lora_alpha": lora.Alpha,
		// A pattern, since towers have layers of the same names.
		"target_modules": fmt.Sprintf(`%s\d+\.\w+\.(%s)`, regexp.QuoteMeta(modules.mapName("model.layers.")), strings.Join(lora.Targets, "|")),
	}

	tokenIDs := map[string][]int{}
	adapters := b.Language.Adapters()
	for _, p := range b.params[LLM] {
		switch adapter := adapters[p]; {
		case adapter == nil:
		case p != b.Language.Embeddings && p != b.Language.Head:
			addParam(adapter.Down)
			addParam(adapter.Up)
		default: // PEFT's "delta" is the rows themselves
			rows := engine.Range{Start: b.baseTokenCount, End: b.baseTokenCount + adapter.Down.Value.Rows}
			addTensor(getModuleName(p)+".token_adapter.trainable_tokens_delta", adapter.Down.Shape, func() []float32 { return adapter.Merge(b.backend, p.Value, rows) })
			table := modules.mapName(getModuleName(p))
			for id := rows.Start; id < rows.End; id++ {
				tokenIDs[table] = append(tokenIDs[table], id)
			}
			config["trainable_token_indices"] = tokenIDs
		}
	}
	if slices.ContainsFunc(b.params[Connector], b.isModified) {
		config["modules_to_save"] = b.listConnectorModules()
		for _, p := range b.params[Connector] {
			addParam(p)
		}
	}
	files["adapter_config.json"] = config
	return createDirectory(dir, files, func(dir string) error {
		return weights.WriteLazy(filepath.Join(dir, "adapter_model.safetensors"), tensors)
	})
}

// listConnectorModules returns the names of the connector's modules in transformers.
func (b *Backbone) listConnectorModules() (names []string) {
	prefix := b.visionInfo.ConnectorPrefix
	if b.vision.ConnectorModules == nil {
		return []string{strings.TrimSuffix(prefix, ".")}
	}
	for _, module := range b.vision.ConnectorModules {
		names = append(names, prefix+module)
	}
	return names
}

// checkAdapter returns an error unless the source and an adapter make up the model.
func (b *Backbone) checkAdapter() error {
	const advice = "; export a whole checkpoint"
	switch {
	case b.config.lora.Rank == 0:
		return errors.New("the model was not trained with LoRA, so it has no adapter" + advice)
	case b.config.builtin != nil:
		return errors.New("PEFT cannot load " + b.config.dir.Dir + ", so an adapter for it is of no use" + advice)
	case slices.ContainsFunc(b.params[LLM], func(p *nn.Param) bool { return b.isModified(p) && b.resized[p] != p.Value }):
		return errors.New("the language model's own weights were trained too, which an adapter cannot hold" + advice)
	}
	return nil
}
