//! The scripts that come with perf-irq.

use perf_irq_tests::load::Disk;
use perf_irq_tests::{Result, Test, load, need, perf_irq, tests};

use crate::support::Lab;

pub fn tests() -> Vec<Test> {
    tests![
        the_list_names_them,
        disk_interrupts_show_in_the_timeline_and_among_the_slowest,
        handler_cpi_divides_each_handlers_counts,
        a_file_without_their_events_is_an_error,
        sampled_entries_and_exits_are_not_paired,
    ]
}

fn the_list_names_them() -> Result {
    let list = perf_irq("script -l").run()?.ok()?;
    list.stdout_has("handler-cpi")?.stdout_has("irq-timeline")?.stdout_has("slowest-handlers")?;
    perf_irq("script report timeline").run()?.exits(2)?.stderr_has("irq-timeline").map(drop)
}

fn disk_interrupts_show_in_the_timeline_and_among_the_slowest() -> Result {
    need::root()?;
    let (disk, lab) = (Disk::find()?, Lab::empty()?);
    lab.run("script record irq-timeline -o irq.data --").args(disk.workload(50)).run()?.ok()?;

    let timeline = lab.ours("report irq-timeline -i irq.data")?;
    let handler = format!("  hardirq {} {}", disk.irq(), disk.handler());
    let calls = timeline.lines().filter(|line| line.ends_with(&handler)).count();
    let exits = lab.theirs("-i irq.data")?.matches(&format!("irq={} ret=", disk.irq())).count();
    // A handler that was running when the recording began has no entry.
    assert!(calls > 0 && calls <= exits && exits - calls <= 2, "{calls} of {exits}");
    assert!(timeline.contains(&format!("softirq BLOCK <-{}", &handler[1..])), "{timeline}");

    let column = |text: &str, skip, index| -> Vec<f64> {
        let cells = text.lines().skip(skip).filter_map(|line| line.split_whitespace().nth(index));
        cells.filter_map(|cell| cell.parse().ok()).collect()
    };
    let mut times = column(&timeline, 1, 2);
    times.sort_by(|a, b| b.total_cmp(a));
    assert_eq!(column(&lab.ours("-i irq.data report slowest-handlers 3")?, 3, 0), times[..3]);
    Ok(())
}

fn handler_cpi_divides_each_handlers_counts() -> Result {
    let text = Lab::softirq_counts()?.ours("report handler-cpi")?;
    let network = text.lines().find(|line| line.ends_with("softirq:NET_RX")).unwrap_or_default();
    let cells: Vec<_> = network.split_whitespace().map(|cell| cell.replace(',', "")).collect();
    let (cycles, instructions) = (cells[0].parse::<f64>()?, cells[1].parse::<f64>()?);
    assert_eq!(cells[2], format!("{:.2}", cycles / instructions), "{text}");
    Ok(())
}

fn a_file_without_their_events_is_an_error() -> Result {
    let lab = Lab::record("-e page-faults true")?;
    for name in ["handler-cpi", "irq-timeline", "slowest-handlers"] {
        let run = lab.run("script report").arg(name).run()?.exits(1)?;
        assert_eq!(run.stderr_has(&format!("script record {name}"))?.stdout, "");
    }
    Ok(())
}

fn sampled_entries_and_exits_are_not_paired() -> Result {
    need::root()?;
    let lab = Lab::empty()?;
    for (events, reason) in [
        ("-c 7 -e irq:softirq_entry,irq:softirq_exit", "only some hits"),
        ("-F 200 -e irq:softirq_entry,irq:softirq_exit", "only some hits"),
        ("-e irq:softirq_entry,irq:softirq_exit/period=3/", "only some hits"),
        ("-e irq:softirq_entry", "but not irq:softirq_exit"),
    ] {
        let record = lab.run("record --unbound -a -e net:netif_receive_skb").words(events);
        record.around(|| load::loopback(500))?.ok()?;
        for name in ["irq-timeline", "slowest-handlers"] {
            let run = lab.run("script report").arg(name).run()?.exits(2)?;
            assert_eq!(run.stderr_has(reason)?.stdout, "");
        }
        let text = lab.ours("-F context,event")?;
        let mut packets = text.lines().filter(|line| line.contains("netif_receive_skb")).peekable();
        assert!(packets.peek().is_some() && packets.all(|line| !line.contains("softirq:")));
    }
    Ok(())
}
