#!/usr/bin/env bash
# Usage: fleet.sh BERTH
# A multi-cluster scheduler and three agents with simulated clusters, all on loopback.
set -euo pipefail

berth=$1
work=$(mktemp -d)
vela=polaris-slo-cloud.github.io
trap 'kill -9 $(cat "$work"/*.pid) 2>/dev/null; rm -rf "$work"' EXIT

heading() { printf '\n== %s\n\n' "$1"; }

# patiently COMMAND...: repeats it until it succeeds.
patiently() {
    for _ in {1..1200}; do
        "$@" && return
        sleep 0.1
    done
    tail "$work"/*.log >&2
    return 1
}

# start NAME ARGUMENT...
start() {
    local name=$1
    shift
    : >"$work/$name.log"
    BERTH_LOG=info "$berth" "$@" --log-format=text >>"$work/$name.log" 2>&1 &
    echo $! >"$work/$name.pid"
    disown
    patiently grep -qE 'the cache is whole|taking pods' "$work/$name.log"
}

signal() { kill "-$1" "$(cat "$work/$2.pid")"; }
url() { sed -n 's|.*serving the REST API address=\([^ ]*\).*|http://\1|p' "$work/$1.log"; }
call() { curl --silent --show-error --noproxy '*' "$(url scheduler)$1" "${@:2}"; }

has_let_go() { ! call /status >/dev/null 2>&1; }

# node NAME CPUS LABELS
node() {
    echo "--- {apiVersion: v1, kind: Node, metadata: {name: $1, labels: {$3}}, status: {allocatable: {cpu: $2, pods: 110}}}"
}

# mast NAME LOCATION BATTERY
mast() { node "$1" 2 "$vela/geo-location: '$2', $vela/battery.level: '$3', $vela/battery.capacity-mah: '5000'"; }

# submit NAME CPUS LABELS
submit() {
    local container='{"name": "main", "image": "app", "resources": {"limits": {"cpu": "'$2'"}}}'
    call /pods --fail --output /dev/null --header 'Content-Type: application/json' \
        --data '{"metadata": {"name": "'"$1"'", "labels": {'"$3"'}}, "spec": {"containers": ['"$container"']}}'
}

# show NAME TEXT: prints the pod's status if it has this text.
show() { call "/pods/default/$1" | grep -F "$2"; }

{ node large-1 32 ''; node large-2 32 ''; } >"$work/cloud.yaml"
{ mast mast-1 48.208_16.373 12; mast mast-2 48.220_16.390 90; } >"$work/vienna.yaml"
mast mast-1 47.071_15.439 75 >"$work/graz.yaml"
sed 's/:8081/:0/' "$(dirname "$0")/../fleet/agent.yaml" >"$work/agent.yaml"
printf 'submitPodListenOn: ["127.0.0.1:0"]\nnodesToSampleBp: 10000\nremoteClusters:\n' >"$work/scheduler.yaml"
for cluster in cloud vienna graz; do
    start $cluster agent --config "$work/agent.yaml" -f "$work/$cluster.yaml"
    echo "  $cluster: {baseUri: $(url $cluster)}" >>"$work/scheduler.yaml"
done
start scheduler run --config "$work/scheduler.yaml" --state-dir "$work/state"

heading "A pod asks for central Vienna and half a battery. The nearest mast has 12% left."
submit camera 1 '"'$vela'/geo-location.target-location": "48.208_16.373", "'$vela'/battery.min-level": "50"'
patiently show camera placed

heading "The cloud's agent hangs. A pod for Graz does not wait for it."
signal STOP cloud
submit sensor 1 '"'$vela'/geo-location.target-location": "47.07_15.44"'
patiently show sensor placed

heading "A pod that fits only in the cloud waits, and says why."
submit training 16 ''
patiently show training Insufficient

heading "The scheduler gets kill -9 and starts again, the cloud is back, and the pod is placed."
signal KILL scheduler
patiently has_let_go
start scheduler run --config "$work/scheduler.yaml" --state-dir "$work/state"
signal CONT cloud
patiently show training placed

printf '\nNext: docs/multi-cluster.md.\n'
