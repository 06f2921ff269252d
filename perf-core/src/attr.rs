//! `struct perf_event_attr`, as plain fields.

use crate::sys::{self as abi, ATTR_FLAGS_OFFSET as FLAGS_OFFSET, ATTR_SIZE_OFFSET as SIZE_OFFSET};

macro_rules! attr {
    (
        words { $($word:ident $word_name:literal: $type:ty = $offset:literal,)* }
        flags { $($flag:ident = $bit:literal,)* }
    ) => {
        /// The kernel's `perf_event_attr`; see perf_event_open(2) for the meaning of each field.
        ///
        /// A union goes by its first member: `sample_period` is also `sample_freq`,
        /// `wakeup_events` is `wakeup_watermark`, `config1` is `bp_addr` and `config2` is `bp_len`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub struct Attr {
            $(#[doc = concat!("The field `", $word_name, "`.")] pub $word: $type,)*
            $(#[doc = concat!("The flag `", stringify!($flag), "`.")] pub $flag: bool,)*
            /// How little skid a sample may have, from 0 to 3.
            pub precise_ip: u8,
        }

        impl Attr {
            /// Decodes an attr in this machine's byte order. Fields past the end of `bytes` are 0,
            /// and fields that are newer than this type are ignored.
            pub fn from_bytes(bytes: &[u8]) -> Self {
                let flags = u64::from_ne_bytes(field_at(bytes, FLAGS_OFFSET));
                Self {
                    $($word: <$type>::from_ne_bytes(field_at(bytes, $offset)),)*
                    $($flag: flags >> shift($bit, 1) & 1 == 1,)*
                    precise_ip: (flags >> shift(15, 2) & 3) as u8,
                }
            }

            /// Encodes the attr in `size` bytes, which is also what its `size` field then says.
            /// Fields that don't fit are left out.
            pub fn to_bytes(&self, size: usize) -> Vec<u8> {
                let mut bytes = vec![0; size.max(Self::SIZE)];
                let mut put = |at: usize, field: &[u8]| {
                    bytes[at..at + field.len()].copy_from_slice(field);
                };
                let flags = u64::from(self.precise_ip & 3) << shift(15, 2)
                    $(| u64::from(self.$flag) << shift($bit, 1))*;
                $(put($offset, &self.$word.to_ne_bytes());)*
                put(SIZE_OFFSET, &(size as u32).to_ne_bytes());
                put(FLAGS_OFFSET, &flags.to_ne_bytes());
                bytes.truncate(size);
                bytes
            }

            /// Every field under its kernel name.
            pub fn fields(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [
                    $(($word_name, self.$word as u64),)*
                    $((stringify!($flag), u64::from(self.$flag)),)*
                    ("precise_ip", u64::from(self.precise_ip)),
                ]
                .into_iter()
            }

            /// Sets a field by its kernel name. Returns false, and changes nothing, if there is no
            /// such field or the value does not fit it.
            pub fn set(&mut self, name: &str, value: u64) -> bool {
                match first_member(name) {
                    $($word_name => <$type>::try_from(value).map(|v| self.$word = v).is_ok(),)*
                    $(stringify!($flag) if value <= 1 => {
                        self.$flag = value == 1;
                        true
                    })*
                    "precise_ip" if value <= 3 => {
                        self.precise_ip = value as u8;
                        true
                    }
                    _ => false,
                }
            }
        }
    };
}

attr! {
    words {
        type_ "type": u32 = 0,
        config "config": u64 = 8,
        sample_period "sample_period": u64 = 16,
        sample_type "sample_type": u64 = 24,
        read_format "read_format": u64 = 32,
        wakeup_events "wakeup_events": u32 = 48,
        bp_type "bp_type": u32 = 52,
        config1 "config1": u64 = 56,
        config2 "config2": u64 = 64,
        branch_sample_type "branch_sample_type": u64 = 72,
        sample_regs_user "sample_regs_user": u64 = 80,
        sample_stack_user "sample_stack_user": u32 = 88,
        clockid "clockid": i32 = 92,
        sample_regs_intr "sample_regs_intr": u64 = 96,
        aux_watermark "aux_watermark": u32 = 104,
        sample_max_stack "sample_max_stack": u16 = 108,
        aux_sample_size "aux_sample_size": u32 = 112,
        aux_action "aux_action": u32 = 116,
        sig_data "sig_data": u64 = 120,
        config3 "config3": u64 = 128,
        config4 "config4": u64 = 136,
    }
    flags {
        disabled = 0, inherit = 1, pinned = 2, exclusive = 3,
        exclude_user = 4, exclude_kernel = 5, exclude_hv = 6, exclude_idle = 7,
        mmap = 8, comm = 9, freq = 10, inherit_stat = 11,
        enable_on_exec = 12, task = 13, watermark = 14,
        mmap_data = 17, sample_id_all = 18, exclude_host = 19, exclude_guest = 20,
        exclude_callchain_kernel = 21, exclude_callchain_user = 22, mmap2 = 23, comm_exec = 24,
        use_clockid = 25, context_switch = 26, write_backward = 27, namespaces = 28,
        ksymbol = 29, bpf_event = 30, aux_output = 31, cgroup = 32,
        text_poke = 33, build_id = 34, inherit_thread = 35, remove_on_exec = 36,
        sigtrap = 37, defer_callchain = 38, defer_output = 39,
    }
}

impl Attr {
    /// The size that holds every field. Older kernels take it while the fields they lack are 0.
    pub const SIZE: usize = abi::PERF_ATTR_SIZE_VER9 as usize;

    /// The generic hardware events, such as `cycles`.
    pub const TYPE_HARDWARE: u32 = abi::PERF_TYPE_HARDWARE;
    /// The kernel's own counters, such as `cs`.
    pub const TYPE_SOFTWARE: u32 = abi::PERF_TYPE_SOFTWARE;
    /// Tracepoints.
    pub const TYPE_TRACEPOINT: u32 = abi::PERF_TYPE_TRACEPOINT;
    /// The generic cache events.
    pub const TYPE_HW_CACHE: u32 = abi::PERF_TYPE_HW_CACHE;
    /// The core PMU's own event codes.
    pub const TYPE_RAW: u32 = abi::PERF_TYPE_RAW;
    /// Hardware breakpoints.
    pub const TYPE_BREAKPOINT: u32 = abi::PERF_TYPE_BREAKPOINT;

    /// An attr that is 0 but for its type and config.
    pub fn new(type_: u32, config: u64) -> Self {
        Self { type_, config, ..Self::default() }
    }

    /// A field by its kernel name, that of any member of a union included.
    pub fn get(&self, name: &str) -> Option<u64> {
        let name = first_member(name);
        self.fields().find_map(|(field, value)| (field == name).then_some(value))
    }

    /// Whether samples carry any of these `PERF_SAMPLE_*` fields.
    #[inline]
    pub fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// How many bytes of a sample these one-word fields take, as far as they are present.
    #[inline]
    pub fn size_of(&self, fields: u64) -> usize {
        8 * (self.sample_type & fields).count_ones() as usize
    }
}

fn first_member(name: &str) -> &str {
    match name {
        "sample_freq" => "sample_period",
        "wakeup_watermark" => "wakeup_events",
        "bp_addr" => "config1",
        "bp_len" => "config2",
        other => other,
    }
}

/// C fills bit-fields from the top of the word on big-endian machines.
const fn shift(bit: u32, width: u32) -> u32 {
    if cfg!(target_endian = "big") { 64 - bit - width } else { bit }
}

fn field_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes.get(offset..).and_then(|rest| rest.first_chunk().copied()).unwrap_or([0; N])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    #[cfg(not(target_arch = "arm"))]
    fn the_layout_is_the_kernel_headers() {
        use std::mem::offset_of;

        use perf_event_open_sys::bindings::perf_event_attr;

        assert_eq!(Attr::SIZE, size_of::<perf_event_attr>());
        macro_rules! check_words {
            ($($field:ident)*) => {$(
                let bytes = Attr { $field: !0, ..Attr::default() }.to_bytes(Attr::SIZE);
                let first = bytes.iter().position(|byte| *byte == 0xff);
                assert_eq!(first, Some(offset_of!(perf_event_attr, $field)), stringify!($field));
            )*};
        }
        check_words!(type_ config sample_type read_format bp_type branch_sample_type
            sample_regs_user sample_stack_user clockid sample_regs_intr aux_watermark
            sample_max_stack aux_sample_size sig_data config3 config4);

        let mut theirs = perf_event_attr::default();
        theirs.set_pinned(1);
        theirs.set_precise_ip(2);
        theirs.set_exclude_guest(1);
        theirs.set_comm_exec(1);
        theirs.set_defer_output(1);
        let mut ours = Attr { precise_ip: 2, ..Attr::default() };
        for flag in ["pinned", "exclude_guest", "comm_exec", "defer_output"] {
            assert!(ours.set(flag, 1));
        }
        let flags = u64::from_ne_bytes(field_at(&ours.to_bytes(64), FLAGS_OFFSET));
        assert_eq!(flags, theirs._bitfield_1.get(0, 64));
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused() {
        let mut attr = Attr::default();
        assert!(!attr.set("pinned", 2) && !attr.set("type", 1 << 32) && !attr.set("nothing", 0));
        assert_eq!(attr, Attr::default());
        assert!(attr.set("bp_addr", 9));
        assert_eq!((attr.config1, attr.get("bp_addr")), (9, Some(9)));
    }

    proptest! {
        #[test]
        fn any_bytes_decode_and_survive_encoding(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            let attr = Attr::from_bytes(&bytes);
            prop_assert_eq!(Attr::from_bytes(&attr.to_bytes(Attr::SIZE)), attr);
        }
    }
}
