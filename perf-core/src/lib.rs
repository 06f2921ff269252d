//! Linux perf events, with no notion of interrupts.
