#!/usr/bin/env bash
# Usage: run.sh BERTH
# One simulator runs throughout, and modules come and go in its plugin directory.
set -euo pipefail

berth=$1
work=$(mktemp -d)
simulator=
trap '[[ -z $simulator ]] || kill "$simulator" 2>/dev/null; rm -rf "$work"' EXIT
mkdir "$work/plugins"
mkfifo "$work/output"
"$berth" plugin export "$work/stock" >/dev/null

# Prints a heading, then the simulator's output up to the line that matches.
show() {
    printf '\n== %s\n\n' "$1"
    local line
    while IFS= read -r -t 120 line <&3; do
        [[ -z $line || $line == Waiting* ]] || printf '%s\n' "$line"
        [[ $line != *"$2"* ]] || return 0
    done
    echo "the simulator stopped" >&2
    return 1
}

"$berth" simulate --watch --plugin-dir "$work/plugins" -f "$(dirname "$0")/cluster.yaml" >"$work/output" 2>&1 &
simulator=$!
exec 3<"$work/output"
show "The default profile decides as kube-scheduler does." "Waiting for a module"

cp "$work/stock/NodePrice.wasm" "$work/plugins/"
show "NodePrice.wasm is dropped into the running process. Pods move to the cheap nodes." "Waiting for a module"

head -c 1000 "$work/stock/NodePrice.wasm" >"$work/plugins/NodePrice.wasm"
show "A broken version overwrites it, and changes nothing." "was refused"

rm "$work/plugins/NodePrice.wasm"
show "The file is removed, and the first policy is back." "Waiting for a module"

printf '\nNext: docs/writing-a-plugin.md, or ./dev cluster for a real control plane.\n'
