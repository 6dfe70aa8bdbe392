#!/usr/bin/env bash
# Builds one archive of the command line per OS/ARCH argument, in dist/, with
# their checksums. With no argument it builds for every supported platform.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
version=${VERSION:-$(git describe --tags --always --dirty)}

rm -rf dist
for platform in "$@"; do
  name="braid_${version}_${platform/\//_}"
  mkdir -p "dist/$name"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
    go build -trimpath -ldflags "-s -w -X main.release=$version" -o "dist/$name/" ./cmd/braid
  cp LICENSE README.md "dist/$name"
  tar -C dist -czf "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
  echo "dist/$name.tar.gz"
done
(cd dist && shasum -a 256 ./*.tar.gz >SHA256SUMS)
