# Example alerts for `perf-irq serve`. The thresholds that they have are starting points: set them from your own graphs.
groups:
  - name: perf-irq
    rules:
      # The rules of `perf-irq diagnose`, which the exporter runs, need no threshold here; 2 is a problem.
      # This alert is for those that have none of their own below.
      - alert: InterruptProblem
        expr: perf_irq_finding{code!~"cpu_saturated|time_squeeze|unclaimed|slow_handler"} == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.code }} on {{ $labels.instance }}; `perf-irq diagnose` there says what to change"

      - alert: InterruptsTakeMuchOfTheMachine
        expr: >-
          sum by (job, instance) (rate(perf_irq_time_seconds_total[5m]))
          / on (job, instance) perf_irq_cpus > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Interrupts take {{ $value | humanizePercentage }} of {{ $labels.instance }}"

      - alert: InterruptsFillACpu
        expr: perf_irq_finding{code="cpu_saturated"} == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Interrupts fill a CPU on {{ $labels.instance }}"

      - alert: NetRxFallsBehind
        expr: perf_irq_finding{code="time_squeeze"} == 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "NET_RX keeps stopping with packets waiting on {{ $labels.instance }}"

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

      - alert: UnhandledInterruptStorm
        expr: perf_irq_finding{code="unclaimed"} == 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No handler claims a line's interrupts on {{ $labels.instance }}"

      - alert: SlowHardirqHandler
        expr: perf_irq_finding{code="slow_handler"} == 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A handler keeps holding its CPU for too long on {{ $labels.instance }}"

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
