# The programs are static, because the image has no libc and the agent runs in other people's images.
export CGO_ENABLED := 0

.PHONY: build image dist lint test demo chaos routine endurance bench

build:
	go build -ldflags '-s -w' -o bin/ ./cmd/...

# The image's pgkeel leaves buckets to the archiver beside it, which spares the controller the cloud libraries.
image: build
	go build -ldflags '-s -w' -tags image -o bin/image/ ./cmd/pgkeel
	ln -f bin/pgkeel-agent bin/pgkeel-archiver bin/image/
	go run ./test/cmd/image -bin bin/image $(if $(TAG),-tag $(TAG))

# VERSION defaults to HEAD's tag, and PLATFORMS to Linux and macOS on amd64 and arm64.
dist:
	go run ./test/cmd/dist $(if $(VERSION),-version $(VERSION)) $(if $(PLATFORMS),-platforms $(PLATFORMS))

# go vet is one of the linters that .golangci.yml enables.
lint:
	linter=$$(go run ./test/cmd/lab tool golangci-lint) && "$$linter" run --allow-serial-runners ./...

# A machine has one lab, so the packages under test/ run one at a time, after the others.
# Tests run real programs, which Go's test cache knows nothing of: hence -count=1.
test: export PGKEEL_SKIPPED := $(CURDIR)/dist/skipped.txt
test: image
	@rm -f "$$PGKEEL_SKIPPED"; status=0; \
	go test -count=1 -timeout=20m $$(go list ./... | grep -v "^$$(go list -m)/test/") || status=1; \
	go test -count=1 -timeout=20m -p=1 ./test/... || status=1; \
	if [ -s "$$PGKEEL_SKIPPED" ]; then \
		printf '\n======== NOT EVERYTHING WAS TESTED. These tests were left out: ========\n'; \
		sort -u "$$PGKEEL_SKIPPED"; \
	fi; \
	exit $$status

demo: image
	go run ./test/cmd/demo $(if $(filter 1,$(KEEP)),-keep) $(ARGS)

chaos: image
	go run ./test/cmd/chaos $(ARGS)

routine: image
	go run ./test/cmd/routine $(ARGS)

endurance: image
	go run ./test/cmd/endurance $(ARGS)

# Without ARGS this measures everything: failovers, a rebuild, throughput, the pooler, backups, and the fleet.
bench: image
	go run ./test/cmd/bench $(ARGS)
ifeq ($(ARGS),)
	go run ./test/cmd/bench -rebuild
	go run ./test/cmd/bench -throughput
	go run ./test/cmd/bench -pooler -fault switchover,power
	go run ./test/cmd/backupbench
	go run ./test/cmd/fleet -program bin/image/pgkeel
endif
