# Alert rules for the metrics of `edgeasd dashboard`. They expect the scrape job to be named `edgeasd`.
# docs/dashboard.md says how to load them.
groups:
  - name: edgeasd
    rules:
      # The daemon has already waited for evidence, so these two need no `for`.
      - alert: EdgeasdAlarm
        expr: edgeasd_open_alerts{severity="alarm"} > 0 unless on (instance, machine) edgeasd_muted == 1
          or edgeasd_open_alerts{severity="alarm", kind="microphone"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.machine }} has an open alarm of the kind {{ $labels.kind }}."

      - alert: EdgeasdWarning
        expr: edgeasd_open_alerts{severity="warning"} > 0 unless on (instance, machine) edgeasd_muted == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} has an open warning of the kind {{ $labels.kind }}."

      # Without the broker no machine on it reports, which is one alert and not one for each.
      - alert: EdgeasdNotReporting
        expr: edgeasd_reporting == 0 unless on (instance) edgeasd_broker_connected == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.machine }} is not reporting, so nobody is listening to it."

      # The daemon answers, at least now and then, yet nothing is scored or learned. The label `state` is
      # dropped, because each change of it would start the ten minutes again.
      - alert: EdgeasdNoVerdict
        expr: >-
          max without (state, location, page) (edgeasd_machine_info{state=~
          "No verdict|Starting|Listening|Too quiet to learn|Microphone fault|Not reporting|Reconnecting"})
          and max without (state, location, page) (max_over_time(edgeasd_machine_info{state=~
          "No verdict|Starting|Listening|Too quiet to learn"}[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} reports, but is not being judged. Its page says why."

      - alert: EdgeasdProblem
        expr: edgeasd_problems > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The daemon of {{ $labels.machine }} has a problem. Its page names it."

      - alert: EdgeasdBrokerUnreachable
        expr: edgeasd_broker_connected == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The dashboard cannot reach the broker, so the state of its machines is unknown."

      - alert: EdgeasdDashboardDown
        expr: up{job="edgeasd"} == 0 or absent(up{job="edgeasd"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot read the edgeasd dashboard, so none of these alerts can fire."
