//! The streaming reader.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use super::deferred::Deferred;
use super::format::{MAGIC, MAX_SECTION, OWN_MAGIC, PIPE_HEADER_LEN, feature};
use super::order::Sorter;
use super::stream::Stream;
use super::unread::Unread;
use super::{Error, Event, Header};
use crate::Attr;
use crate::sampling::abi::kind;
use crate::sampling::{Cursor, EventUpdate, Malformed, RawRecord, Record, SampleId};
use crate::{Warning, WarningKind};

/// Reads perf.data in time order, in memory that does not grow with the file.
///
/// Damage past the header is no error: reading skips it or stops there, and
/// [`warnings`](Self::warnings) says so.
pub struct Reader {
    header: Header,
    stream: Stream,
    sorter: Sorter,
    /// The stream's current record has been read but not yet dealt with.
    held: bool,
    ended: bool,
    /// Events or their descriptions have arrived since the two were last matched.
    undescribed: bool,
    /// The latest record of the kernel's, in the order of the file, was a `LOST`.
    after_loss: bool,
    note: Vec<u8>,
    skipped: u64,
    deferred: Deferred,
    unread: Unread,
}

/// One record, with what is needed to make sense of it.
#[derive(Debug)]
pub struct Item<'a> {
    pub record: Record<'a>,
    pub raw: RawRecord<'a>,
    /// An index into `header.events`. Every sample has one.
    pub event: Option<usize>,
    /// A sample's own fields, or the trailer of another record.
    pub id: SampleId,
    pub header: &'a Header,
    /// Records were lost just before this one. The kernel stamps its `LOST` later than the record
    /// that it precedes, so after sorting by time the `LOST` itself comes too late.
    pub follows_loss: bool,
}

enum Place {
    Stream,
    Sorter,
    Deferred,
    Note(u32),
}

impl Reader {
    /// Opens a file, a directory from `perf record --kcore`, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::from_file(io::stdin().as_fd().try_clone_to_owned()?.into());
        }
        let path = Some(path.join("data")).filter(|it| it.is_file()).unwrap_or(path.into());
        let mut reader = Self::from_file(File::open(&path)?)?;
        let kallsyms = path.with_file_name("kcore_dir").join("kallsyms");
        reader.header.kallsyms = Some(kallsyms).filter(|it| path.ends_with("data") && it.is_file());
        Ok(reader)
    }

    /// Reads an open file or pipe.
    pub fn from_file(mut file: File) -> Result<Self, Error> {
        if !file.metadata()?.is_file() {
            return Self::from_pipe(file);
        }
        if starts_as_pipe(&mut file)? {
            return Self::new(Header::default(), Stream::new(Box::new(file), None));
        }
        let (header, records) = Header::read(&file)?;
        file.seek(SeekFrom::Start(records.start))?;
        let len = records.end - records.start;
        Self::new(header, Stream::new(Box::new(file.take(len)), Some(len)))
    }

    /// Reads what `perf record -o -` writes.
    pub fn from_pipe(mut input: impl Read + Send + 'static) -> Result<Self, Error> {
        if !starts_as_pipe(&mut input)? {
            return Err(Error::format(
                "it was written as a file and can't be read through a pipe; \
                 give its path, or record with `perf record -o -`",
            ));
        }
        Self::new(Header::default(), Stream::new(Box::new(input), None))
    }

    fn new(header: Header, stream: Stream) -> Result<Self, Error> {
        let mut reader = Self {
            header,
            stream,
            sorter: Sorter::default(),
            held: false,
            ended: false,
            undescribed: false,
            after_loss: false,
            note: Vec::new(),
            skipped: 0,
            deferred: Deferred::default(),
            unread: Unread::default(),
        };
        while !reader.held && reader.stream.advance()? {
            reader.held = !reader.absorb_header_record()?;
        }
        reader.describe_events()?;
        Ok(reader)
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How many bytes of records have been read, and of how many, if that is known.
    pub fn progress(&self) -> (u64, Option<u64>) {
        self.stream.progress()
    }

    /// What was wrong with the file so far. Ask after the last record, and show the user.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.header.warnings.clone();
        warnings.extend(self.stream.damage.clone());
        if self.skipped > 0 {
            warnings.push(format!("{} damaged records were skipped", self.skipped));
        }
        warnings.extend(self.unread.warnings());
        warnings.into_iter().map(|message| Warning::new(WarningKind::BadInput, message)).collect()
    }

    /// The next record. Those with a timestamp come in time order, the others as they are met.
    /// A damaged one comes as [`Record::Other`], and a sample whose stack was deferred once that is whole.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Item<'_>>, Error> {
        let Some(place) = self.advance()? else { return Ok(None) };
        let bytes = match place {
            Place::Sorter => self.sorter.current(),
            Place::Deferred => &self.deferred.current,
            Place::Stream | Place::Note(_) => self.stream.current(),
        };
        let Ok(raw) = RawRecord::first_in(bytes) else { return Ok(None) };
        let header = &self.header;
        let event = header.event_of(raw);
        let layout = header.layout_of(event);
        let record = match place {
            Place::Note(tag) => Ok(Record::Note { tag, bytes: &self.note }),
            _ if event.is_none() && raw.kind() == kind::SAMPLE => Err(Malformed),
            _ => raw.decode(layout),
        };
        let record = record.unwrap_or_else(|Malformed| {
            self.skipped += 1;
            Record::Other
        });
        self.unread.add(raw, &record);
        let id = match &record {
            Record::Sample(sample) => sample.sample_id(),
            _ => raw.trailer(layout),
        };
        let follows_loss = matches!(place, Place::Sorter) && self.sorter.current_follows_loss();
        Ok(Some(Item { record, raw, event, id, header, follows_loss }))
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<Place>, Error> {
        loop {
            if self.deferred.pop() {
                return Ok(Some(Place::Deferred));
            }
            if self.sorter.pop() {
                if self.header.defers_stacks
                    && let Ok(raw) = RawRecord::first_in(self.sorter.current())
                    && self.deferred.take(raw, self.header.layout_of(self.header.event_of(raw)))
                {
                    continue;
                }
                return Ok(Some(Place::Sorter));
            }
            if self.ended {
                if self.deferred.give_up() {
                    continue;
                }
                return Ok(None);
            }
            if !(std::mem::take(&mut self.held) || self.stream.advance()?) {
                self.ended = true;
                self.sorter.release_up_to(u64::MAX);
                continue;
            }
            let Ok(raw) = RawRecord::first_in(self.stream.current()) else { continue };
            match raw.kind() {
                kind::FINISHED_ROUND => self.sorter.end_round(),
                kind::FIRST_USER.. => {
                    if let Some(place) = self.handle_user_record()? {
                        return Ok(Some(place));
                    }
                }
                _ => {
                    let time = raw.time(self.header.layout_of(self.header.event_of(raw)));
                    let time = time.filter(|time| (1..u64::MAX).contains(time));
                    let follows_loss =
                        std::mem::replace(&mut self.after_loss, raw.kind() == kind::LOST);
                    if let Some(time) = time {
                        self.sorter.push(time, raw.bytes(), follows_loss);
                    }
                    if self.undescribed || !self.stream.tracing_data.is_empty() {
                        self.describe_events()?;
                    }
                    if time.is_none() {
                        return Ok(Some(Place::Stream));
                    }
                }
            }
        }
    }

    fn describe_events(&mut self) -> Result<(), Error> {
        let tracing_data = std::mem::take(&mut self.stream.tracing_data);
        if !tracing_data.is_empty() {
            self.header.add_feature(feature::TRACING_DATA, &tracing_data)?;
        }
        if std::mem::take(&mut self.undescribed) || !tracing_data.is_empty() {
            self.header.describe_events();
        }
        Ok(())
    }

    fn handle_user_record(&mut self) -> Result<Option<Place>, Error> {
        if self.absorb_header_record()? {
            return Ok(None);
        }
        self.describe_events()?;
        let Ok(raw) = RawRecord::first_in(self.stream.current()) else { return Ok(None) };
        match raw.kind() {
            kind::HEADER_EVENT_TYPE => {
                let tag = add_to_note(&mut self.note, raw.body());
                self.skipped += u64::from(tag.is_err());
                return Ok(tag.ok().flatten().map(Place::Note));
            }
            kind::EVENT_UPDATE => self.header.update_event(raw),
            kind::STAT_CONFIG => self.header.is_stat = true,
            _ => {}
        }
        Ok(Some(Place::Stream))
    }

    /// Takes in a record that stands for part of the header, as pipes have them.
    fn absorb_header_record(&mut self) -> Result<bool, Error> {
        let Ok(raw) = RawRecord::first_in(self.stream.current()) else { return Ok(false) };
        let mut body = Cursor(raw.body());
        let parsed = match raw.kind() {
            kind::HEADER_ATTR => self.header.add_attr_record(raw.body()),
            kind::HEADER_BUILD_ID => self.header.add_build_id(raw.misc(), raw.body()),
            kind::HEADER_EVENT_TYPE if body.u64() != Ok(OWN_MAGIC) => {
                self.header.add_legacy_name(raw.body());
                Ok(())
            }
            kind::HEADER_FEATURE => match body.u64().map(u8::try_from) {
                Ok(Ok(feature)) => Ok(self.header.add_feature(feature, body.0)?),
                _ => Err(Malformed),
            },
            _ => return Ok(false),
        };
        self.skipped += u64::from(parsed.is_err());
        self.undescribed = true;
        Ok(true)
    }
}

fn starts_as_pipe(input: &mut impl Read) -> Result<bool, Error> {
    let mut start = Vec::new();
    input.take(PIPE_HEADER_LEN).read_to_end(&mut start)?;
    let mut c = Cursor(&start);
    match (c.u64(), c.u64()) {
        (Ok(MAGIC), Ok(len)) => Ok(len == PIPE_HEADER_LEN),
        (Ok(magic), _) if magic.swap_bytes() == MAGIC => Err(Error::format(
            "it comes from a machine of the other byte order; read it there, or with perf",
        )),
        _ if start.is_empty() => Err(Error::format("it is empty")),
        _ => Err(Error::format(
            "it is not a perf.data file; `perf-irq stat record` stores counts as one, and `perf-irq record` samples",
        )),
    }
}

/// Appends one piece of a note, and returns the note's tag if that was the last.
fn add_to_note(note: &mut Vec<u8>, body: &[u8]) -> Result<Option<u32>, Malformed> {
    let mut c = Cursor(body);
    let (_magic, tag, total, offset, len) = (c.u64()?, c.u32()?, c.u32()?, c.u32()?, c.u32()?);
    if offset == 0 {
        note.clear();
    }
    if offset as usize != note.len() || u64::from(offset) > MAX_SECTION {
        return Err(Malformed);
    }
    note.extend_from_slice(c.take(len.into())?);
    Ok((note.len() == total as usize).then_some(tag))
}

impl Header {
    /// As in perf, a record with no id or an id of 0 belongs to the first event.
    #[inline]
    fn event_of(&self, raw: RawRecord<'_>) -> Option<usize> {
        let first = self.events.first()?;
        if self.events.len() == 1 && raw.kind() < kind::FIRST_USER {
            return Some(0);
        }
        match raw.event_id(&first.layout) {
            None | Some(0) if raw.kind() < kind::FIRST_USER => Some(0),
            id => self.event_index(id?),
        }
    }

    #[inline]
    fn layout_of(&self, event: Option<usize>) -> &Attr {
        static NONE: std::sync::LazyLock<Attr> = std::sync::LazyLock::new(Attr::default);
        self.events.get(event.unwrap_or(0)).map_or_else(|| &*NONE, |event| &event.layout)
    }

    fn add_attr_record(&mut self, body: &[u8]) -> Result<(), Malformed> {
        let attr_len = Cursor(body.get(4..).ok_or(Malformed)?).u32()?.max(64);
        let mut c = Cursor(body);
        let attr = c.take(attr_len.into())?;
        let ids = c.words(c.0.len() as u64 / 8)?.iter().collect();
        self.add_event(Event::new("", attr, ids));
        Ok(())
    }

    fn update_event(&mut self, raw: RawRecord<'_>) {
        let Ok(Record::EventUpdate { id, update }) = raw.decode(&Attr::default()) else { return };
        let Some(event) = self.event_index(id).map(|index| &mut self.events[index]) else { return };
        match update {
            EventUpdate::Unit(unit) => event.unit = Some(unit).filter(|unit| !unit.is_empty()),
            EventUpdate::Scale(scale) => event.scale = Some(scale),
            EventUpdate::Name(name) => event.name = name,
            EventUpdate::Cpus(cpus) => event.cpus = Some(cpus),
            EventUpdate::Other => {}
        }
    }
}
