//! Reading feature sections.

use std::time::{Duration, UNIX_EPOCH};

use super::format::{FORMAT_VERSION, IN_A_DIRECTORY, OwnFeature, feature};
use super::{BuildId, Error, Header, Topology, tracing_data};
use crate::sampling::abi::misc;
use crate::sampling::{CpuMode, Cursor, Malformed};

fn string(c: &mut Cursor<'_>) -> Result<String, Malformed> {
    let len = c.u32()?;
    c.padded_text(len.into())
}

fn strings(c: &mut Cursor<'_>) -> Result<Vec<String>, Malformed> {
    (0..c.u32()?).map(|_| string(c)).collect()
}

impl Header {
    /// Takes in one section. A damaged one is a warning; one that rules the file out is an error.
    pub(super) fn add_feature(&mut self, id: u8, body: &[u8]) -> Result<(), Error> {
        let parsed = match id {
            feature::OWN => self.add_own_feature(body)?,
            feature::DIR_FORMAT => return Err(Error::format(IN_A_DIRECTORY)),
            _ => self.parse_feature(id, &mut Cursor(body)),
        };
        let warning = format!("section {id} of the file's description is damaged");
        if parsed.is_err() && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
        Ok(())
    }

    fn add_own_feature(&mut self, body: &[u8]) -> Result<Result<(), Malformed>, Error> {
        // The version is read alone first, since a later one may change everything else.
        let Ok(json) = serde_json::from_slice::<serde_json::Value>(body) else {
            return Ok(Err(Malformed));
        };
        if let Some(version) = json["version"].as_u64().filter(|&v| v > FORMAT_VERSION.into()) {
            return Err(Error::format(format!(
                "it has format version {version}, from {}, and this release reads up to version \
                 {FORMAT_VERSION}; upgrade perf-irq",
                json["writer"].as_str().unwrap_or("a newer perf-irq").escape_debug()
            )));
        }
        let Ok(own) = serde_json::from_value::<OwnFeature>(json) else { return Ok(Err(Malformed)) };
        if !own.finished {
            self.warnings.push("the recording was not finished; reading what is there".into());
        }
        self.extra = own.extra;
        self.described.own = own.events;
        Ok(Ok(()))
    }

    fn parse_feature(&mut self, id: u8, c: &mut Cursor<'_>) -> Result<(), Malformed> {
        match id {
            feature::TRACING_DATA => tracing_data::read(c, self)?,
            feature::BUILD_ID => {
                while !c.0.is_empty() {
                    let (_kind, flags, len) = (c.u32()?, c.u16()?, c.u16()?);
                    self.add_build_id(flags, c.take(len.checked_sub(8).ok_or(Malformed)?.into())?)?;
                }
            }
            feature::HOSTNAME => self.hostname = Some(string(c)?),
            feature::OS_RELEASE => self.os_release = Some(string(c)?),
            feature::VERSION => self.version = Some(string(c)?),
            feature::ARCH => self.arch = Some(string(c)?),
            feature::CPU_COUNT => self.cpu_count = Some((c.u32()?, c.u32()?)),
            feature::CMDLINE => self.cmdline = strings(c)?,
            feature::EVENT_DESC => {
                let (count, attr_len) = (c.u32()?, c.u32()?);
                self.described.names.clear();
                for _ in 0..count {
                    c.take(attr_len.into())?;
                    let (ids, name) = (c.u32()?, string(c)?);
                    self.described.names.push((c.words(ids.into())?.get(0), name));
                }
            }
            feature::CPU_TOPOLOGY => {
                let _siblings = (strings(c)?, strings(c)?);
                // Files before 4.4 end here.
                let cpus = self.cpu_count.filter(|_| !c.0.is_empty()).map_or(0, |(all, _)| all);
                self.topology = (0..cpus)
                    .map(|_| Ok(Topology { core: c.u32()?, socket: c.u32()? }))
                    .collect::<Result<_, _>>()?;
            }
            feature::GROUP_DESC => {
                self.described.groups = (0..c.u32()?)
                    .map(|_| string(c).and_then(|_name| Ok((c.u32()?, c.u32()?))))
                    .collect::<Result<_, _>>()?;
            }
            feature::CLOCK_DATA => {
                let (_version, _clock) = (c.u32()?, c.u32()?);
                self.started_at = Some(UNIX_EPOCH + Duration::from_nanos(c.u64()?));
            }
            feature::USER_SYMBOLS => self.user_symbols = c.0.to_vec(),
            feature::STAT => self.is_stat = true,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn add_build_id(&mut self, flags: u16, body: &[u8]) -> Result<(), Malformed> {
        let mut c = Cursor(body);
        let (_pid, id) = (c.u32()?, c.take(24)?);
        let len = if flags & misc::BUILD_ID_SIZE != 0 { id[20].min(20) } else { 20 };
        let mode = CpuMode::from_misc(flags);
        if !matches!(mode, CpuMode::GuestKernel | CpuMode::GuestUser) {
            let id = BuildId { bytes: id[..len.into()].to_vec(), kernel: mode == CpuMode::Kernel };
            self.build_ids.insert(String::from_utf8_lossy(c.c_string()).into_owned(), id);
        }
        Ok(())
    }
}
