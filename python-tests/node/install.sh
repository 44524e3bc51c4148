#!/bin/sh
# Installs the official suite and clients, and Node 22 into .tools/ if the machine's is older.
# Without them, the tests that need them are skipped; under CI they fail.
set -eu
cd "$(dirname "$0")"
tools="$(cd ../.. && pwd)/.tools"
PATH="$tools/node/bin:$PATH"

has_node_22() {
    node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null
}

if ! has_node_22 && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$tools/node" --channel conda-forge 'nodejs>=22'
    hash -r
fi
if ! has_node_22; then
    echo "Node 22 or later is missing, and so is micromamba, which could install it." >&2
    exit 1
fi
npm install --no-package-lock --no-audit --no-fund --loglevel=error
touch node_modules
