//! What a handler's name tells of its device and its queue.

/// What drivers put before a queue's number, in lower case.
const QUEUE_WORDS: [&str; 22] = [
    "ntfy-block",
    "ntfy-blk",
    "txrx",
    "rxtx",
    "tx-rx",
    "rx",
    "tx",
    "rxq",
    "txq",
    "comp",
    "queue",
    "qpair",
    "msix",
    "input",
    "output",
    "req",
    "ring",
    "fp",
    "eq",
    "cq",
    "vec",
    "q",
];
const SEPARATORS: [char; 6] = ['-', '.', '_', ':', ' ', '('];
/// Drivers that put their own name before the interface's.
const DRIVER_PREFIXES: [&str; 6] = ["i40e-", "i40evf-", "iavf-", "ice-", "idpf-", "hns3-"];

/// A handler's name, split around the number of its queue.
pub(crate) struct QueueName<'a> {
    before: &'a str,
    after: &'a str,
}

impl<'a> QueueName<'a> {
    /// Splits a name; `None` where its number is the device's own, as in `eth1`.
    pub fn of(handler: &'a str) -> Option<Self> {
        let name = handler.split('@').next()?;
        let ends = ["-rx", "-tx", ")"];
        let name = ends.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
        let before = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let queue = Self { before, after: &handler[name.len()..] };
        let is_address = !before.contains(char::is_alphabetic)
            || pci_address(name).is_some_and(|address| name.ends_with(address));
        let is_marked = before.ends_with(SEPARATORS) || queue.without_word().is_some();
        (before.len() < name.len() && is_marked && !is_address).then_some(queue)
    }

    /// The name with `*` for the number.
    pub fn pattern(&self) -> String {
        format!("{}*{}", self.before, self.after)
    }

    /// Whether a word says that it is a queue. `eth0-3` is one, but `i2c_designware.3` is not.
    pub fn is_certain(&self) -> bool {
        self.without_word().is_some()
    }

    fn without_word(&self) -> Option<&'a str> {
        let stem = self.before.trim_end_matches(SEPARATORS);
        let lower = stem.to_ascii_lowercase();
        let starts_a_word = |rest: &&str| !rest.ends_with(char::is_alphabetic);
        let rest =
            QUEUE_WORDS.iter().find_map(|word| lower.strip_suffix(word).filter(starts_a_word))?;
        Some(stem[..rest.len()].trim_end_matches(SEPARATORS))
    }
}

/// The name that a device's queues share, guessed from one queue's handler.
///
/// It has `*` for the queue's number: `nvme0q*`, `eth0-TxRx-*`, `mlx5_comp*@pci:…`. It is
/// `None` where the number is the device's own, as in `eth1`.
pub fn device_name(handler: &str) -> Option<String> {
    QueueName::of(handler).map(|queue| queue.pattern())
}

/// The device that a handler is named after: `eth0` for `i40e-eth0-TxRx-3`, `nvme0` for `nvme0q1`.
/// Where the name shows none, it is the name itself.
pub(crate) fn owner(handler: &str) -> &str {
    if let Some((virtio, _)) = handler.split_once('-').filter(|_| handler.starts_with("virtio")) {
        return virtio;
    }
    let Some(queue) = QueueName::of(handler) else { return handler };
    let name = queue.without_word().unwrap_or(queue.before.trim_end_matches(SEPARATORS));
    let name = DRIVER_PREFIXES.iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    if name.is_empty() { handler } else { name }
}

/// Whether a handler serves its device's link, errors or commands, and no traffic.
pub(super) fn is_for_control(handler: &str) -> bool {
    const WORDS: [&str; 9] =
        ["config", "control", "ctrl", "async", "misc", "mgmnt", "mgmt", "event", "mbx"];
    WORDS.iter().any(|word| handler.contains(word))
        || (handler.starts_with("nvme") && handler.ends_with("q0"))
}

/// The first address such as `0000:3b:00.1` in `text`.
pub(super) fn pci_address(text: &str) -> Option<&str> {
    const SHAPE: &[u8] = b"hhhh:hh:hh.h";
    let fits = |(byte, shape): (&u8, &u8)| {
        if *shape == b'h' { byte.is_ascii_hexdigit() } else { byte == shape }
    };
    let at = text.as_bytes().windows(SHAPE.len()).position(|it| it.iter().zip(SHAPE).all(fits))?;
    // The domains behind Intel's VMD have five digits.
    let start = text[..at].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    Some(&text[start..at + SHAPE.len()])
}
