# Example alerts for `perf-irq serve`. The thresholds are starting points: set them from your own graphs.
groups:
  - name: perf-irq
    rules:
      - alert: InterruptsTakeMuchOfTheMachine
        expr: >-
          sum by (job, instance) (rate(perf_irq_time_seconds_total[5m]))
          / on (job, instance) perf_irq_cpus > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Interrupts take {{ $value | humanizePercentage }} of {{ $labels.instance }}"

      # One full CPU drops packets and delays its tasks, however idle the others are.
      - alert: InterruptsFillACpu
        expr: rate(perf_irq_cpu_time_seconds_total[5m]) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Interrupts take {{ $value | humanizePercentage }} of CPU {{ $labels.cpu }} on {{ $labels.instance }}"

      - alert: NetRxFallsBehind
        expr: rate(perf_irq_time_squeeze_total[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "NET_RX stops with packets waiting {{ $value | humanize }} times a second on {{ $labels.instance }}"

      # Most lines are served by one CPU at a time. The timer and the others named here run on all
      # CPUs at once, so their time is divided by the CPUs, unless `serve -A` has split it already.
      - alert: HandlerFillsACpu
        expr: >-
          (
            rate(perf_irq_time_seconds_total{context="hardirq", cpu="",
              name=~"arch_timer|arm-pmu|arm_spe_pmu|vgic|kvm guest .timer|riscv-timer|riscv-pmu|IPI"}[5m])
            / on (job, instance) group_left perf_irq_cpus
            or rate(perf_irq_time_seconds_total{context=~"hardirq|thread", name!="(other)"}[5m])
          ) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} takes {{ $value | humanizePercentage }} of a CPU on {{ $labels.instance }}"

      # On a shared line the other actions rightly decline, so count only what none of them took.
      - alert: UnhandledInterruptStorm
        expr: >-
          max by (job, instance, irq) (rate(perf_irq_calls_total{context="hardirq", irq!=""}[5m]))
          - sum by (job, instance, irq) (
              rate(perf_irq_calls_total{context="hardirq"}[5m]) - rate(perf_irq_unhandled_total{context="hardirq"}[5m])
          ) > 1000
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No handler claims {{ $value | humanize }} interrupts a second on line {{ $labels.irq }} of {{ $labels.instance }}"

      - alert: SlowHardirqHandler
        expr: histogram_quantile(0.99, rate(perf_irq_duration_seconds_bucket{context="hardirq"}[5m])) > 0.0005
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One call in 100 of {{ $labels.name }} takes over {{ $value | humanizeDuration }} on {{ $labels.instance }}"

      # With --no-histograms, the rule above has nothing to go by.
      - alert: LongHardirqCalls
        expr: perf_irq_recent_max_seconds{context="hardirq"} > 0.001 unless perf_irq_duration_seconds_count
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} keeps taking up to {{ $value | humanizeDuration }} on {{ $labels.instance }}"

      - alert: PerfIrqSelectorMatchesNothing
        expr: perf_irq_selector_waiting > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nothing on {{ $labels.instance }} matches {{ $labels.selector }}, so it is not watched"

      - alert: PerfIrqLosesInvocations
        expr: >-
          sum by (job, instance) (rate(perf_irq_dropped_total[5m]))
          / sum by (job, instance) (rate(perf_irq_calls_total[5m])) > 0.01
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "perf-irq misses {{ $value | humanizePercentage }} of the calls on {{ $labels.instance }}"

      - alert: PerfIrqCostsTooMuch
        expr: >-
          (rate(perf_irq_probe_seconds_total[5m]) + rate(process_cpu_seconds_total[5m]))
          / perf_irq_cpus > 0.01
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "perf-irq takes {{ $value | humanizePercentage }} of {{ $labels.instance }}; select fewer contexts or events"
