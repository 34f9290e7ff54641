# Every gateway of a service reports the same queue and boards, so these rules take the maximum over
# gateways and never the sum. `job` keeps services apart. alerts-test.yml tests each rule.
groups:
  - name: evenhand
    rules:
      - alert: EvenhandNoLiveWorker
        expr: max by (job) (evenhand_live_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is alive, so no job or refit can run.

      - alert: EvenhandOldQueue
        expr: max by (job, pool) (evenhand_queue_age_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A job has waited over 10 minutes for the {{ $labels.pool }} pool.

      - alert: EvenhandStaleBoard
        expr: max by (job, board) (evenhand_board_stale_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: The board {{ $labels.board }} has waited over 5 minutes for a refit.

      # The time of the failure catches one that was there at a board's first scrape, where a count
      # shows no increase. The count catches one whose writer's clock was behind.
      - alert: EvenhandGateFailed
        expr: |
          time() - max by (job, board) (
            max_over_time(evenhand_gate_decision_timestamp_seconds{decision="fail"}[15m])
          ) < 900
          or max by (job, board) (increase(evenhand_gate_decisions_total{decision="fail"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A gate failed on the board {{ $labels.board }} in the last 15 minutes.

  # Each of these means that an alert above could not fire.
  - name: evenhand-blind-spots
    rules:
      - alert: EvenhandNoGateway
        expr: absent(evenhand_redis_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway can be scraped.

      - alert: EvenhandRedisDown
        expr: max by (job) (evenhand_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway can reach Redis.

      - alert: EvenhandBoardsUnreadable
        expr: max by (job) (evenhand_board_metrics_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database is down, or a board in it is damaged. See the gateway's log.

      - alert: EvenhandScoresHidden
        expr: max by (job) (evenhand_scores_shown) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot see failed gates. Give it one of the gateway's tokens.
