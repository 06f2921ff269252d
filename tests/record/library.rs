//! Sampling and profiles through the library, without the command.

use std::time::{Duration, Instant};

use perf_core::recording::Recording;
use perf_irq::profile::{self, Filter, Key, Profile};
use perf_irq::sample::{Options, Recorder, Sampler};
use perf_irq::{Builder, ErrorKind, Session, WarningKind};
use perf_irq_tests::{Context, Result, Test, load, need, tests};

use crate::support::Bench;

pub fn tests() -> Vec<Test> {
    tests![
        a_live_profile_has_net_rx_stacks_and_each_sample_once,
        a_live_profile_names_user_space,
        a_recorders_file_reads_the_same_in_both_crates_and_in_perf,
        no_sample_waits_for_the_caller,
        a_full_buffer_counts_each_lost_sample_once,
        impossible_options_are_refused,
    ]
}

fn net_rx() -> Builder {
    Session::builder().softirq("NET_RX").events("cpu-clock")
}

fn a_live_profile_has_net_rx_stacks_and_each_sample_once() -> Result {
    need::bpf()?;
    let mut sampler = Sampler::start(net_rx(), &Options::default().stacks())?;
    let mut take =
        || Profile::sample(&mut sampler, Duration::ZERO, &profile::Options::default().callers());
    // The second round needs the symbols that the first one found.
    for _ in 0..2 {
        load::loopback(100_000)?;
        let profile = take();
        let histogram = profile.histograms(&[Key::Context, Key::Symbol]).pop().context("empty")?;
        let action = histogram.rows.iter().find(|row| row.function.name() == "net_rx_action");
        let action = action.context("no net_rx_action")?;
        assert_eq!(action.text(Key::Context).as_deref(), Some("softirq:NET_RX"));
        assert!(action.inclusive.share_of(histogram.total) >= 0.9, "{action:?}");
        assert!(profile.samples() > 50 && take().samples() < profile.samples() / 10);
    }
    Ok(())
}

#[inline(never)]
fn spin_in_a_known_function() {
    let (started, mut turns) = (Instant::now(), 0u64);
    while turns & 0xf_ffff != 0 || started.elapsed() < Duration::from_millis(200) {
        turns += 1;
    }
}

fn a_live_profile_names_user_space() -> Result {
    need::root()?;
    let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    let this_thread = Session::builder().unbound().tid(tid).events("cpu-clock:u");
    let mut sampler = Sampler::start(this_thread, &Options::default())?;
    spin_in_a_known_function();
    let options = profile::Options::default().keep([Key::Comm]);
    let mut profile = Profile::sample(&mut sampler, Duration::from_millis(10), &options);
    let hottest = profile.histograms(&[Key::Comm, Key::Symbol]).remove(0).rows.remove(0);
    assert!(hottest.function.name().ends_with("spin_in_a_known_function"), "{hottest:?}");
    let comm = std::fs::read_to_string("/proc/thread-self/comm")?;
    assert_eq!(hottest.origin.comm.as_deref(), comm.strip_suffix('\n'));

    let not_kept = profile.filter(&Filter::default().tid(tid)).err().context("it filtered")?;
    assert!(not_kept.to_string().contains("Tid"), "{not_kept}");
    Ok(())
}

fn a_recorders_file_reads_the_same_in_both_crates_and_in_perf() -> Result {
    need::bpf()?;
    let bench = Bench::new()?;
    let mut recorder = Recorder::start(net_rx(), &Options::default(), bench.path("perf.data"))?;
    load::loopback(100_000)?;
    recorder.record_for(Duration::from_millis(10))?;
    let file = recorder.finish()?;
    let mut profile = Profile::read(&file.path, &profile::Options::default())?;
    profile.filter(&Filter::default().symbol("net_rx_*"))?;
    let in_profile: u64 = profile.stacks().map(|stack| stack.weight.samples).sum();

    let mut recording = Recording::open(&file.path, <_>::default())?;
    let (mut samples, mut in_recording) = (0, 0);
    while let Some(sample) = recording.next_sample()? {
        let function = sample.frames[0].function.as_deref().unwrap_or_default();
        samples += 1;
        in_recording += u64::from(function.starts_with("net_rx_"));
    }
    assert!(samples > 50 && [file.samples, profile.samples()] == [samples; 2], "{file:?}");

    let perfs = bench.perf_counts()?;
    let in_perf = perfs.iter().filter(|((_, function), _)| function.starts_with("net_rx_"));
    assert_eq!([in_profile, in_recording], [in_perf.map(|(_, count)| count).sum::<u64>(); 2]);
    assert_eq!(perfs.values().sum::<u64>(), samples);
    Ok(())
}

/// A sample for each datagram that this thread sends, and a few for other packets.
fn own_packets() -> Builder {
    let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    Session::builder().softirq("NET_RX").events("net:netif_receive_skb").tid(tid)
}

/// Sends four buffers' worth, in bursts that a busy machine has the time to read.
fn no_sample_waits_for_the_caller() -> Result {
    need::bpf()?;
    let (bench, options) = (Bench::new()?, Options::default().buffer_pages(128));
    let mut sampler = Sampler::start(own_packets(), &options)?;
    let recorder = Recorder::start(own_packets(), &options, bench.path("perf.data"))?;
    for _ in 0..32 {
        load::loopback(500)?;
        std::thread::sleep(Duration::from_millis(60));
    }
    drop(recorder);
    let live = Profile::sample(&mut sampler, Duration::ZERO, &<_>::default());
    for profile in [live, Profile::read(bench.path("perf.data"), &<_>::default())?] {
        let (samples, warnings) = (profile.samples(), profile.warnings());
        assert!(samples >= 15_500 && profile.lost() == 0, "{samples}: {warnings:?}");
        assert!(warnings.iter().all(|it| it.kind != WarningKind::BadInput), "{warnings:?}");
    }
    Ok(())
}

fn a_full_buffer_counts_each_lost_sample_once() -> Result {
    const SENT: u64 = 20_000;
    need::bpf()?;
    // A lost sample has no context, so all of the machine's packets are the measure.
    let all = || Session::builder().softirq("NET_RX").events("net:netif_receive_skb");
    let mut counter = all().start()?;
    let mut sampler = Sampler::start(all(), &Options::default().buffer_pages(1))?;
    counter.reset()?;
    load::loopback(SENT)?;
    let profile = Profile::sample(&mut sampler, Duration::ZERO, &<_>::default());
    let (samples, lost) = (profile.samples(), profile.lost());
    let snapshot = counter.snapshot()?;
    let fired = snapshot.count(&snapshot.rows[0], "net:netif_receive_skb").context("no count")?;
    let expected = SENT * 99 / 100..fired + fired / 10;
    assert!(lost > 0 && expected.contains(&(samples + lost)), "{samples} and {lost} of {fired}");
    Ok(())
}

fn impossible_options_are_refused() -> Result {
    let options = Options::default;
    for (builder, options, named) in [
        (net_rx(), options().frequency(0), "frequency"),
        (net_rx(), options().period(0), "period"),
        (net_rx(), options().buffer_pages(3), "buffer_pages"),
        (net_rx(), options().max_size(1), "max_size"),
        (Session::builder().no_events(), options(), "an event"),
        (net_rx().split(perf_irq::Split::Cpu), options(), "Builder::split"),
        (net_rx().trace(Duration::ZERO), options(), "Builder::trace"),
        (net_rx().latency(), options(), "Builder::latency"),
        (net_rx().backend(perf_irq::Backend::Proc), options(), "Builder::backend"),
        (net_rx().cpus("1-0"), options(), "runs backwards"),
    ] {
        let error = Sampler::start(builder, &options).err().context(named)?;
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(named), "{error}");
    }
    Ok(())
}
