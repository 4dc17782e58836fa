#!/usr/bin/env bash
# Usage: dashboard.sh BERTH [ADDR]
# The live page, on a simulated cluster. It runs until it is interrupted.
set -euo pipefail

berth=$1
address=${2:-127.0.0.1:8080}
here=$(dirname "$0")
work=$(mktemp -d)
simulator=
trap '[[ -z $simulator ]] || kill "$simulator" 2>/dev/null; rm -rf "$work"' EXIT
trap 'exit 0' INT TERM
mkdir "$work/plugins"
"$berth" plugin export "$work/stock" >/dev/null

# Usage: node NAME ZONE TYPE CAPACITY
node() {
    printf -- '---\napiVersion: v1\nkind: Node\nstatus: {capacity: {%s}}\n' "$4"
    printf 'metadata: {name: %s, labels: {topology.kubernetes.io/zone: %s, node.kubernetes.io/instance-type: %s, kubernetes.io/hostname: %s}}\n' \
        "$1" "$2" "$3" "$1"
}
for zone in a b c; do
    for number in $(seq 24); do node "small-$zone$number" "west-$zone" small 'cpu: 8, memory: 32Gi'; done
    for number in $(seq 12); do node "large-$zone$number" "west-$zone" large 'cpu: 32, memory: 128Gi'; done
    for number in $(seq 2); do node "gpu-$zone$number" "west-$zone" gpu 'cpu: 64, memory: 512Gi, nvidia.com/gpu: 8'; done
done >"$work/nodes.yaml"

"$berth" simulate --dashboard "$address" -f "$work/nodes.yaml" -f "$here/dashboard.yaml" \
    --config "$here/dashboard-policy.yaml" --plugin-dir "$work/plugins" >"$work/output" &
simulator=$!
until grep -q '^Waiting' "$work/output"; do
    kill -0 "$simulator"
    sleep 0.2
done

cat <<TEXT
Open http://$address/ and leave it open. Then, in another terminal:

  cp $work/stock/NodePrice.wasm $work/plugins/
      The plugin appears on the page, and the pods move to the cheap nodes.
  $berth why web-0 -n shop --server $address
      Why that pod is where it is.

Ctrl-C ends the demo.
TEXT
wait "$simulator"
