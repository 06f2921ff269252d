//! The interrupts that a machine has.
