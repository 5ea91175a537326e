# Example alert rules. Name this file under `rule_files`, and scrape each gateway in a job called edge-runtime.
groups:
  - name: edge-runtime
    rules:
      - alert: GatewayDown
        expr: up{job="edge-runtime"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # The gateway answers, and its other tasks may run.
      - alert: TaskDown
        expr: edge_runtime_task_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} could not start, so its machine is not watched."

      # Neither fires for an alarm that is shelved.
      - alert: MachineAlarm
        expr: edge_runtime_level == 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} has an alarm. Look at the machine."

      - alert: MachineWarning
        expr: edge_runtime_alarm{level="warning", state="unacknowledged", cause!="blind"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} has warning {{ $labels.alarm }}: {{ $labels.cause }}."

      # Also where no sensor has ever been online, or there is no model.
      - alert: MachineBlind
        expr: edge_runtime_level == 2 unless on (instance, task) edge_runtime_outage == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} on {{ $labels.instance }} cannot tell how its machine is."

      - alert: NoSensorOnline
        expr: edge_runtime_outage == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.task }} has no live sensor, so predictions have stopped."

      # Lengthen the ten minutes where frames are rarer than that.
      - alert: PredictionsStale
        expr: time() - edge_runtime_last_prediction_timestamp_seconds > 600 and edge_runtime_outage == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.task }} has not predicted for {{ $value | humanizeDuration }}."

      - alert: ReadingsMissing
        expr: edge_runtime_channel_missing == 1 or edge_runtime_class_indistinguishable == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} lacks some of its readings, and may be blind to a fault."

      # A sensor that has been replaced is `retired`, not `dead`, and stops alerting.
      - alert: SensorDead
        expr: edge_runtime_sensor_state{state="dead"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} of {{ $labels.task }} is silent."

      - alert: SourceDisconnected
        expr: edge_runtime_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} cannot reach its source {{ $labels.source }}."

      - alert: InputRejected
        expr: sum without (cause) (rate(edge_runtime_rejects_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.origin }} keeps sending what {{ $labels.task }} cannot read."

      - alert: ConfidenceLow
        expr: avg_over_time(edge_runtime_prediction_confidence_ratio[1h]) < 0.6
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} is unsure of itself. Some labels would help."

      - alert: Drift
        expr: increase(edge_runtime_events_total{event=~"drift|sensor_changed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The readings of {{ $labels.task }} are unlike those that it learned from."

      - alert: TrainerDown
        expr: edge_runtime_trainer_up == 0 or increase(edge_runtime_trainer_restarts_total[1h]) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} still predicts, but is not learning."

      - alert: ServiceProblem
        expr: edge_runtime_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} has a problem with its {{ $labels.part }}. See `edge-runtime status`."

      - alert: HandoverReady
        expr: edge_runtime_handover_ready == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The new sensors of {{ $labels.task }} can take over. The dashboard says for which classes."
