use crate::{Error, Setting, message};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rate {
    Frequency(u64),
    Period(u64),
    /// As fast as the kernel allows.
    Highest,
}

/// How to sample. Mistakes are reported when sampling starts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) rate: Option<Rate>,
    pub(super) jitter: bool,
    pub(super) stacks: bool,
    pub(super) packets: bool,
    pub(super) addresses: bool,
    pub(super) cgroups: bool,
    pub(super) without_tasks: bool,
    pub(super) pages: Option<usize>,
    pub(super) max_size: Option<u64>,
    overwrite: bool,
}

impl Options {
    /// Takes this many samples a second on each CPU, before those outside the contexts are
    /// dropped. The default is 3989, and every firing for a tracepoint.
    pub fn frequency(self, hertz: u64) -> Self {
        Self { rate: Some(Rate::Frequency(hertz)), ..self }
    }

    /// Samples as often as the kernel allows.
    pub fn highest_frequency(self) -> Self {
        Self { rate: Some(Rate::Highest), ..self }
    }

    /// Takes a sample every so many events, or nanoseconds of a clock.
    pub fn period(self, events: u64) -> Self {
        Self { rate: Some(Rate::Period(events)), ..self }
    }

    /// Varies the period by up to a quarter, so that sampling can't keep step with periodic work.
    pub fn jitter(self) -> Self {
        Self { jitter: true, ..self }
    }

    /// Records call stacks. Samples that hit perf-irq's own probes are then left out.
    pub fn stacks(self) -> Self {
        Self { stacks: true, ..self }
    }

    /// A [`Recorder`](super::Recorder) also counts the packets that the contexts receive, as
    /// [`Split::Device`](crate::Split::Device) does, so that a comparison has figures for each.
    pub fn packets(self) -> Self {
        Self { packets: true, ..self }
    }

    /// Records the data address of each sample.
    pub fn data_addresses(self) -> Self {
        Self { addresses: true, ..self }
    }

    /// Records the cgroup of the task that each sample interrupts, for
    /// [`Key::Cgroup`](crate::profile::Key::Cgroup).
    pub fn all_cgroups(self) -> Self {
        Self { cgroups: true, ..self }
    }

    /// Saves the work of following tasks. Threads and user-space functions then have no names.
    pub fn without_tasks(self) -> Self {
        Self { without_tasks: true, ..self }
    }

    /// The size of each CPU's ring buffer, a power of two.
    pub fn buffer_pages(self, pages: usize) -> Self {
        Self { pages: Some(pages), ..self }
    }

    /// A [`Recorder`](super::Recorder) stops when its file has this many bytes, 96 KiB at least.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// A [`Recorder`](super::Recorder) keeps the latest [`max_size`](Self::max_size) bytes in
    /// memory, 16 MiB by default, and writes them only when it dumps or finishes.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// How many bytes of records are kept in memory.
    pub(super) fn window(&self) -> Option<u64> {
        self.overwrite.then(|| self.max_size.unwrap_or(16 << 20))
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.packets && self.overwrite {
            let (packets, overwrite) = (Setting::Packets, Setting::Overwrite);
            return Err(Error::usage(message!(
                "{packets} counts over the whole run, of which {overwrite} keeps only the end; leave one out"
            )));
        }
        let bad_pages = |pages: usize| !pages.is_power_of_two() || pages > 1 << 20;
        let (setting, rule) = match (self.rate, self.pages, self.max_size) {
            (Some(Rate::Frequency(0)), ..) => (Setting::Frequency, "above 0"),
            (Some(Rate::Period(period)), ..) if period as i64 <= 0 => {
                (Setting::Period, "above 0 and below 2^63")
            }
            (_, Some(pages), _) if bad_pages(pages) => {
                (Setting::BufferPages, "a power of two, up to 2^20")
            }
            (.., Some(..0x18000)) => (Setting::MaxSize, "96 KiB or more"),
            _ => return Ok(()),
        };
        Err(Error::usage(message!("{setting} must be {rule}")))
    }
}
