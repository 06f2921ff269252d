//! Counts the instructions of one print call.

use perf_core::{Error, Region};

fn main() -> Result<(), Error> {
    let mut region = Region::new("instructions:u,page-faults:u")?;
    let ((), overhead) = region.measure(|| ())?;
    let ((), counts) = region.measure(|| println!("Measuring this line."))?;

    for (name, count) in counts.iter() {
        match count.zip(overhead.get(name)) {
            Some((count, overhead)) => println!("{name}: {}", count.saturating_sub(overhead)),
            None => println!("{name}: this machine can't count it"),
        }
    }
    Ok(())
}
