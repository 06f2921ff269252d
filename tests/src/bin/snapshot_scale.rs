//! For `cargo xtask bench snapshots`: the time of a snapshot on made-up machines, per row.

fn main() -> Result<(), perf_irq::Error> {
    let mut smallest = None;
    println!("CPUs  lines   rows  snapshot  time per row, to the smallest machine's");
    for (cpus, lines) in [(128, 400), (128, 4000), (1280, 400), (1280, 4000)] {
        let (mut rows, mut seconds) = (0, f64::MAX);
        for _ in 0..3 {
            let (snapshot, time) = perf_irq::testing::made_up_snapshot(cpus, lines)?;
            (rows, seconds) = (snapshot.rows.len(), seconds.min(time.as_secs_f64()));
        }
        let per_row = seconds / rows as f64;
        let ratio = per_row / *smallest.get_or_insert(per_row);
        println!("{cpus:4}  {lines:5}  {rows:5}  {:5.0} ms  {ratio:.2}", seconds * 1000.0);
    }
    Ok(())
}
