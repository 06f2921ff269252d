//! The only kind of shared memory that the accounting touches.
#![allow(unsafe_code)]

/// A 64-bit cell that is read and written whole, in program order.
///
/// Each word has one writer, so `add` and `sub` need not be atomic. In tests an
/// interrupt can arrive before any access.
#[derive(Default)]
#[repr(transparent)]
pub struct Word(Cell);

#[cfg(target_arch = "bpf")]
type Cell = core::cell::UnsafeCell<u64>;
#[cfg(not(target_arch = "bpf"))]
type Cell = core::sync::atomic::AtomicU64;

// SAFETY: every access is one aligned load or store, which BPF does not tear.
#[cfg(target_arch = "bpf")]
unsafe impl Sync for Word {}

#[cfg(target_arch = "bpf")]
impl Word {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        // SAFETY: the cell is aligned and lives as long as `self`.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        // SAFETY: as in `get`; no reference to the cell's content ever exists.
        unsafe { self.0.get().write_volatile(value) }
    }

    /// For the few words that programs which preempt each other both change.
    #[inline(always)]
    pub fn add_atomically(&self, amount: u64) {
        // SAFETY: as in `set`.
        unsafe {
            core::arch::asm!("lock *(u64 *)({} + 0) += {}", in(reg) self.0.get(), in(reg) amount, options(nostack))
        }
    }
}

#[cfg(not(target_arch = "bpf"))]
impl Word {
    #[inline]
    pub fn get(&self) -> u64 {
        #[cfg(test)]
        crate::simulation::step();
        self.0.load(core::sync::atomic::Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        #[cfg(test)]
        crate::simulation::step();
        self.0.store(value, core::sync::atomic::Ordering::Relaxed);
    }

    pub fn add_atomically(&self, amount: u64) {
        #[cfg(test)]
        crate::simulation::step();
        self.0.fetch_add(amount, core::sync::atomic::Ordering::Relaxed);
    }

    /// Changes the word only if it still holds `expected`.
    pub fn replace(&self, expected: u64, value: u64) {
        use core::sync::atomic::Ordering::Relaxed;
        let _ = self.0.compare_exchange(expected, value, Relaxed, Relaxed);
    }

    /// Reads the word and leaves 0 in it.
    pub fn take(&self) -> u64 {
        self.0.swap(0, core::sync::atomic::Ordering::Relaxed)
    }
}

impl Word {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline(always)]
    pub fn sub(&self, amount: u64) {
        self.set(self.get().wrapping_sub(amount));
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.get() != 0
    }
}

/// A type that the programs and user space can share.
///
/// # Safety
///
/// It must be made of [`Word`]s alone. Then any bytes are valid, and can change behind a reference.
pub unsafe trait Words: Sync {}

// SAFETY: it is one.
unsafe impl Words for Word {}
// SAFETY: an array holds nothing but its elements.
unsafe impl<T: Words, const N: usize> Words for [T; N] {}

/// Hides a value from the optimiser, which would else turn arithmetic into branches that the
/// verifier must explore one by one.
#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    #[cfg(target_arch = "bpf")]
    let mut value = value;
    #[cfg(target_arch = "bpf")]
    // SAFETY: the template is empty.
    unsafe {
        core::arch::asm!("/* {0} */", inout(reg) value, options(pure, nomem, nostack));
    }
    value
}

/// `array.get(index)` for an index that only the running program knows. The optimiser would work
/// the address out again later, from a value whose bounds older verifiers have lost.
#[inline(always)]
pub fn element<T>(array: &[T], index: u64) -> Option<&T> {
    let element = array.get(opaque(index) as usize)?;
    #[cfg(target_arch = "bpf")]
    // SAFETY: the template is empty, so the pointer is still that of the element.
    let element = unsafe {
        let mut pointer = core::ptr::from_ref(element);
        core::arch::asm!("/* {0} */", inout(reg) pointer, options(nostack));
        &*pointer
    };
    Some(element)
}
