//! Near matches for a name that was not found.

const MOST_SHOWN: usize = 3;
/// No real name is this long, and the edit distance is quadratic.
const LONGEST_COMPARED: usize = 200;

/// Up to three of `known` that `typed` may have been meant as, the likeliest first.
pub fn near_matches<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Vec<String> {
    if typed.is_empty() || typed.len() > LONGEST_COMPARED {
        return Vec::new();
    }
    let typed = typed.to_lowercase();
    let mut ranked: Vec<(usize, usize, String)> = known
        .into_iter()
        .filter_map(|name| {
            let name = name.as_ref();
            Some((distance(&typed, &name.to_lowercase())?, name.len(), name.to_owned()))
        })
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    let best = ranked.first().map_or(0, |(distance, ..)| *distance);
    ranked.retain(|(distance, ..)| *distance <= best + 1);
    ranked.into_iter().take(MOST_SHOWN).map(|(.., name)| name).collect()
}

/// "did you mean 'a', 'b' or 'c'?", or `None` when nothing is near.
pub fn did_you_mean<S: AsRef<str>>(
    typed: &str,
    known: impl IntoIterator<Item = S>,
) -> Option<String> {
    let mut quoted: Vec<String> =
        near_matches(typed, known).iter().map(|n| format!("'{}'", n.escape_debug())).collect();
    let last = quoted.pop()?;
    Some(if quoted.is_empty() {
        format!("did you mean {last}?")
    } else {
        format!("did you mean {} or {last}?", quoted.join(", "))
    })
}

/// The number of edits, if it is few enough. A name that merely contains the text ranks last.
fn distance(typed: &str, name: &str) -> Option<usize> {
    let allowed = (typed.len() / 3).clamp(1, 4);
    if typed.len().abs_diff(name.len()) <= allowed {
        let edits = strsim::osa_distance(typed, name);
        if edits <= allowed && edits < typed.len() {
            return Some(edits);
        }
    }
    (typed.len() >= 3 && name.contains(typed)).then_some(allowed + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [&str; 5] = ["cycles", "ref-cycles", "NET_RX", "NET_TX", "virtio1-req.0"];

    #[test]
    fn finds_slips_case_and_parts() {
        assert_eq!(near_matches("cylces", KNOWN), ["cycles"]);
        assert_eq!(near_matches("netrx", KNOWN), ["NET_RX"]);
        assert_eq!(near_matches("virtio", KNOWN), ["virtio1-req.0"]);
        assert_eq!(did_you_mean("net_x", KNOWN).unwrap(), "did you mean 'NET_RX' or 'NET_TX'?");
    }

    #[test]
    fn offers_nothing_far_away() {
        assert_eq!(did_you_mean("bananas", KNOWN), None);
        assert_eq!(did_you_mean("x", ["y"]), None);
    }
}
