version: "2"

run:
  build-tags: [hub, python, chromium, latex, gpu, mpi, slurm]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        # Each of these lists all that a layer may import from this module.
        engine:
          list-mode: lax
          files: ["${base-path}/engine/**", "!$test"]
          allow: [sketchlab/engine]
          deny:
            - { pkg: sketchlab/, desc: &layers "imports point down the layers of docs/architecture.md" }
        core-and-plugins:
          list-mode: lax
          files: ["${base-path}/{core,plugins,encoders,losses,decoders}/**", "!${base-path}/plugins/conformance/**", "!$test"]
          allow: [sketchlab/engine, sketchlab/plugins, sketchlab/encoders/internal, sketchlab/decoders/internal, sketchlab/decoders/sketchpad/]
          deny:
            - { pkg: sketchlab/, desc: *layers }
        registry:
          list-mode: lax
          files: ["${base-path}/{registry,plugins/conformance}/**", "!$test"]
          allow: [sketchlab/engine, sketchlab/plugins, sketchlab/registry, sketchlab/internal/suggest]
          deny:
            - { pkg: sketchlab/, desc: *layers }
        tables:
          list-mode: lax
          files: ["${base-path}/tables/**", "!$test"]
          allow: [sketchlab/tables]
          deny:
            - { pkg: sketchlab/, desc: *layers }
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          allow: [sketchlab/engine, sketchlab/plugins, sketchlab/core, sketchlab/internal]
          deny:
            - { pkg: sketchlab/, desc: *layers }
        experiments:
          list-mode: lax
          files: ["${base-path}/experiments/**", "!${base-path}/experiments/builtin/**", "!$test"]
          allow: [sketchlab/engine, sketchlab/plugins, sketchlab/core, sketchlab/internal, sketchlab/registry, sketchlab/tables, sketchlab/experiments]
          deny:
            - { pkg: sketchlab/, desc: *layers }
        # Each of these denies one layer of the host to all packages but those above it.
        entry:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments$, desc: *layers }
            - { pkg: sketchlab/experiments/builtin, desc: *layers }
            - { pkg: sketchlab/experiments/check$, desc: *layers }
            - { pkg: sketchlab/experiments/launch, desc: *layers }
        train-and-eval:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!${base-path}/experiments/launch/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/eval, desc: *layers }
            - { pkg: sketchlab/experiments/train, desc: *layers }
        preflight:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!${base-path}/experiments/{launch,check}/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/preflight, desc: *layers }
        collate:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!${base-path}/experiments/{launch,check,train,eval,preflight}/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/collate, desc: *layers }
        features:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!${base-path}/experiments/{launch,check,train,eval,preflight,collate}/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/features, desc: *layers }
        plan:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!${base-path}/experiments/{launch,check,train,eval,preflight,collate,features}/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/plan, desc: *layers }
        model-and-data:
          list-mode: lax
          files: ["${base-path}/experiments/*/**", "!${base-path}/experiments/{launch,check,train,eval,preflight,collate,features,plan}/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/data, desc: *layers }
            - { pkg: sketchlab/experiments/intervention, desc: *layers }
            - { pkg: sketchlab/experiments/model, desc: *layers }
        formats:
          list-mode: lax
          files: ["${base-path}/experiments/{config,rundir,results,events,internal}/**", "!$test"]
          deny:
            - { pkg: sketchlab/experiments/checkpoint, desc: *layers }
            - { pkg: sketchlab/experiments/pluginid, desc: *layers }
            - { pkg: sketchlab/experiments/trust, desc: *layers }
  exclusions:
    presets: [std-error-handling]
    rules:
      # A call names the embedded field, to show whose method it is.
      - { linters: [staticcheck], text: QF1008 }

formatters:
  enable: [gofmt]
