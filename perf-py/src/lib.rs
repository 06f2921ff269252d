//! The `perf_irq` Python module.
