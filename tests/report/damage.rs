//! Cut and corrupted files give a report or a clear error, and nothing else.

use std::path::PathBuf;

use perf_irq_tests::{Result, Test, need, perf_irq, scratch_dir, tests};

use crate::fixture;

const ROUNDS: u64 = 60;

pub fn tests() -> Vec<Test> {
    let mut tests =
        tests![a_cut_file_gives_its_first_samples_and_a_warning, other_files_are_refused];
    tests
        .push(Test::new("our_file_survives_damage", || survives_damage(fixture("version-1.data"))));
    tests.extend(["group_desc-4.14", "piped.header_features-4.16", "sleep.compressed"].map(
        |name| {
            let path = format!("data/perf-data/{name}.data");
            Test::new(format!("{name}_survives_damage"), || survives_damage(need::shared(path)?))
        },
    ));
    tests
}

/// xorshift64*, so that a failure names a seed that repeats it.
fn random(state: &mut u64, below: usize) -> usize {
    *state ^= *state >> 12;
    *state ^= *state << 25;
    *state ^= *state >> 27;
    (state.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 32) as usize % below
}

fn survives_damage(original: PathBuf) -> Result {
    let (original, directory) = (std::fs::read(original)?, scratch_dir()?);
    let path = directory.path().join("damaged.data");
    let filled: Vec<_> = (0..original.len() - 8).filter(|&at| original[at] != 0).collect();
    for seed in 1..=ROUNDS {
        let (state, mut bytes) = (&mut seed.wrapping_mul(0x9e37_79b9_7f4a_7c15), original.clone());
        for _ in 0..1 << random(state, 6) {
            // Sizes and offsets crowd at the two ends.
            let reach = [200, filled.len() / 8, filled.len()][random(state, 3)];
            let index = random(state, reach);
            let at = filled[if random(state, 2) == 0 { index } else { filled.len() - 1 - index }];
            match random(state, 4) {
                0 => bytes[at & !7..][..8].fill(0xff),
                1 => bytes[at & !3..][..4].fill(0),
                _ => bytes[at] = random(state, 256) as u8,
            }
        }
        if random(state, 5) == 0 {
            bytes.truncate(random(state, original.len()));
        }
        std::fs::write(&path, bytes)?;
        let format = ["text", "json", "folded", "pprof"][random(state, 4)];
        let report = perf_irq("report --children --kallsyms /dev/null -o /dev/null --format");
        let run = report.arg(format).arg("-i").arg(&path).run()?;
        let refused = run.code == Some(2) && run.stderr.contains("damaged.data");
        assert!(run.code == Some(0) || refused, "seed {seed}: {:?}\n{}", run.code, run.stderr);
    }
    Ok(())
}

fn a_cut_file_gives_its_first_samples_and_a_warning() -> Result {
    let (whole, directory) = (std::fs::read(fixture("version-1.data"))?, scratch_dir()?);
    let path = directory.path().join("cut.data");
    std::fs::write(&path, &whole[..whole.len() - 3001])?;
    let all =
        perf_irq("report --format json -i").arg(fixture("version-1.data")).run()?.ok()?.json()?;
    let cut =
        perf_irq("report --format json -i").arg(path).run()?.ok()?.stderr_has("cut off")?.json()?;
    assert!(cut["samples"].as_u64() > Some(0) && cut["samples"].as_u64() < all["samples"].as_u64());
    assert_eq!(cut["rows"][0]["context"], "softirq");
    Ok(())
}

fn other_files_are_refused() -> Result {
    perf_irq("report -i /dev/null").run()?.exits(2)?.stderr_has("it is empty")?;
    perf_irq("report -i /dev/zero").run()?.exits(2)?.stderr_has("not a perf.data")?;
    perf_irq("report -i /no/such/file").run()?.exits(2)?.stderr_has("/no/such/file").map(drop)
}
