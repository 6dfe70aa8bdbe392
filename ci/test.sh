#!/usr/bin/env bash
# Runs the tests of both modules. The race detector watches all but the specs, whose
# search has no goroutines to watch and would take three times as long, and the benchmark.
# Arguments go to go test, as in ci/test.sh -run Strict.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $(go env CGO_ENABLED) != 1 ]]; then
  echo "test: the race detector needs a C compiler and cgo; install gcc, and unset CGO_ENABLED" >&2
  exit 1
fi

status=0
go list ./... | grep -v '/spec$' | xargs go test -race -count=1 -timeout 30m "$@" || status=1
go test -count=1 -timeout 30m "$@" ./spec || status=1
(cd bench && go test -count=1 "$@" ./...) || status=1
exit "$status"
