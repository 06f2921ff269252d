//! Value parsers for lengths of time, such as `50us` or `1.5s`.

use std::time::Duration;

use perf_core::internal::parse_duration as parse;

/// A time with its unit; only `0` may go without.
pub fn with_unit(text: &str) -> Result<Duration, String> {
    parse(text, if text.trim() == "0" { "s" } else { "" })
}

/// A time above zero, in seconds unless it has a unit.
pub fn seconds(text: &str) -> Result<Duration, String> {
    at_least(parse(text, "s")?, Duration::from_nanos(1), "it must be longer than 0")
}

/// A time in milliseconds unless it has a unit, as perf's `-D` takes it.
pub fn milliseconds(text: &str) -> Result<Duration, String> {
    parse(text, "ms")
}

/// A time of at least 1 ms, in milliseconds unless it has a unit, as perf's `-I` takes it.
pub fn interval(text: &str) -> Result<Duration, String> {
    at_least(milliseconds(text)?, Duration::from_millis(1), "the shortest interval is 1ms")
}

pub fn at_least(time: Duration, least: Duration, refusal: &str) -> Result<Duration, String> {
    if time < least { Err(refusal.into()) } else { Ok(time) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_numbers_take_the_options_unit() {
        assert_eq!(seconds("1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(interval("100"), Ok(Duration::from_millis(100)));
        assert_eq!(interval("2s"), Ok(Duration::from_secs(2)));
        assert_eq!(with_unit("50 µs"), Ok(Duration::from_micros(50)));
        assert_eq!(with_unit("0"), Ok(Duration::ZERO));
        for bad in ["50", "", "-1s", "1e3s", "1..2s", "inf", "5 days", "99999999999999999999h"] {
            assert!(with_unit(bad).is_err(), "{bad}");
        }
        assert!(seconds("0").is_err() && interval("0.5").is_err());
    }
}
