# `make bench` repeats every figure in docs/benchmarks.md, which names the variables that say where the peers are.
# Without its peer, a benchmark measures trimtab alone.

RUNS ?= 3
EACH = --runs $(RUNS) $(OPTIONS)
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

BENCHMARKS := $(addprefix bench-,queue paced scalability eventing event-log eventing-alone kafka-users runtime scale)
.PHONY: bench $(BENCHMARKS)
# A timing needs the machine to itself.
.NOTPARALLEL:

bench: $(BENCHMARKS)

$(BENCHMARKS): compiled

bench-queue:
	$(MEASURE).queue $(EACH) $(KUEUE_CRDS) $(VERSUS_KUEUE)

bench-paced:
	$(if $(KUEUE),$(MEASURE).queue $(EACH) $(KUEUE_CRDS) $(VERSUS_KUEUE) --case backlog --versus-qps 250)

bench-scalability:
	$(if $(KUEUE_RUNNER),$(MEASURE).queue.scalability $(KUEUE_RUNNER) $(KUEUE_SOURCE) --scale 0.2 $(EACH) $(VERSUS_KUEUE))

bench-eventing:
	$(ISOLATED) $(MEASURE).eventing $(EACH) $(VERSUS_KNATIVE)

bench-event-log:
	$(ISOLATED) $(MEASURE).eventing $(EACH) $(VERSUS_KNATIVE) --kafka --case one

bench-eventing-alone:
	$(MEASURE).eventing $(EACH) --case one-of-2000 --case secured --case backlog

bench-kafka-users:
	$(MEASURE).kafka_users $(EACH) $(VERSUS_STRIMZI)

bench-runtime:
	$(MEASURE).runtime $(EACH) $(if $(KOPF),--versus '$(KOPF) run --quiet')

bench-scale:
	$(MEASURE).scheduler --events 20
	$(MEASURE).busy --workloads 10000 --seconds 40
	$(MEASURE).why
	$(MEASURE).simulate
