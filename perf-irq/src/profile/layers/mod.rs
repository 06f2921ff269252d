//! The parts of the network and block stacks, and a profile's shares of them.

mod marks;

use std::fmt;
use std::time::Duration;

pub(super) use marks::Marks;

use super::stacks::ABSENT;
use super::{Event, Key, Options, Profile, Weight};
use crate::Setting::Stacks;
use crate::sample::{self, Sampler};
use crate::{Builder, Error, Warning, message};

macro_rules! layers {
    ($($variant:ident $name:literal $doc:literal,)*) => {
        /// A part of the network or block stack. A sample belongs to the innermost function on its
        /// stack that marks one, so `memcpy` under conntrack is conntrack's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Layer {
            $(#[doc = $doc] $variant,)*
        }

        impl Layer {
            pub(super) const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// Its name in every output.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

layers! {
    Driver "driver" "A device's handler, poll or transmit function.",
    Xdp "xdp" "XDP programs and their redirects.",
    Gro "gro" "Merging received packets.",
    Netdev "netdev" "The code between drivers and protocols: the poll loop, the backlog and RPS.",
    Tc "tc" "Queueing disciplines, classifiers and actions.",
    Bridge "bridge" "The bridge, and Open vSwitch.",
    Netfilter "netfilter" "Firewall hooks and rules, and IPVS.",
    Conntrack "conntrack" "Connection tracking and NAT.",
    Ip "ip" "IPv4 and IPv6, with routing, ICMP and neighbours.",
    Tunnel "tunnel" "VXLAN, Geneve, GRE, IP in IP, WireGuard and IPsec.",
    Tcp "tcp" "TCP.",
    Udp "udp" "UDP.",
    Wakeup "wakeup" "Waking the task that waits.",
    Block "block" "The block layer's requests and bios.",
    Iosched "iosched" "I/O schedulers.",
    Scsi "scsi" "The SCSI midlayer.",
    Dm "dm" "The device mapper, and software RAID.",
    Filesystem "filesystem" "A file system's part in I/O.",
    Other "other" "Whatever is under no mark, and tracing.",
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One event's samples by [`Layer`].
///
/// ```no_run
/// use std::time::Duration;
///
/// let net_rx = perf_irq::Session::builder().softirq("NET_RX");
/// let layers = perf_irq::profile::Layers::sample(net_rx, Duration::from_secs(1))?;
/// for (layer, weight) in &layers.rows {
///     println!("{:5.1}% {layer}", 100.0 * weight.share_of(layers.total));
/// }
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Layers {
    /// The first event whose samples have layers.
    pub event: Event,
    /// What shares are taken of. It includes any samples whose layer is not known.
    pub total: Weight,
    /// The heaviest first. There is none if there were no samples.
    pub rows: Vec<(Layer, Weight)>,
    /// What the sampling lost, or could not see.
    pub warnings: Vec<Warning>,
}

impl Layers {
    /// Samples what `builder` selects for `duration`, with stacks and at the default rate.
    pub fn sample(builder: Builder, duration: Duration) -> Result<Self, Error> {
        let options = sample::Options::default().stacks().without_tasks();
        let mut sampler = Sampler::start(builder, &options)?;
        Profile::sample(&mut sampler, duration, &Options::default().keep([Key::Layer])).layers()
    }

    /// A layer's share, from 0 to 1. `None` if there were no samples.
    pub fn share(&self, layer: Layer) -> Option<f64> {
        let weight = self.rows.iter().find(|row| row.0 == layer).map(|row| row.1);
        (self.total.samples > 0).then(|| weight.unwrap_or_default().share_of(self.total))
    }
}

impl Profile {
    /// The shares by layer. It is an error if there are samples and none has a layer: that takes
    /// stacks, the kernel's symbols, and [`Key::Layer`] among the [kept](Options::keep) keys.
    pub fn layers(&self) -> Result<Layers, Error> {
        self.check_layers()?;
        let mut layers = Layers { warnings: self.warnings.clone(), ..Layers::default() };
        for histogram in self.histograms(&[Key::Layer]) {
            let rows = histogram.rows.iter().filter_map(|row| Some((row.origin.layer?, row.own)));
            layers.rows = rows.collect();
            if !layers.rows.is_empty() {
                (layers.event, layers.total) = (histogram.event, histogram.total);
                break;
            }
        }
        Ok(layers)
    }

    /// Whether layers would tell a reader something: it is of interrupt contexts, and some of its
    /// samples are in the network or block stack.
    pub fn is_layered(&self) -> bool {
        let mut layers = self.stacks.iter().map(|it| Layer::ALL.get(it.origin().layer as usize));
        self.contexts.iter().any(|id| id.context != crate::Context::Outside)
            && layers.any(|layer| !matches!(layer, None | Some(Layer::Other | Layer::Wakeup)))
    }

    pub(super) fn check_layers(&self) -> Result<(), Error> {
        if self.is_empty() || self.stacks.iter().any(|stack| stack.origin().layer != ABSENT) {
            return Ok(());
        }
        let samples = self.file.as_deref().unwrap_or("the profile");
        Err(if !self.has_stacks {
            Error::usage(message!(
                "layers are read from stacks, and {samples} has none; record with {Stacks}"
            ))
        } else if !self.keys.contains(&Key::Layer) {
            Error::usage("layers need the key Layer; keep it when the profile is made")
        } else {
            Error::usage(format!("layers need the kernel's symbols, and {samples} has none"))
        })
    }
}
