//! `--by`.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use perf_irq::Split;

/// Reads the name of one of the `offered` splits.
pub fn parser(offered: impl IntoIterator<Item = Split>) -> impl TypedValueParser<Value = Split> {
    // `inside` is accepted so that the library can say which option takes the functions.
    let names = offered.into_iter().map(|split| {
        PossibleValue::new(split.as_str()).help(split.about()).hide(split == Split::Inside)
    });
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Split>())
}
