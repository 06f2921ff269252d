//! The map layouts and the accounting of the BPF programs.
#![no_std]
