# Prometheus rules for slurmroll's metrics. The times suit the site file's default `timing`.
groups:
  - name: slurmroll
    interval: 15s
    rules:
      # An update may stop it for 240 s. Node launches fail from 300 s, and at 600 s nodes end.
      - alert: SlurmrollClustermgtdStopped
        expr: slurmroll_clustermgtd_up == 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "clustermgtd is stopped on {{ $labels.cluster }}"

      - alert: SlurmrollControllerDown
        expr: slurmroll_slurmctld_up == 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "slurmctld does not answer on {{ $labels.cluster }}"

      - alert: SlurmrollNeedsAttention
        expr: slurmroll_needs_attention == 1
        labels: {severity: critical}
        annotations:
          summary: "An update of {{ $labels.cluster }} could not be finished or undone"

      # A step waits 10 minutes at most, or 40 while its update is `waiting` for clustermgtd.
      # The last case is an update that is due, while none runs a step or ends.
      - alert: SlurmrollUpdateStuck
        expr: |
          count by (cluster) (
              time() - slurmroll_step_started_timestamp_seconds{state="running"} > 600
            or
              time() - slurmroll_step_started_timestamp_seconds > 2400
            or
              (
                  slurmroll_updates{place="active"} > 0
                or
                  slurmroll_updates{place="queued"} > 0 and on (cluster) slurmroll_paused == 0
              )
              unless on (cluster) slurmroll_step_started_timestamp_seconds
              unless on (cluster) time() - slurmroll_last_update_timestamp_seconds < 60
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An update of {{ $labels.cluster }} makes no progress"

      - alert: SlurmrollWorkerAway
        expr: slurmroll_worker_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The worker of {{ $labels.cluster }} is away"

      - alert: SlurmrollBreakerOpen
        expr: slurmroll_breaker_open == 1
        labels: {severity: critical}
        annotations:
          summary: "So many nodes of {{ $labels.cluster }} are reported faulty that repairs have stopped"

      - alert: SlurmrollRolloutStuck
        expr: count by (cluster) (slurmroll_rollouts{state="halted"} > 0 or slurmroll_rollout_nodes_stuck > 0)
        labels: {severity: warning}
        annotations:
          summary: "A rollout on {{ $labels.cluster }} has halted, or cannot replace a node"

      - alert: SlurmrollRecordsUnreadable
        expr: slurmroll_unreadable == 1
        labels: {severity: warning}
        annotations:
          summary: "The records of {{ $labels.cluster }} cannot be read, so it has no other alert"

      # Every other rule is silent then.
      - alert: SlurmrollMetricsMissing
        expr: absent(slurmroll_worker_up)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "There are no metrics of slurmroll: its Redis or its API is down"
