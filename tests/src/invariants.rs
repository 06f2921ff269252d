//! What must hold in any result, whatever was measured.
//!
//! The output of every command that a test waits for passes through [`check`], which picks out the
//! JSON and CSV of the measuring commands by their shape.

use serde_json::Value;

use crate::{Context, Result, ensure};

pub(crate) fn check(output: &str) -> Result {
    if output.starts_with("context,irq,") || output.starts_with("interval_end_ns,context,") {
        return check_csv(output);
    }
    let mut listed = 0;
    let objects = output.lines().filter(|line| line.starts_with("{\""));
    for object in objects.filter_map(|line| line.parse::<Value>().ok()) {
        let checked = match object["type"].as_str() {
            Some("invocation") => {
                listed += 1;
                invocation(&object)
            }
            Some("incident") => {
                listed += 1;
                object["calls"].as_array().into_iter().flatten().try_for_each(invocation)
            }
            Some("late") => shares(&object, "late_ns", "parts", "ns"),
            _ if object["gaps"].is_u64() => noise(&object),
            Some("summary") => summary(&object, std::mem::take(&mut listed)),
            _ if object["backend"].is_string() && object["runs"].is_u64() => report(&object),
            _ => Ok(()),
        };
        checked.with_context(|| format!("an impossible result in {:.4000}", object.to_string()))?;
    }
    Ok(())
}

fn check_csv(output: &str) -> Result {
    let mut reader = csv::Reader::from_reader(output.as_bytes());
    let columns = reader.headers()?.clone();
    // CSV does not say of how many runs its figures are the means.
    let is_mean = columns.iter().any(|column| column == "calls_spread");
    for record in reader.records().map_while(std::result::Result::ok) {
        let number = |(column, cell): (_, &str)| Some((column, cell.parse::<u64>().ok()?));
        let row: Value = columns.iter().zip(&record).filter_map(number).collect();
        let checked = ascending(&row, &["latency_p50_ns", "latency_p99_ns", "latency_max_ns"])
            .and_then(|()| if is_mean { quantiles(&row) } else { one_row(&row, 1) });
        checked.with_context(|| format!("an impossible result in {row}"))?;
    }
    Ok(())
}

fn invocation(call: &Value) -> Result {
    ascending(call, &["start_ns", "end_ns"])?;
    ascending(call, &["time_ns", "raw_time_ns"])?;
    let span = numbers(call, ["start_ns", "end_ns", "raw_time_ns"]);
    ensure!(span.is_none_or(|[start, end, time]| time <= end - start), "time > end - start");
    Ok(())
}

fn noise(report: &Value) -> Result {
    let mut gaps = report["worst"].as_array().into_iter().flatten();
    gaps.try_for_each(|gap| shares(gap, "lost_ns", "parts", "ns"))?;
    ascending(report, &["p99_ns", "max_ns", "lost_ns", "measured_ns"])?;
    shares(report, "lost_ns", "rows", "lost_ns")
}

/// The `share` of each item in `list` adds up to `total`.
fn shares(object: &Value, total: &str, list: &str, share: &str) -> Result {
    let items = object[list].as_array().into_iter().flatten();
    let sum: u64 = items.filter_map(|item| item[share].as_u64()).sum();
    ensure!(object[total] == sum, "the {list} add up to {sum}");
    Ok(())
}

fn summary(summary: &Value, lines: u128) -> Result {
    let Some([listed, calls]) = numbers(summary, ["listed", "calls"]) else { return Ok(()) };
    let [lost] = numbers(&summary["dropped"], ["lost_records"]).unwrap_or_default();
    ensure!(listed == lines, "{lines} calls were listed");
    ensure!(listed + lost <= calls, "listed + lost > calls");
    Ok(())
}

fn report(report: &Value) -> Result {
    let [runs] = numbers(report, ["runs"]).unwrap_or([1]);
    let (rows, total) = (report["rows"].as_array().context("no rows")?, &report["total"]);
    for row in rows {
        one_row(row, runs).with_context(|| format!("in the row {row}"))?;
    }
    // A row with no calls, such as what is left of a softirq around its tasklets, is in no mean.
    let mut in_calls = total.clone();
    for key in ["time_ns", "raw_time_ns"] {
        let callless =
            rows.iter().filter(|row| row["calls"] == 0).filter_map(|row| row[key].as_u64());
        if let Some(time) = total[key].as_u64() {
            in_calls[key] = time.saturating_sub(callless.sum()).into();
        }
    }
    figures(&in_calls, runs).context("in the total")?;
    let only_parts = rows.iter().all(is_part);
    for key in ["calls", "time_ns", "raw_time_ns", "handled", "unhandled", "ksoftirqd_calls"] {
        let counted = rows.iter().filter(|row| key.ends_with("_ns") || !is_part(row) || only_parts);
        let parts: Vec<_> = counted.filter_map(|row| numbers(row, [key])).flatten().collect();
        let [whole] = numbers(total, [key]).unwrap_or([parts.iter().sum()]);
        ensure!(add_up(&parts, whole, runs), "the rows' {key} don't add up to the total");
    }
    let longest = rows.iter().filter_map(|row| row["max_ns"].as_u64()).max();
    // No row holds the whole of a call that is divided into parts.
    let longest = longest.filter(|_| only_parts || !rows.iter().any(is_part));
    ensure!(total["max_ns"].as_u64() == longest, "the total's max is not that of the rows");
    Ok(())
}

/// A callback, a device, an owner or a chosen function. Its calls are not its context's.
fn is_part(row: &Value) -> bool {
    ["callback", "device", "inside", "owner"].iter().any(|key| !row[key].is_null())
}

fn one_row(row: &Value, runs: u128) -> Result {
    if let Some([handled, unhandled, calls]) = numbers(row, ["handled", "unhandled", "calls"]) {
        ensure!(add_up(&[handled, unhandled], calls, runs), "handled + unhandled != calls");
    }
    figures(row, runs)
}

/// Over several runs, calls and times are rounded means, while the rest covers all the runs.
fn figures(row: &Value, runs: u128) -> Result {
    let rounding = u128::from(runs > 1);
    let over_all_runs =
        |mean: u128| (mean.saturating_sub(rounding) * runs, (mean + rounding) * runs);
    quantiles(row)?;
    ascending(row, &["ksoftirqd_calls", "calls"])?;
    for keys in [["calls", "time_ns", "max_ns"], ["calls", "raw_time_ns", "raw_max_ns"]] {
        if let Some([calls, time, max]) = numbers(row, keys) {
            let ((_, most_calls), (least, most)) = (over_all_runs(calls), over_all_runs(time));
            ensure!(least / most_calls.max(1) <= max, "the mean > {}", keys[2]);
            ensure!(max <= most, "{} > {}", keys[2], keys[1]);
        }
    }
    let mut events = row["events"].as_object().into_iter().flatten().map(|(_, count)| count);
    events.clone().try_for_each(event)?;

    let Some([calls]) = numbers(row, ["calls"]) else { return Ok(()) };
    let (least, most) = over_all_runs(calls);
    if let Some(count) = in_buckets(row) {
        // The histogram may be that of an event, which lacks the calls that it was not counted in.
        let is_whole = events.all(|count| count["state"] == "counted");
        ensure!(count <= most && (count >= least || !is_whole), "the buckets hold {count} calls");
    }
    let waits = &row["latency"];
    if let Some([count]) = numbers(waits, ["count"]) {
        quantiles(waits).and(ascending(waits, &["mean_ns", "max_ns"])).context("in the waits")?;
        ensure!(count <= most, "there are more waits than calls");
        ensure!(in_buckets(waits).is_none_or(|sum| sum == count), "the waits' buckets are off");
    }
    Ok(())
}

fn event(count: &Value) -> Result {
    let has_run = count["state"] == "counted" || count["state"] == "scaled";
    ensure!(has_run != count["value"].is_null(), "the state and value disagree in {count}");
    let is_share = |coverage: f64| (0.0..=1.0).contains(&coverage);
    ensure!(count["coverage"].as_f64().is_none_or(is_share), "no share of the time in {count}");
    Ok(())
}

fn quantiles(figures: &Value) -> Result {
    ascending(figures, &["p50_ns", "p99_ns", "max_ns", "raw_max_ns"])?;
    ascending(figures, &["p99_ns", "raw_p99_ns", "raw_max_ns"])
}

/// Those of `keys` that were measured are in this order.
fn ascending(figures: &Value, keys: &[&str]) -> Result {
    let values = keys.iter().filter_map(|key| figures[key].as_u64());
    ensure!(values.is_sorted(), "expected {}", keys.join(" <= "));
    Ok(())
}

fn add_up(parts: &[u128], whole: u128, runs: u128) -> bool {
    let rounding = if runs > 1 { parts.len() as u128 } else { 0 };
    parts.iter().sum::<u128>().abs_diff(whole) <= rounding
}

fn in_buckets(figures: &Value) -> Option<u128> {
    let buckets = figures["histogram"].as_array()?;
    Some(buckets.iter().filter_map(|bucket| numbers(bucket, ["count"])).flatten().sum())
}

/// All of these, if all were measured.
fn numbers<const N: usize>(figures: &Value, keys: [&str; N]) -> Option<[u128; N]> {
    let values = keys.iter().map(|key| figures[key].as_u64().map(u128::from));
    values.collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_impossible_figure_of_a_report_is_caught() {
        let row = json!({
            "calls": 4, "handled": 3, "unhandled": 1, "time_ns": 100, "max_ns": 40,
            "p50_ns": 20, "p99_ns": 40, "histogram": [{"count": 3}, {"count": 1}],
            "latency": {"count": 4, "mean_ns": 5, "p50_ns": 5, "p99_ns": 8, "max_ns": 9},
            "events": {"cs": {"state": "counted", "value": 0, "coverage": 1.0}},
        });
        let checked = |row: &Value, total: &Value| {
            check(&json!({"backend": "ebpf", "runs": 1, "rows": [row], "total": total}).to_string())
        };
        checked(&row, &row).unwrap();
        for (path, value) in [
            ("/time_ns", json!(164)),
            ("/time_ns", json!(39)),
            ("/p50_ns", json!(41)),
            ("/p99_ns", json!(41)),
            ("/handled", json!(2)),
            ("/histogram/0/count", json!(2)),
            ("/latency/count", json!(5)),
            ("/latency/mean_ns", json!(10)),
            ("/latency/p99_ns", json!(10)),
            ("/events/cs/state", json!("not-counted")),
        ] {
            let mut wrong = row.clone();
            *wrong.pointer_mut(path).unwrap() = value;
            assert!(checked(&wrong, &wrong).is_err(), "{path}");
        }
        assert!(checked(&row, &json!({"calls": 5, "max_ns": 40})).is_err());
    }

    #[test]
    fn so_is_one_of_a_trace_or_of_csv() {
        let trace = |time: u64, lost: u64| {
            let call =
                json!({"type": "invocation", "start_ns": 5, "end_ns": 9, "raw_time_ns": time});
            let summary = json!({"type": "summary", "listed": 1, "calls": 2, "dropped": {"lost_records": lost}});
            check(&format!("{call}\n{summary}\n")).is_ok()
        };
        assert_eq!([trace(4, 1), trace(5, 1), trace(4, 2)], [true, false, false]);
        let csv = |max: u64| check(&format!("context,irq,calls,time_ns,max_ns\nx,,2,10,{max}\n"));
        assert_eq!([4, 5, 10, 11].map(|max| csv(max).is_ok()), [false, true, true, false]);
    }
}
