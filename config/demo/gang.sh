#!/usr/bin/env bash
# Usage: gang.sh BERTH
# The same two Jobs, placed pod by pod and then as gangs.
set -euo pipefail

berth=$1
jobs=$(dirname "$0")/gang.yaml
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo 'gangs: {enabled: false}' >"$work/one-by-one.yaml"

printf '\n== Pod by pod, 12 of the 16 workers start. They hold every GPU, and neither Job can run.\n\n'
"$berth" simulate -f "$jobs" --config "$work/one-by-one.yaml"

printf '\n== As gangs, the Job that cannot start holds nothing, and the other runs within one rack.\n\n'
"$berth" simulate -f "$jobs"

printf '\nNext: docs/gangs.md takes a training job from nothing to running.\n'
