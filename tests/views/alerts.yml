rule_files: [../../contrib/perf-irq.rules.yml]
tests:
  # Each problem fires one alert. A notice fires none, and neither does a problem that passes.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_finding{instance="a",code="unclaimed"}', values: 2+0x40}
      - {series: 'perf_irq_finding{instance="a",code="cpu_saturated"}', values: 2+0x40}
      - {series: 'perf_irq_finding{instance="a",code="time_squeeze"}', values: 2+0x40}
      - {series: 'perf_irq_finding{instance="a",code="slow_handler"}', values: 2+0x40}
      - {series: 'perf_irq_finding{instance="a",code="storm"}', values: 2+0x40}
      - {series: 'perf_irq_finding{instance="a",code="steal"}', values: 1+0x40}
      - {series: 'perf_irq_finding{instance="a",code="ipi_flood"}', values: 0+0x38 2 2}
    promql_expr_test:
      - expr: count by (alertname, code) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="UnhandledInterruptStorm",code="unclaimed"}', value: 1}
          - {labels: '{alertname="InterruptsFillACpu",code="cpu_saturated"}', value: 1}
          - {labels: '{alertname="NetRxFallsBehind",code="time_squeeze"}', value: 1}
          - {labels: '{alertname="SlowHardirqHandler",code="slow_handler"}', value: 1}
          - {labels: '{alertname="InterruptProblem",code="storm"}', value: 1}

  # Everything else goes wrong on b, and nothing on c.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_cpus{instance="b"}', values: 2+0x40}
      - {series: 'perf_irq_time_seconds_total{instance="b",context="hardirq",name="x"}', values: 0+54x40}
      - {series: 'perf_irq_calls_total{instance="b"}', values: 0+60x40}
      - {series: 'perf_irq_dropped_total{instance="b",reason="unpaired"}', values: 0+6x40}
      - {series: 'perf_irq_probe_seconds_total{instance="b"}', values: 0+6x40}
      - {series: 'process_cpu_seconds_total{instance="b"}', values: 0+0x40}
      - {series: 'perf_irq_cpus{instance="c"}', values: 2+0x40}
      - {series: 'perf_irq_time_seconds_total{instance="c",context="hardirq",name="x"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{instance="b"}', value: 4}

  # On 64 CPUs the timer takes 0.9 s a second: on d that is spread over all, on e it is one CPU's.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_cpus{instance="d"}', values: 64+0x40}
      - {series: 'perf_irq_time_seconds_total{instance="d",context="hardirq",name="arch_timer"}', values: 0+54x40}
      - {series: 'perf_irq_cpus{instance="e"}', values: 64+0x40}
      - {series: 'perf_irq_time_seconds_total{instance="e",context="hardirq",name="arch_timer",cpu="3"}', values: 0+54x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="HandlerFillsACpu",instance="e"}', value: 1}

  # h waits for a handler.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_selector_waiting{instance="h",selector="eth0*"}', values: 1+0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PerfIrqSelectorMatchesNothing",instance="h"}', value: 1}
