# Run with `promtool test rules monitoring/alerts-test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: An empty GPU pool and a short restart are quiet, and losing every worker is not
    interval: 1m
    input_series:
      - series: 'evenhand_live_workers{job="evenhand", instance="a", pool="cpu"}'
        values: 1x4 0 1x4 0x9
      - series: 'evenhand_live_workers{job="evenhand", instance="a", pool="gpu"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenhandNoLiveWorker, exp_alerts: []}
      - {eval_time: 5m, alertname: EvenhandNoLiveWorker, exp_alerts: []}
      - eval_time: 14m
        alertname: EvenhandNoLiveWorker
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No worker is alive, so no job or refit can run.

  - name: Two gateways' ages are not added up
    interval: 1m
    input_series:
      - series: 'evenhand_queue_age_seconds{job="evenhand", instance="a", pool="gpu"}'
        values: 0+60x15 0x5
      - series: 'evenhand_queue_age_seconds{job="evenhand", instance="b", pool="gpu"}'
        values: 0+60x15 0x5
    alert_rule_test:
      - {eval_time: 9m, alertname: EvenhandOldQueue, exp_alerts: []}
      - eval_time: 13m
        alertname: EvenhandOldQueue
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, pool: gpu}
            exp_annotations:
              summary: A job has waited over 10 minutes for the gpu pool.
      - {eval_time: 17m, alertname: EvenhandOldQueue, exp_alerts: []}

  - name: A board is stale until its refit
    interval: 1m
    input_series:
      - series: 'evenhand_board_stale_seconds{job="evenhand", instance="a", board="chat"}'
        values: 0+60x9 0x5
      - series: 'evenhand_board_stale_seconds{job="evenhand", instance="b", board="chat"}'
        values: 0+60x9 0x5
      - series: 'evenhand_board_stale_seconds{job="evenhand", instance="a", board="busy"}'
        values: 8x15
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenhandStaleBoard, exp_alerts: []}
      - eval_time: 7m
        alertname: EvenhandStaleBoard
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, board: chat}
            exp_annotations:
              summary: The board chat has waited over 5 minutes for a refit.
      - {eval_time: 11m, alertname: EvenhandStaleBoard, exp_alerts: []}

  - name: A first failure makes one alert for two gateways, and the alert ends
    interval: 1m
    input_series:
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: 0x4 1x30
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: _x5 290x30
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="b", board="chat", decision="fail"}'
        values: 0x4 1x30
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="b", board="chat", decision="fail"}'
        values: _x5 290x30
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenhandGateFailed, exp_alerts: []}
      - eval_time: 5m
        alertname: EvenhandGateFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, board: chat}
            exp_annotations:
              summary: A gate failed on the board chat in the last 15 minutes.
      - eval_time: 18m
        alertname: EvenhandGateFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, board: chat}
            exp_annotations:
              summary: A gate failed on the board chat in the last 15 minutes.
      - {eval_time: 21m, alertname: EvenhandGateFailed, exp_alerts: []}

  - name: A failure at a board's first scrape alerts
    interval: 1m
    input_series:
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: _x5 1x30
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: _x5 290x30
    alert_rule_test:
      - {eval_time: 4m, alertname: EvenhandGateFailed, exp_alerts: []}
      - eval_time: 5m
        alertname: EvenhandGateFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, board: chat}
            exp_annotations:
              summary: A gate failed on the board chat in the last 15 minutes.
      - {eval_time: 21m, alertname: EvenhandGateFailed, exp_alerts: []}

  - name: A failure whose writer's clock was behind alerts
    interval: 1m
    input_series:
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: 0x29 1x9
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: _x30 60x9
    alert_rule_test:
      - {eval_time: 29m, alertname: EvenhandGateFailed, exp_alerts: []}
      - eval_time: 31m
        alertname: EvenhandGateFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand, board: chat}
            exp_annotations:
              summary: A gate failed on the board chat in the last 15 minutes.

  - name: An old failure is quiet after an outage, and on a new gateway
    interval: 1m
    input_series:
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: 3x19 stale _x20 3x9
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: 1x19 stale _x20 1x9
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="b", board="chat", decision="fail"}'
        values: _x45 3x5
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="b", board="chat", decision="fail"}'
        values: _x45 1x5
    alert_rule_test:
      - {eval_time: 42m, alertname: EvenhandGateFailed, exp_alerts: []}
      - {eval_time: 47m, alertname: EvenhandGateFailed, exp_alerts: []}

  - name: A board that is made again, and then passes, is quiet
    interval: 1m
    input_series:
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: 3x19 0x9
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="a", board="chat", decision="fail"}'
        values: 1x19 stale
      - series: 'evenhand_gate_decisions_total{job="evenhand", instance="a", board="chat", decision="pass"}'
        values: 0x21 1x7
      - series: 'evenhand_gate_decision_timestamp_seconds{job="evenhand", instance="a", board="chat", decision="pass"}'
        values: _x22 1300x7
    alert_rule_test:
      - {eval_time: 23m, alertname: EvenhandGateFailed, exp_alerts: []}

  - name: One gateway of two is enough
    interval: 1m
    input_series:
      - series: 'evenhand_redis_up{job="evenhand", instance="a"}'
        values: 1x2 stale
      - series: 'evenhand_redis_up{job="evenhand", instance="b"}'
        values: 1x9 stale
    alert_rule_test:
      - {eval_time: 8m, alertname: EvenhandNoGateway, exp_alerts: []}
      - eval_time: 13m
        alertname: EvenhandNoGateway
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No gateway can be scraped.

  - name: Redis is down once no gateway reaches it
    interval: 1m
    input_series:
      - series: 'evenhand_redis_up{job="evenhand", instance="a"}'
        values: 0x15
      - series: 'evenhand_redis_up{job="evenhand", instance="b"}'
        values: 1x9 0x5
    alert_rule_test:
      - {eval_time: 8m, alertname: EvenhandRedisDown, exp_alerts: []}
      - eval_time: 13m
        alertname: EvenhandRedisDown
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: No gateway can reach Redis.

  - name: Boards are unreadable once no gateway reads them
    interval: 1m
    input_series:
      - series: 'evenhand_board_metrics_up{job="evenhand", instance="a"}'
        values: 0x15
      - series: 'evenhand_board_metrics_up{job="evenhand", instance="b"}'
        values: 1x9 0x5
    alert_rule_test:
      - {eval_time: 8m, alertname: EvenhandBoardsUnreadable, exp_alerts: []}
      - eval_time: 13m
        alertname: EvenhandBoardsUnreadable
        exp_alerts:
          - exp_labels: {severity: critical, job: evenhand}
            exp_annotations:
              summary: The database is down, or a board in it is damaged. See the gateway's log.

  - name: Scores are hidden once no gateway shows them
    interval: 1m
    input_series:
      - series: 'evenhand_scores_shown{job="evenhand", instance="a"}'
        values: 0x15
      - series: 'evenhand_scores_shown{job="evenhand", instance="b"}'
        values: 1x9 0x5
    alert_rule_test:
      - {eval_time: 8m, alertname: EvenhandScoresHidden, exp_alerts: []}
      - eval_time: 13m
        alertname: EvenhandScoresHidden
        exp_alerts:
          - exp_labels: {severity: warning, job: evenhand}
            exp_annotations:
              summary: Prometheus cannot see failed gates. Give it one of the gateway's tokens.
