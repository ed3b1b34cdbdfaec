# Alert rules for bots that Prometheus scrapes under the job name `livebot`. They go on working when a bot, and with
# it its own alerts, is gone.
groups:
  - name: livebot
    rules:
      - alert: LivebotDown
        expr: up{job="livebot"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The bot at {{ $labels.instance }} does not answer. Stops on the exchange stay.
      - alert: LivebotNotScraped
        expr: absent(up{job="livebot"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job livebot, so none of these rules can fire.
      - alert: LivebotPositionWithoutStop
        expr: livebot_uncovered_quantity > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.runner }} at {{ $labels.instance }} holds {{ $value }} without a stop."
      - alert: LivebotExchangeUnreadable
        expr: livebot_exchange_readable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The bot at {{ $labels.instance }} cannot read its account, so its positions are unknown.
      - alert: LivebotStalled
        expr: livebot_progress_age_seconds > 180
        labels: {severity: critical}
        annotations:
          summary: The bot at {{ $labels.instance }} has stopped checking the exchange. Restart it.
      - alert: LivebotDailyLossLimit
        expr: livebot_loss_limit_reached == 1
        labels: {severity: critical}
        annotations:
          summary: The bot at {{ $labels.instance }} has reached its daily loss limit, and is halted.
      - alert: LivebotUnhealthy
        expr: livebot_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bot at {{ $labels.instance }} has a fault. `livebot status` names it.
      - alert: LivebotFeedStale
        expr: livebot_stale_runners > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runners at {{ $labels.instance }} get no bars."
      - alert: LivebotMarginHigh
        expr: livebot_margin_used_ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The account of {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its margin.
      - alert: LivebotRateBudgetHigh
        expr: livebot_rate_budget_used_ratio > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The bot at {{ $labels.instance }} is near the exchange's limit on {{ $labels.limit }}.
      - alert: LivebotAlertsFailing
        expr: increase(livebot_alert_failures_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Alerts from {{ $labels.instance }} do not reach {{ $labels.channel }}.
