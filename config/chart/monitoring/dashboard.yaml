# A Grafana dashboard. The chart turns it into JSON.
title: Berth
uid: berth
schemaVersion: 39
refresh: 30s
time: {from: now-1h, to: now}
templating:
  list:
    - {name: source, label: Data source, type: datasource, query: prometheus}
    - name: namespace
      type: query
      datasource: &source {type: prometheus, uid: $source}
      query: label_values(berth_plugin_info, namespace)
      refresh: 2
    - name: job
      type: query
      datasource: *source
      query: label_values(berth_plugin_info{namespace="$namespace"}, job)
      refresh: 2
panels:
  - title: Leaders
    type: stat
    gridPos: {x: 0, "y": 0, w: 8, h: 4}
    datasource: *source
    targets:
      - refId: A
        legendFormat: "leaders"
        expr: sum(leader_election_master_status{namespace="$namespace",job="$job"})
  - title: Replicas that reach the API server
    type: stat
    gridPos: {x: 8, "y": 0, w: 8, h: 4}
    datasource: *source
    targets:
      - refId: A
        legendFormat: "replicas"
        expr: sum(berth_api_server_reachable{namespace="$namespace",job="$job"})
  - title: Load errors
    type: stat
    gridPos: {x: 16, "y": 0, w: 8, h: 4}
    datasource: *source
    targets:
      - refId: A
        legendFormat: "errors"
        expr: max(berth_load_errors{namespace="$namespace",job="$job"})
  - title: Attempts
    type: timeseries
    gridPos: {x: 0, "y": 4, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        legendFormat: "{{result}}"
        expr: sum by (result) (rate(scheduler_schedule_attempts_total{namespace="$namespace",job="$job"}[$__rate_interval]))
  - title: Pending pods, on the leader
    type: timeseries
    gridPos: {x: 8, "y": 4, w: 8, h: 8}
    datasource: *source
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: sum by (queue) (scheduler_pending_pods{namespace="$namespace",job="$job"} and on (pod) leader_election_master_status{namespace="$namespace",job="$job"} == 1)
  - title: From queue to binding
    type: timeseries
    gridPos: {x: 16, "y": 4, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        legendFormat: "median"
        expr: histogram_quantile(0.5, sum by (le) (rate(scheduler_pod_scheduling_sli_duration_seconds_bucket{namespace="$namespace",job="$job"}[$__rate_interval])))
      - refId: B
        legendFormat: "99th percentile"
        expr: histogram_quantile(0.99, sum by (le) (rate(scheduler_pod_scheduling_sli_duration_seconds_bucket{namespace="$namespace",job="$job"}[$__rate_interval])))
  - title: Pending pods that a plugin rejects
    type: timeseries
    gridPos: {x: 0, "y": 12, w: 8, h: 8}
    datasource: *source
    targets:
      - refId: A
        legendFormat: "{{plugin}}"
        expr: max by (plugin) (scheduler_unschedulable_pods{namespace="$namespace",job="$job"}) > 0
  - title: Share of a core, by plugin
    type: timeseries
    gridPos: {x: 8, "y": 12, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: percentunit}}
    targets:
      - refId: A
        legendFormat: "{{plugin}}"
        expr: sum by (plugin) (rate(scheduler_plugin_execution_duration_seconds_sum{namespace="$namespace",job="$job"}[$__rate_interval]))
  - title: Plugin failures
    type: timeseries
    gridPos: {x: 16, "y": 12, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        legendFormat: "{{plugin}}"
        expr: sum by (plugin) (rate(berth_plugin_failures_total{namespace="$namespace",job="$job"}[$__rate_interval]))
  - title: Preemptions
    type: timeseries
    gridPos: {x: 0, "y": 20, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        legendFormat: "preemptions"
        expr: sum(rate(scheduler_preemption_attempts_total{namespace="$namespace",job="$job"}[$__rate_interval]))
  - title: What shadows would have decided
    type: timeseries
    gridPos: {x: 8, "y": 20, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        legendFormat: "{{plugin}}: {{result}}"
        expr: sum by (plugin, result) (rate(berth_shadow_decisions_total{namespace="$namespace",job="$job"}[$__rate_interval]))
  - title: Reloads
    type: timeseries
    gridPos: {x: 16, "y": 20, w: 8, h: 8}
    datasource: *source
    targets:
      - refId: A
        legendFormat: "{{plugin}}: {{result}}"
        expr: sum by (plugin, result) (increase(berth_plugin_reloads_total{namespace="$namespace",job="$job"}[$__rate_interval])) > 0
