//! Seeded trials on made-up machines. The noise has a standard deviation of 1.

use std::f64::consts::TAU;

use super::*;

const TRIALS: usize = 1000;
const ROUNDS: usize = 10;

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 ^ self.0 >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn uniform(&mut self) -> f64 {
        ((self.next() >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

/// What a machine adds to the score of a run, from the run's number and a state of its own.
type Machine = fn(f64, &mut f64, &mut Random) -> f64;

/// Over a trial, each of these drifts by as much as the effect that is to be found, or more.
const DRIFTING: [(&str, Machine); 5] = [
    ("steady", |_, _, random| random.normal()),
    ("ramp", |run, _, random| 0.5 * run + random.normal()),
    ("warming", |run, _, random| 5.0 * (-run / 6.0).exp() + random.normal()),
    ("wave", |run, _, random| 2.0 * (run * TAU / 20.0).sin() + random.normal()),
    ("wander", |_, level, random| {
        *level += 0.7 * random.normal();
        *level + random.normal()
    }),
];

const IN_STEP: &str = "in step with ABBA";

/// These hide a small effect, and must not fake one.
const HOSTILE: [(&str, Machine); 6] = [
    ("steep", |run, _, random| 10.0 * run + random.normal()),
    ("every second run", |run, _, random| 5.0 * (run % 2.0) + random.normal()),
    (IN_STEP, |run, _, random| 5.0 * ((run + 1.0) % 4.0 / 2.0).floor() + random.normal()),
    ("step", |run, _, random| 20.0 * f64::from(run > 8.0) + random.normal()),
    ("stalls", |_, _, random| random.normal() + 30.0 * f64::from(random.uniform() < 0.1)),
    ("coarse", |_, _, random| 10.0 * f64::from(random.uniform() < 0.5)),
];

/// The verdicts of one trial, in which candidate `n` adds `effects[n]` to a score of 100.
fn trial(
    machine: Machine,
    effects: &[f64],
    rounds: usize,
    margin: f64,
    random: &mut Random,
) -> Vec<(Verdict, Score, Option<u64>)> {
    let (mut scores, mut state) = (vec![Vec::new(); effects.len() + 1], 0.0);
    let order = orders(scores.len(), rounds, &mut || random.next());
    for (run, side) in order.into_iter().flatten().enumerate() {
        let effect = side.checked_sub(1).map_or(0.0, |candidate| effects[candidate]);
        scores[side].push(100.0 + effect + machine(run as f64, &mut state, random));
    }
    let test = Test { margin, higher_is_better: false, candidates: effects.len(), bias: 0.0 };
    scores[1..].iter().map(|b| test.judge(&scores[0], b)).collect()
}

/// The share of trials in which any candidate gets one of `verdicts`. No margin hides one.
fn share(machine: Machine, effects: &[f64], rounds: usize, verdicts: &[Verdict]) -> f64 {
    let mut random = Random(1);
    let mut hits = |_: &usize| {
        trial(machine, effects, rounds, 0.0, &mut random).iter().any(|it| verdicts.contains(&it.0))
    };
    (0..TRIALS).filter(&mut hits).count() as f64 / TRIALS as f64
}

#[test]
fn no_effect_is_called_better_or_worse_in_at_most_one_trial_in_twenty() {
    for (name, machine) in DRIFTING.into_iter().chain(HOSTILE) {
        // A few rounds have too few orders to shake off what keeps step with the runs.
        let few: &[_] = if name == IN_STEP { &[] } else { &[(1, 2), (1, 5)] };
        let shares = Vec::from_iter(
            [(1, ROUNDS), (2, ROUNDS), (3, ROUNDS), (7, ROUNDS)].iter().chain(few).map(
                |&(candidates, rounds)| {
                    share(
                        machine,
                        &vec![0.0; candidates],
                        rounds,
                        &[Verdict::Better, Verdict::Worse],
                    )
                },
            ),
        );
        println!("{name}: false alarms {shares:?}");
        assert!(shares.iter().all(|share| *share <= 0.05), "{name}: {shares:?}");
    }
}

#[test]
fn an_effect_of_three_standard_deviations_is_found() {
    for (name, machine) in DRIFTING {
        let found = [(-3.0, Verdict::Better), (3.0, Verdict::Worse)]
            .map(|(effect, verdict)| share(machine, &[effect], ROUNDS, &[verdict]));
        println!("{name}: found {found:?}");
        assert!(found.iter().all(|share| *share >= 0.95), "{name}: {found:?}");
    }
}

#[test]
fn an_effect_beyond_the_margin_is_seldom_called_the_same() {
    let (mut random, steady) = (Random(2), DRIFTING[0].1);
    let mut same = |effect| {
        (0..TRIALS)
            .filter(|_| trial(steady, &[effect], ROUNDS, 0.02, &mut random)[0].0 == Verdict::Same)
            .count()
    };
    assert!(same(2.1) <= TRIALS / 50 && same(0.0) >= TRIALS * 3 / 4);
}

#[test]
fn the_rounds_that_are_advised_mostly_settle_it() {
    let (mut random, steady) = (Random(3), DRIFTING[0].1);
    let (mut advised, mut settled) = (0, 0);
    for _ in 0..200 {
        if let (_, _, Some(rounds)) = trial(steady, &[-0.7], ROUNDS, 0.01, &mut random)[0] {
            assert!(rounds > ROUNDS as u64);
            let again = trial(steady, &[-0.7], rounds as usize, 0.01, &mut random)[0].0;
            (advised, settled) =
                (advised + 1, settled + usize::from(again != Verdict::Inconclusive));
        }
    }
    assert!(advised > 100 && settled * 3 > advised * 2, "{settled} of {advised}");
}

#[test]
fn quantiles_are_those_of_the_tables() {
    let tables = [
        (0.95, 1, 12.706),
        (0.95, 2, 4.303),
        (0.98, 3, 4.541),
        (0.98, 9, 2.821),
        (0.99, 30, 2.750),
        (0.999, 120, 3.373),
    ];
    for (probability, freedom, quantile) in tables {
        assert!((student(probability, freedom) - quantile).abs() < 0.001, "{freedom}");
    }
}

#[test]
fn every_side_has_each_place_equally_often() {
    for (sides, rounds) in [(2, 2), (2, 10), (4, 10), (5, 3)] {
        let mut random = Random(4);
        let orders = orders(sides, rounds, &mut || random.next());
        for side in 0..sides {
            for place in 0..sides {
                let times = orders.iter().filter(|order| order[place] == side).count();
                assert!((rounds / sides..=rounds.div_ceil(sides)).contains(&times), "{orders:?}");
            }
        }
        assert_eq!(orders[rounds - 1][sides - 1], 0);
    }
}

#[test]
fn zeroes_and_directions_are_judged() {
    let test = Test { margin: 0.02, higher_is_better: true, candidates: 1, bias: 0.0 };
    let (verdict, score, _) = test.judge(&[0.0; 4], &[5.0, 6.0, 5.0, 6.0]);
    assert_eq!((verdict, score.change, score.high), (Verdict::Better, None, None));
    assert_eq!(test.judge(&[0.0; 4], &[0.0; 4]).0, Verdict::Same);
    assert_eq!(test.judge(&[-10.0; 4], &[-12.0; 4]).1.change, Some(-0.2));
    let wide =
        |candidates| Test { candidates, ..test }.judge(&[9.0; 4], &[5.0, 6.0, 5.0, 6.0]).1.high;
    assert!(wide(3) > wide(1));
    let lossy = Test { bias: 0.15, ..test }.judge(&[10.0; 4], &[9.0; 4]);
    assert_eq!((lossy.0, lossy.2), (Verdict::Inconclusive, None));
}
