#!/usr/bin/env bash
# The long searches. BRAID_SOAK sets how long the properties search (default
# 10m), and BRAID_FUZZ how long each parser is fuzzed (default 30s).
set -euo pipefail
cd "$(dirname "$0")/.."

BRAID_SOAK="${BRAID_SOAK:-10m}" go test -count=1 -timeout 0 ./proptest/...
BRAID_SOAK=1 go test -count=1 -timeout 0 ./spec/... -run TestConfigs
BRAID_SOAK=2m go test -count=1 -timeout 0 ./spec/trace
BRAID_SOAK=1 go test -count=1 -timeout 0 ./impl/internal/enginetest -run 'Thousand|Million|StuckKey'
BRAID_SOAK=1 ci/faults.sh -timeout 0 -run TestTenThousandQueues
go run ./examples/ledger
ci/fuzz.sh "${BRAID_FUZZ:-30s}"
ci/faults.sh -timeout 0 -run '^TestSoak$' -soak.faults 1000 -soak.jobs 5000000 -seed "$RANDOM"
