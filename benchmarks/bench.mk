# `make bench` repeats every figure in docs/benchmarks.md, which names the variables that say where the peers are.
# Without its peer, a benchmark measures trimtab alone.

RUNS ?= 3
MEASURE := $(BIN)/python -m benchmarks
PEER := $(BIN)/python -m benchmarks.peers

ifdef KUEUE
VERSUS_KUEUE := --versus '$(PEER).kueue $(KUEUE) $(KUEUE_SOURCE) --config {config}'
KUEUE_CRDS := --crds $(KUEUE_SOURCE)/config/components/crd/bases
endif
ifdef KNATIVE
ISOLATED := $(PEER).knative --isolated
VERSUS_KNATIVE := --knative $(KNATIVE_SOURCE) --versus '$(PEER).knative $(KNATIVE) $(KNATIVE_SOURCE)'
endif
ifdef STRIMZI
VERSUS_STRIMZI := --crd $(STRIMZI_SOURCE)/install/user-operator/04-Crd-kafkauser.yaml --versus '$(STRIMZI)'
endif

BENCHMARKS := bench-queue bench-eventing bench-kafka-users bench-runtime bench-commands
.PHONY: bench $(BENCHMARKS)
# A timing needs the machine to itself.
.NOTPARALLEL:

bench: $(BENCHMARKS)

bench-queue: compiled
	$(MEASURE).queue --runs $(RUNS) $(KUEUE_CRDS) $(VERSUS_KUEUE)
	$(if $(KUEUE),$(MEASURE).queue --runs $(RUNS) $(KUEUE_CRDS) $(VERSUS_KUEUE) --case backlog --versus-qps 250)
	$(if $(KUEUE_RUNNER),$(MEASURE).queue.scalability $(KUEUE_RUNNER) $(KUEUE_SOURCE) --scale 0.2 $(VERSUS_KUEUE))

bench-eventing: compiled
	$(ISOLATED) $(MEASURE).eventing --runs $(RUNS) $(VERSUS_KNATIVE)

bench-kafka-users: compiled
	$(MEASURE).kafka_users --runs $(RUNS) $(VERSUS_STRIMZI)

bench-runtime: compiled
	$(MEASURE).runtime --runs $(RUNS) $(if $(KOPF),--versus '$(KOPF) run --quiet')

bench-commands: compiled
	$(MEASURE).why
	$(MEASURE).simulate
