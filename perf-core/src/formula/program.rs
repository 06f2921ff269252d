//! Compiled formulas, and their arithmetic. `None` is an undefined value throughout.

/// What a row holds besides its counts. A variable that is not set is undefined.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variables {
    calls: Option<f64>,
    time_ns: Option<f64>,
    elapsed_ns: Option<u64>,
    packets: Option<f64>,
    requests: Option<f64>,
}

impl Variables {
    /// No variable is set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `calls`.
    pub fn calls(self, calls: impl Into<Option<u64>>) -> Self {
        Self { calls: calls.into().map(|calls| calls as f64), ..self }
    }

    /// Sets `time_ns`, the time spent in what the row measures.
    pub fn time_ns(self, time_ns: impl Into<Option<u64>>) -> Self {
        Self { time_ns: time_ns.into().map(|ns| ns as f64), ..self }
    }

    /// Sets `calls` and `time_ns` to the means of repeated runs.
    pub fn means(self, calls: Option<f64>, time_ns: Option<f64>) -> Self {
        Self { calls, time_ns, ..self }
    }

    /// Sets `packets` and `requests`, which a device got done in what the row measures.
    pub fn work(self, packets: Option<f64>, requests: Option<f64>) -> Self {
        Self { packets, requests, ..self }
    }

    /// Sets the wall time that the row covers, which formulas read in seconds as `duration_time`.
    pub fn elapsed_ns(self, elapsed_ns: impl Into<Option<u64>>) -> Self {
        Self { elapsed_ns: elapsed_ns.into(), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Equal,
    Unequal,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    RatioOrZero,
}

impl Operator {
    pub fn apply(self, left: Option<f64>, right: Option<f64>) -> Option<f64> {
        let (left, right) = (left?, right?);
        let value = match self {
            Self::Or => f64::from(left != 0.0 || right != 0.0),
            Self::Xor => f64::from((left != 0.0) != (right != 0.0)),
            Self::And => f64::from(left != 0.0 && right != 0.0),
            Self::Less => f64::from(left < right),
            Self::Greater => f64::from(left > right),
            Self::AtMost => f64::from(left <= right),
            Self::AtLeast => f64::from(left >= right),
            Self::Equal => f64::from(left == right),
            Self::Unequal => f64::from(left != right),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::RatioOrZero if right == 0.0 => 0.0,
            Self::Divide | Self::RatioOrZero => left / right,
            Self::Remainder => left.trunc() % right.trunc(),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        };
        // Adding zero turns -0, which would print with its sign, into 0.
        value.is_finite().then_some(value + 0.0)
    }
}

/// The index of a step in its program.
pub(super) type StepId = usize;

/// One step of a program. It uses only the steps before it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Constant(Option<f64>),
    Event(usize),
    Calls,
    TimeNs,
    Seconds,
    Packets,
    Requests,
    Apply(Operator, StepId, StepId),
    Choose { condition: StepId, yes: StepId, no: StepId },
}

pub(super) const VARIABLES: [(&str, Step); 3] =
    [("calls", Step::Calls), ("time_ns", Step::TimeNs), ("duration_time", Step::Seconds)];

/// These names are not reserved: a formula's own value or event of that name comes first.
pub(super) const WORK_VARIABLES: [(&str, Step); 2] =
    [("packets", Step::Packets), ("requests", Step::Requests)];

pub(super) fn variable(name: &str) -> Option<Step> {
    VARIABLES.iter().find(|(known, _)| *known == name).map(|&(_, step)| step)
}

/// The events that a step's value depends on.
pub(super) fn events_behind(steps: &[Step], last: StepId) -> Vec<usize> {
    let (mut is_used, mut events) = (vec![false; last + 1], Vec::new());
    is_used[last] = true;
    for at in (0..=last).rev() {
        match steps[at] {
            _ if !is_used[at] => {}
            Step::Event(event) => events.push(event),
            Step::Apply(_, left, right) => (is_used[left], is_used[right]) = (true, true),
            Step::Choose { condition, yes, no } => {
                (is_used[condition], is_used[yes], is_used[no]) = (true, true, true);
            }
            _ => {}
        }
    }
    events
}

/// The value of every step.
pub(super) fn run(
    steps: &[Step],
    count: impl Fn(usize) -> Option<f64>,
    variables: Variables,
) -> Vec<Option<f64>> {
    let mut values: Vec<Option<f64>> = Vec::with_capacity(steps.len());
    for step in steps {
        values.push(match *step {
            Step::Constant(value) => value,
            Step::Event(event) => count(event).filter(|count| count.is_finite()),
            Step::Calls => variables.calls,
            Step::TimeNs => variables.time_ns,
            Step::Packets => variables.packets,
            Step::Requests => variables.requests,
            Step::Seconds => variables.elapsed_ns.map(|ns| ns as f64 / 1e9),
            Step::Apply(operator, left, right) => operator.apply(values[left], values[right]),
            Step::Choose { condition, yes, no } => {
                values[condition].and_then(|value| values[if value != 0.0 { yes } else { no }])
            }
        });
    }
    values
}
