use std::path::Path;

use super::{event_text, literals};
use crate::{EventParser, Message, message};

/// What formulas may ask about the machine that they count on: an [`EventParser`] for a live run,
/// or a [`StoredRun`].
pub trait Environment {
    /// Whether `event` is a valid event string here, and if not, why.
    fn check_event(&self, event: &str) -> Result<(), Message>;

    /// The vendor's metric of this name.
    fn vendor_metric(&self, _name: &str) -> Option<VendorMetric> {
        None
    }

    /// The value of `#name`, with `name` in lower case. By default it is this machine's.
    fn literal(&self, name: &str) -> Option<f64> {
        literals::read(Path::new("/"), name)
    }

    /// How many counters are added up to give `event`, as with an uncore PMU's instances.
    fn source_count(&self, _event: &str) -> Option<usize> {
        None
    }

    /// Whether the processor is the one that `strcmp_cpuid_str(cpuid)` names.
    fn is_cpuid(&self, _cpuid: &str) -> Option<bool> {
        None
    }
}

impl Environment for EventParser {
    fn check_event(&self, event: &str) -> Result<(), Message> {
        // The formula's own error shows the place, so only the cause is kept.
        let cause = |error: crate::Error| Message::new(error).first_line();
        let list = self.parse(event).map_err(cause)?;
        if list.len() == 1 || list.events().any(|it| it.name() == event_text::name(event)) {
            return Ok(());
        }
        Err(message!("it stands for {} events; name one of them", list.len()))
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        let metric = self.metrics().ok()?.iter().find(|it| it.name().eq_ignore_ascii_case(name))?;
        Some(VendorMetric::new(metric.expression(), metric.scale_unit()))
    }

    fn literal(&self, name: &str) -> Option<f64> {
        literals::read(&self.root().path(""), name)
    }

    fn source_count(&self, event: &str) -> Option<usize> {
        let list = self.parse(event).ok()?;
        Some(list.events().last()?.instances().len())
    }

    fn is_cpuid(&self, cpuid: &str) -> Option<bool> {
        EventParser::is_cpuid(self, cpuid)
    }
}

/// A metric from a vendor's table.
#[derive(Clone, Debug)]
pub struct VendorMetric {
    pub(super) expression: String,
    pub(super) scale: f64,
    pub(super) unit: Option<String>,
}

impl VendorMetric {
    /// Takes the table's `MetricExpr`, and its `ScaleUnit`, such as `100%` or `1e-6MB/s`.
    pub fn new(expression: &str, scale_unit: Option<&str>) -> Self {
        let text = scale_unit.unwrap_or_default().trim();
        let numeric = text.find(|c| !"0123456789.eE+-".contains(c)).unwrap_or(text.len());
        let (scale, unit) = (1..=numeric.min(32))
            .rev()
            .find_map(|end| Some((text[..end].parse().ok()?, text[end..].trim())))
            .unwrap_or((1.0, text));
        let unit = (!unit.is_empty()).then(|| unit.to_owned());
        Self { expression: expression.to_owned(), scale, unit }
    }

    /// The arguments that [`new`](Self::new) would make it from.
    pub(super) fn parts(&self) -> (&str, String) {
        let unit = self.unit.as_deref().unwrap_or_default();
        (&self.expression, format!("{:e} {unit}", self.scale))
    }
}

/// The environment of a run that is over: only the events that it counted exist, and only the
/// facts that it kept about its machine are known.
#[derive(Clone, Debug, Default)]
pub struct StoredRun {
    events: Vec<String>,
    literals: Vec<(String, f64)>,
    metrics: Vec<(String, VendorMetric)>,
}

impl StoredRun {
    /// A run that counted the events of these names.
    pub fn new(events: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { events: events.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Gives `#name` its value. The others are undefined.
    pub fn with_literal(mut self, name: &str, value: f64) -> Self {
        self.literals.push((name.to_ascii_lowercase(), value));
        self
    }

    /// Makes a vendor's metric known.
    pub fn with_vendor_metric(mut self, name: &str, metric: VendorMetric) -> Self {
        self.metrics.push((name.to_owned(), metric));
        self
    }
}

impl Environment for StoredRun {
    fn check_event(&self, event: &str) -> Result<(), Message> {
        let name = event_text::name(event);
        let user_only = event_text::user_only(name);
        let matches = |it: &String| event_text::same(it, name) || event_text::same(it, &user_only);
        if self.events.iter().any(matches) {
            return Ok(());
        }
        Err(not_counted(&self.events).into())
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        let found = self.metrics.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, metric)| metric.clone())
    }

    fn literal(&self, name: &str) -> Option<f64> {
        self.literals.iter().find(|(known, _)| known == name).map(|&(_, value)| value)
    }
}

pub(super) fn not_counted(counted: &[impl AsRef<str>]) -> String {
    let names: Vec<&str> = counted.iter().map(AsRef::as_ref).collect();
    if names.is_empty() {
        return "the run counted no events".to_owned();
    }
    format!("the run counted only {}", names.join(", "))
}
