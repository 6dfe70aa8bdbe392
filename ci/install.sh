#!/usr/bin/env bash
# Installs the system packages that the checks need and this Debian or Ubuntu
# machine lacks. Run it as root.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }

PATH="$PATH:/usr/sbin"
need gcc build-essential
need java default-jre-headless
need mvn maven
need npm npm
need pgbouncer pgbouncer
need shellcheck shellcheck
need z3 z3
command -v google-chrome >/dev/null || need chromium chromium
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || missing+=(postgresql)

if ((${#missing[@]})); then
  echo "installing ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
fi
