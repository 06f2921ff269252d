rule_files: [../../contrib/perf-irq.rules.yml]
tests:
  # Line 9 is a storm. Line 11 is shared, and one of its actions takes every interrupt.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_calls_total{instance="a",context="hardirq",irq="9",action="0"}', values: 0+300000x40}
      - {series: 'perf_irq_unhandled_total{instance="a",context="hardirq",irq="9",action="0"}', values: 0+300000x40}
      - {series: 'perf_irq_calls_total{instance="a",context="hardirq",irq="11",action="0"}', values: 0+300000x40}
      - {series: 'perf_irq_unhandled_total{instance="a",context="hardirq",irq="11",action="0"}', values: 0+300000x40}
      - {series: 'perf_irq_calls_total{instance="a",context="hardirq",irq="11",action="1"}', values: 0+300000x40}
      - {series: 'perf_irq_unhandled_total{instance="a",context="hardirq",irq="11",action="1"}', values: 0+0x40}
    promql_expr_test:
      - expr: count by (alertname, irq) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="UnhandledInterruptStorm",irq="9"}', value: 1}

  # Everything else goes wrong on b, and nothing on c.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_cpus{instance="b"}', values: 2+0x40}
      - {series: 'perf_irq_time_seconds_total{instance="b",context="hardirq",name="x"}', values: 0+54x40}
      - {series: 'perf_irq_duration_seconds_bucket{instance="b",context="hardirq",le="0.0005"}', values: 0+0x40}
      - {series: 'perf_irq_duration_seconds_bucket{instance="b",context="hardirq",le="0.001"}', values: 0+60x40}
      - {series: 'perf_irq_duration_seconds_bucket{instance="b",context="hardirq",le="+Inf"}', values: 0+60x40}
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
          - {labels: '{instance="b"}', value: 5}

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

  # On f, NET_RX fills one CPU of 16 and is squeezed 100 times a second. On g it is spread thin.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_cpus{instance="f"}', values: 16+0x35}
      - {series: 'perf_irq_time_seconds_total{instance="f",context="softirq",name="NET_RX"}', values: 0+60x35}
      - {series: 'perf_irq_cpu_time_seconds_total{instance="f",cpu="3"}', values: 0+60x35}
      - {series: 'perf_irq_time_squeeze_total{instance="f"}', values: 0+6000x35}
      - {series: 'perf_irq_cpus{instance="g"}', values: 16+0x35}
      - {series: 'perf_irq_time_seconds_total{instance="g",context="softirq",name="NET_RX"}', values: 0+60x35}
      - {series: 'perf_irq_cpu_time_seconds_total{instance="g",cpu="3"}', values: 0+4x35}
      - {series: 'perf_irq_time_squeeze_total{instance="g"}', values: 0+6x35}
    promql_expr_test:
      - expr: count by (alertname, instance, cpu) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="InterruptsFillACpu",instance="f",cpu="3"}', value: 1}
          - {labels: '{alertname="NetRxFallsBehind",instance="f"}', value: 1}

  # h has no histograms, and waits for a handler. On i, the histogram decides.
  - interval: 1m
    input_series:
      - {series: 'perf_irq_selector_waiting{instance="h",selector="eth0*"}', values: 1+0x20}
      - {series: 'perf_irq_recent_max_seconds{instance="h",context="hardirq"}', values: 0.002+0x20}
      - {series: 'perf_irq_recent_max_seconds{instance="i",context="hardirq"}', values: 0.002+0x20}
      - {series: 'perf_irq_duration_seconds_count{instance="i",context="hardirq"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="LongHardirqCalls",instance="h"}', value: 1}
          - {labels: '{alertname="PerfIrqSelectorMatchesNothing",instance="h"}', value: 1}
