# The chart replaces RELEASE with the labels of its own pods. `roles` limits a rule to those roles.
- alert: BerthHasNoLeader
  roles: [singleCluster, agent]
  expr: absent(leader_election_master_status{RELEASE} == 1)
  for: 1m
  labels: {severity: critical}
  annotations: {summary: "No replica of Berth leads, so its pods are not being scheduled."}
- alert: BerthCannotReachAPIServer
  roles: [singleCluster, agent]
  expr: berth_api_server_reachable{RELEASE} == 0
  for: 2m
  labels: {severity: critical}
  annotations: {summary: "{{ $labels.pod }} cannot watch nodes or pods. Its /readyz says why."}
- alert: BerthPluginRolledBack
  expr: increase(berth_plugin_rollbacks_total{RELEASE}[10m]) > 0
  labels: {severity: warning}
  annotations: {summary: "A new version of {{ $labels.plugin }} kept failing, and was rolled back."}
- alert: BerthPolicyNotLoaded
  expr: berth_load_errors{RELEASE} > 0
  for: 5m
  labels: {severity: warning}
  annotations: {summary: "What is configured is not what runs. `berth plugin list --server` says why."}
- alert: BerthPluginFails
  expr: rate(berth_plugin_failures_total{RELEASE}[5m]) > 0
  for: 5m
  labels: {severity: warning}
  annotations: {summary: "{{ $labels.plugin }} fails in {{ $labels.extension_point }}."}
- alert: BerthAttemptsFail
  roles: [singleCluster]
  expr: rate(scheduler_schedule_attempts_total{RELEASE,result="error"}[5m]) > 0
  for: 10m
  labels: {severity: warning}
  annotations: {summary: "Attempts of the profile {{ $labels.profile }} end in errors. The pods' conditions say why."}
- alert: BerthPodsBlockedByPlugin
  roles: [singleCluster]
  expr: berth_pods_blocked_by_plugin{RELEASE} > 0
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "Only {{ $labels.plugin }} keeps pods pending, so an autoscaler will add no node."}
- alert: BerthSchedulingIsSlow
  roles: [singleCluster]
  expr: >-
    histogram_quantile(0.99, sum by (le)
    (rate(scheduler_pod_scheduling_sli_duration_seconds_bucket{RELEASE,attempts="1"}[5m]))) > 5
  for: 10m
  labels: {severity: warning}
  annotations: {summary: "One in a hundred pods that fit at once waits more than five seconds."}
