use crate::Word;

pub const SURVEY_WORDS: usize = 128;

/// One request to copy kernel memory, and its answer. Where the kernel has no BTF, the loader finds
/// the offsets of members this way.
#[repr(C)]
pub struct Survey {
    /// Whose tracepoint answers: a task's ids in our pid namespace. It is 0 once one has.
    pub ids: Word,
    /// What to copy; 0 for what the tracepoint's first argument points to.
    pub address: Word,
    pub size: Word,
    /// The task, its ids in the initial namespace, an address on its stack, and that argument.
    pub task: Word,
    pub kernel_ids: Word,
    pub stack: Word,
    pub argument: Word,
    pub is_copied: Word,
    pub bytes: [Word; SURVEY_WORDS],
}
