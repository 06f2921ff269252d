//! Lists of victims, causes or functions by their load.

use std::collections::BTreeMap;

use super::stats::Load;

/// Labels and their loads, the heaviest first.
pub type Ranking = Vec<(String, Load)>;

pub fn rank(loads: impl Iterator<Item = (String, Load)>) -> Ranking {
    let mut sums = BTreeMap::<String, Load>::new();
    for (label, load) in loads.filter(|(_, load)| load.calls > 0) {
        *sums.entry(label).or_default() += load;
    }
    let mut ranking: Ranking = sums.into_iter().collect();
    ranking.sort_by_key(|(_, load)| std::cmp::Reverse((load.time_ns, load.calls)));
    ranking
}

pub fn function(name: &str, module: Option<&str>) -> String {
    module.map_or_else(|| name.to_owned(), |module| format!("{name} [{module}]"))
}
