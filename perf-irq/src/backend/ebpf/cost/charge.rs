//! The probe's cost in a row's totals.
//!
//! The cost is computed each time a row's growth is read, from that CPU's current calibration. So
//! one row can add up different kinds of core, and a new calibration changes nothing that has
//! already been reported.

use perf_ebpf::layout::{MECHANISMS, Mechanism};

use crate::Context;

/// Which programs measure a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Probes {
    Of(Context),
    /// Those of a part, or of a function that stands for a context.
    By(Mechanism),
}

/// The probes that ran in one call.
#[derive(Clone, Copy)]
pub(crate) struct CallProbes {
    pub own: Probes,
    pub pairs: u64,
    pub nested_pairs: u64,
    /// A record does not count parts by mechanism, so all are taken to be like the longest.
    pub of_parts: Probes,
    pub parts: u64,
}

/// What one entry and exit pair costs, in time or in one event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PairCost {
    /// The part that is measured as the call's own.
    pub inside: u64,
    /// The part that is measured as the interrupted context's.
    pub around: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub handler: PairCost,
    pub softirq: PairCost,
    /// By mechanism. It is 0 for those that the run does not use.
    pub parts: [PairCost; MECHANISMS],
    /// How far a handler's `inside` can be from that of a real call on a warm CPU.
    pub noise: u64,
}

impl Cost {
    pub fn of(&self, probes: Probes) -> PairCost {
        let context = match probes {
            Probes::Of(context) => context,
            Probes::By(mechanism) => return self.parts[mechanism as usize],
        };
        match context {
            // The kernel has timed it before our program runs.
            Context::Nmi => PairCost { inside: 0, ..self.softirq },
            Context::Softirq => self.softirq,
            // A vector has no name to check, so around it the probe does as little as for a softirq.
            Context::Vector => {
                PairCost { around: self.softirq.around.min(self.handler.around), ..self.handler }
            }
            _ => self.handler,
        }
    }
}

/// The probe's cost in one total, of time or of one event, summed over the pairs that ran.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Charge {
    pub pairs: u64,
    /// The sums of [`PairCost::inside`] and [`PairCost::around`] over the context's own pairs.
    pub inside: u64,
    pub around: u64,
    /// The part of `inside` that is due to the cold, and the pairs that it fell on.
    pub cold: u64,
    pub cold_pairs: u64,
    /// What the probes of nested contexts added to this context.
    pub nested: u64,
    /// What the probes of its parts added to its whole calls. Their rows add their own share.
    pub parts: u64,
    /// How far `inside` can be from the truth.
    pub noise: u64,
    /// The longest call, less its own pair's cost. Only the time has it.
    pub max: u64,
}

impl Charge {
    pub fn new(cost: Option<Cost>, probes: Probes, pairs: u64, nested_pairs: u64) -> Self {
        let Some(cost) = cost else { return Self::default() };
        let pair = cost.of(probes);
        Self {
            pairs,
            inside: pair.inside.saturating_mul(pairs),
            around: pair.around.saturating_mul(pairs),
            nested: cost.handler.around.saturating_mul(nested_pairs),
            noise: cost.noise.saturating_mul(pairs),
            ..Self::default()
        }
    }

    /// The probe's cost in one whole call, which holds all of the probes of its parts.
    pub fn of_call(cost: Option<Cost>, call: CallProbes) -> Self {
        let own = Self::new(cost, call.own, call.pairs, call.nested_pairs);
        let parts = Self::new(cost, call.of_parts, call.parts, 0);
        Self { nested: own.nested.saturating_add(parts.inside).saturating_add(parts.around), ..own }
    }

    /// Adds what the probes of parts, counted by their mechanisms, left in this row.
    pub fn with_children(self, cost: Option<Cost>, children: [u64; MECHANISMS]) -> Self {
        let pairs = cost.unwrap_or_default().parts.into_iter().zip(children);
        let around = pairs.map(|(pair, count)| pair.around.saturating_mul(count));
        let parts = around.fold(0, u64::saturating_add);
        Self { nested: self.nested.saturating_add(parts), parts, ..self }
    }

    pub fn add(&mut self, more: &Self) {
        *self = Self {
            pairs: self.pairs + more.pairs,
            inside: self.inside.saturating_add(more.inside),
            around: self.around.saturating_add(more.around),
            cold: self.cold.saturating_add(more.cold),
            cold_pairs: self.cold_pairs + more.cold_pairs,
            nested: self.nested.saturating_add(more.nested),
            parts: self.parts.saturating_add(more.parts),
            noise: self.noise.saturating_add(more.noise),
            max: self.max.max(more.max),
        };
    }

    pub fn inside_each(&self) -> u64 {
        self.inside / self.pairs.max(1)
    }

    /// The cost in the median call. The mean would take off warm calls what a few cold ones paid.
    pub fn inside_usually(&self) -> u64 {
        let warm = self.inside.saturating_sub(self.cold) / self.pairs.max(1);
        if 2 * self.cold_pairs > self.pairs { warm + self.cold / self.cold_pairs } else { warm }
    }

    pub fn noise_each(&self) -> u64 {
        self.noise.div_ceil(self.pairs.max(1))
    }

    /// Whether `raw` is too small to tell from the error of the probe's cost.
    pub fn hides(&self, raw: u64) -> bool {
        let own = self.inside.saturating_add(self.noise);
        own != 0 && raw <= own.saturating_add(self.nested)
    }
}
