//! Finds the offsets of struct members in the kernel's BTF, and the types of tracepoints.
//! The format is that of <https://docs.kernel.org/bpf/btf.html>.

pub(crate) const PATH: &str = "/sys/kernel/btf/vmlinux";
const MAGIC: u16 = 0xeb9f;
const TRACEPOINT_PREFIX: &str = "btf_trace_";
const POINTER: u32 = 2;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
const FUNCTION: u32 = 12;
/// Real types nest a few levels; damaged ones can refer to themselves.
const MAX_STEPS: u32 = 10_000;

pub(crate) struct Btf<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// Where each type starts, by id less one.
    starts: Vec<u32>,
    /// Each struct's id and name.
    structs: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    kind: u32,
    /// The upper 8 bits of a member's offset are a bitfield's width.
    has_bitfields: bool,
    /// The size, or the type that this one qualifies.
    target: u32,
    count: usize,
    rest: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}

impl<'a> Type<'a> {
    fn at(bytes: &'a [u8]) -> Option<Self> {
        let info = word(bytes, 1)?;
        Some(Self {
            kind: info >> 24 & 0x1f,
            has_bitfields: info >> 31 != 0,
            target: word(bytes, 2)?,
            count: (info & 0xffff) as usize,
            rest: bytes.get(12..)?,
        })
    }
}

/// The length of a type's record; `None` for a kind that is newer than this code.
fn record_length(kind: u32, count: usize) -> Option<usize> {
    match kind {
        2 | 7..=12 | 16 | 18 => Some(12),
        1 | 14 | 17 => Some(16),
        3 => Some(24),
        6 | 13 => Some(12 + 8 * count),
        STRUCT | UNION | 15 | 19 => Some(12 + 12 * count),
        _ => None,
    }
}

impl<'a> Btf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        if u16::from_ne_bytes(*bytes.first_chunk()?) != MAGIC {
            return None;
        }
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section =
            |at| body.get(word(bytes, at)? as usize..)?.get(..word(bytes, at + 1)? as usize);
        let (types, strings) = (section(2)?, section(4)?);
        let (mut starts, mut structs, mut at) = (Vec::new(), Vec::new(), 0);
        // There are over 100,000 types, so this looks at as little of each as it can.
        while at + 12 <= types.len() {
            let (kind, count) = (
                (types[at + 7] & 0x1f) as u32,
                types[at + 4] as usize | (types[at + 5] as usize) << 8,
            );
            let Some(length) = record_length(kind, count) else { break };
            starts.push(at as u32);
            if kind == STRUCT {
                structs.push((starts.len() as u32, word(&types[at..], 0)?));
            }
            at += length;
        }
        Some(Self { types, strings, starts, structs })
    }

    /// The struct with this name.
    pub fn find(&self, name: &str) -> Option<u32> {
        self.structs.iter().find(|(_, found)| self.is_named(*found, name)).map(|(id, _)| *id)
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        Some(self.get(self.find(name)?)?.target.into())
    }

    /// The name of each function that it describes, and its number of parameters.
    pub fn functions(&self) -> impl Iterator<Item = (&'a [u8], usize)> {
        let records = self.starts.iter().map(|start| &self.types[*start as usize..]);
        records.filter(|record| u32::from(record[7] & 0x1f) == FUNCTION).filter_map(|record| {
            let name =
                self.strings.get(word(record, 0)? as usize..)?.split(|it| *it == 0).next()?;
            Some((name, self.get(word(record, 2)?)?.count))
        })
    }

    /// The id of the type of a tracepoint's programs.
    pub fn tracepoint(&self, name: &str) -> Option<u32> {
        let name = format!("{TRACEPOINT_PREFIX}{name}");
        let index = self.starts.iter().position(|start| {
            let record = &self.types[*start as usize..];
            u32::from(record[7] & 0x1f) == TYPEDEF
                && word(record, 0).is_some_and(|found| self.is_named(found, &name))
        });
        index.map(|index| index as u32 + 1)
    }

    /// A BTF in which the tracepoints' types have the ids that they have here. Void pointers fill the other ids.
    pub fn only_tracepoints(&self, names: &[&str]) -> Option<Vec<u8>> {
        let (mut types, mut strings) = (Vec::new(), String::from("\0"));
        for name in names {
            let id = self.tracepoint(name)? as usize;
            types.resize(types.len().max(id), [0, POINTER << 24, 0]);
            types[id - 1] = [strings.len() as u32, TYPEDEF << 24, 0];
            strings += &format!("{TRACEPOINT_PREFIX}{name}\0");
        }
        let length = 12 * types.len() as u32;
        let header = [u32::from(MAGIC) | 1 << 16, 24, 0, length, length, strings.len() as u32];
        let words = header.into_iter().chain(types.into_flattened());
        Some(words.flat_map(u32::to_ne_bytes).chain(strings.bytes()).collect())
    }

    /// The byte offset of a member such as `thread.sp`, through anonymous structs and unions.
    pub fn offset(&self, id: u32, path: &str) -> Option<u64> {
        Some(self.bit_offset(id, path)? / 8)
    }

    pub fn bit_offset(&self, mut id: u32, path: &str) -> Option<u64> {
        let (mut total, mut steps) = (0, MAX_STEPS);
        for name in path.split('.') {
            let bits;
            (id, bits) = self.member(id, name, &mut steps, 0)?;
            total += bits;
        }
        Some(total)
    }

    fn member(&self, id: u32, name: &str, steps: &mut u32, depth: u32) -> Option<(u32, u64)> {
        let outer = self.get(id).filter(|_| depth < 32)?;
        match outer.kind {
            // A typedef, volatile, const, restrict or type tag.
            8..=11 | 18 => self.member(outer.target, name, steps, depth + 1),
            STRUCT | UNION => (0..outer.count).find_map(|index| {
                *steps = steps.checked_sub(1)?;
                let field = |at| word(outer.rest, 3 * index + at);
                let bits =
                    u64::from(field(2)? & if outer.has_bitfields { 0xff_ffff } else { u32::MAX });
                match field(0)? {
                    0 => self
                        .member(field(1)?, name, steps, depth + 1)
                        .map(|(id, inner)| (id, bits + inner)),
                    named => self.is_named(named, name).then_some((field(1)?, bits)),
                }
            }),
            _ => None,
        }
    }

    fn get(&self, id: u32) -> Option<Type<'a>> {
        Type::at(&self.types[*self.starts.get(id.checked_sub(1)? as usize)? as usize..])
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let text = self.strings.get(offset as usize..).unwrap_or_default();
        text.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }
}

/// Reads arbitrary bytes as BTF, for a fuzzer.
pub fn fuzz_btf(bytes: &[u8]) -> Option<u64> {
    let btf = Btf::parse(bytes)?;
    btf.offset(btf.find("task")?, "thread.sp")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `struct task { int sp; union { const struct regs thread; }; }`, `struct regs { int task, sp; }`.
    fn sample() -> Vec<u8> {
        let strings = b"\0task\0thread\0sp\0regs\0";
        #[rustfmt::skip]
        let types: &[u32] = &[
            0, 1 << 24, 4, 32,
            1, STRUCT << 24 | 2, 24, /**/ 13, 1, 0, /**/ 0, 3, 128,
            0, UNION << 24 | 1, 8, /**/ 6, 4, 0,
            0, 10 << 24, 5,
            16, 1 << 31 | STRUCT << 24 | 2, 8, /**/ 1, 1, 0, /**/ 13, 1, 7 << 24 | 32,
        ];
        let length = 4 * types.len() as u32;
        let header = [u32::from(MAGIC) | 1 << 16, 24, 0, length, length, strings.len() as u32];
        header.iter().chain(types).flat_map(|word| word.to_le_bytes()).chain(*strings).collect()
    }

    #[test]
    fn follows_anonymous_members_and_qualifiers() {
        let bytes = sample();
        let btf = Btf::parse(&bytes).unwrap();
        let task = btf.find("task").unwrap();
        assert_eq!(btf.offset(task, "thread.sp"), Some(20));
        assert_eq!(btf.offset(task, "sp"), Some(0));
        assert_eq!(btf.offset(task, "s"), None);
        assert_eq!(btf.find("thread"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damage_gives_an_answer_or_none(edits in prop::collection::vec((0..160usize, 0..8u8), 1..6), cut in 100..200usize) {
            let mut bytes = sample();
            for (at, byte) in edits {
                bytes[at] = byte;
            }
            bytes.truncate(cut);
            prop_assert!(fuzz_btf(&bytes).is_none_or(|offset| offset < 1 << 36));
        }
    }
}
