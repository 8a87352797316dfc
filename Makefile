# Test tools and peers are installed under .tools and e2e/peers, but for the system packages in e2e/peers/system.sh.
TOOLS := $(CURDIR)/.tools
PEERS := e2e/peers
CONDA ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))
RUN := PATH="$(TOOLS)/python/bin:$(TOOLS)/conda/bin:$(CURDIR)/$(PEERS)/node_modules/.bin:$$PATH"

.PHONY: test test-long lint tools system build clean

test: system lint
	$(RUN) go test -race -count=1 -tags peers -timeout 15m ./...

test-long:
	go test -race -count=1 -tags long -timeout 30m -run 'Loop$$' ./e2e
	go test -run '^$$' -fuzz FuzzScanner -fuzztime 60s ./internal/mcp
	go test -run '^$$' -fuzz FuzzEventReader -fuzztime 30s ./internal/mcp

lint: tools
	go vet -tags peers,long ./...
	$(RUN) golangci-lint run
	go mod tidy -diff
	for os in linux darwin; do for arch in amd64 arm64; do \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -o /dev/null ./cmd/gatehouse || exit 1; done; done
	cd $(PEERS) && export $(RUN) && biome ci . && tsc && ruff check --no-cache . && ruff format --no-cache --check . \
		&& mypy --strict --cache-dir $(TOOLS)/mypy client.py sso_client.py
	cd internal/code/prelude && export $(RUN) && biome ci . && tsc && ruff check --no-cache . && ruff format --no-cache --check . \
		&& mypy --strict --cache-dir $(TOOLS)/mypy prelude.py

tools: $(TOOLS)/conda/.done $(TOOLS)/python/.done $(PEERS)/node_modules/.done

system:
	@$(PEERS)/system.sh

$(TOOLS)/conda/.done: $(PEERS)/conda.txt
	@test -n "$(CONDA)" || { echo "The tests install their tools from conda-forge: install micromamba, mamba or conda first."; exit 1; }
	rm -rf $(TOOLS)/conda
	$(CONDA) create --yes --quiet --prefix $(TOOLS)/conda --override-channels --channel conda-forge --file $<
	touch $@

$(TOOLS)/python/.done: $(PEERS)/requirements.txt $(TOOLS)/conda/.done
	$(TOOLS)/conda/bin/python -m venv --clear $(TOOLS)/python
	$(TOOLS)/python/bin/pip install --quiet --requirement $<
	touch $@

$(PEERS)/node_modules/.done: $(PEERS)/package-lock.json $(TOOLS)/conda/.done
	cd $(PEERS) && $(RUN) npm ci --ignore-scripts --no-audit --no-fund
	touch $@

build:
	CGO_ENABLED=0 go build -trimpath -o gatehouse ./cmd/gatehouse

clean:
	rm -rf gatehouse $(TOOLS) $(PEERS)/node_modules
