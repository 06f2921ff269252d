//! The kernel side of perf-irq: the layout of the maps, and the accounting that fills them.
//!
//! This crate is internal. Nothing in it is a stable interface; depend on `perf-irq` instead.
//!
//! The accounting is plain `no_std` code over the [`Machine`] trait. The BPF programs are thin
//! wrappers around it, and the host tests run the same code on a simulated CPU.
#![no_std]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch))]
#![doc(hidden)]
#![allow(missing_docs)]

#[cfg(test)]
extern crate std;

pub mod accounting;
mod fingerprint;
pub mod histogram;
pub mod layout;
mod machine;
pub mod ring;
pub mod settings;
#[cfg(test)]
mod simulation;
mod word;

pub use machine::{Action, Handler, Machine, Queues, Scheduler, ThreadWakeup};
pub use word::{Word, Words, element, opaque};

/// The compiled programs. `cargo xtask build-ebpf` regenerates them.
#[cfg(not(target_arch = "bpf"))]
pub const OBJECT: &[u8] = include_bytes!("../programs.o");
