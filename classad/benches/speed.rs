//! Times the hot paths on real ads: `cargo bench -p classad [-- NAME]`.

use std::hint::black_box;
use std::time::Instant;

use classad::{Ad, At, Attribute, Expr, Interner, evaluate, flatten, forms, specialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NOW: At = At(1_800_000_000);
const SLOT: &str = include_str!("../tests/cases/ads/slot-partitionable.ad");
const JOB: &str = include_str!("../tests/cases/ads/job-idle.ad");
const PLAIN_JOB: &str = r#"(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && (TARGET.Disk >= RequestDisk) &&
    (TARGET.Memory >= RequestMemory) && (TARGET.Cpus >= RequestCpus) && (TARGET.HasFileTransfer)"#;

/// Prints the time of the fastest batch, which is the one least disturbed by other programs.
fn time<T>(name: &str, mut work: impl FnMut() -> T) {
    const BATCH: u32 = 50;
    if std::env::args().skip(1).any(|filter| !filter.starts_with('-') && !name.contains(&filter)) {
        return;
    }
    let batches = (0..200).map(|_| {
        let start = Instant::now();
        (0..BATCH).for_each(|_| drop(black_box(work())));
        start.elapsed() / BATCH
    });
    println!("{:>8} ns  {name}", batches.min().unwrap_or_default().as_nanos());
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (slot, mut job) = (forms::read(SLOT.as_bytes()).remove(0)?, forms::read(JOB.as_bytes()).remove(0)?);
    job.extend([Attribute::new("RequireGPUs", Expr::parse("Capability > 5")?), Attribute::new("RequestGPUs", 1)]);
    let lines: Vec<_> = slot.iter().map(Attribute::line).collect();
    let read = |interner: &mut Interner| lines.iter().map(|line| interner.attribute(line)).collect::<Result<Ad, _>>();
    let mut interner = Interner::new();
    time(&format!("read a slot of {} known lines", lines.len()), || read(&mut interner));
    time("read a slot of new lines, and sweep", || {
        drop(read(&mut interner));
        interner.sweep();
    });

    let requirements = |ad: &Ad| ad.get("Requirements").map(|found| found.expr().clone()).ok_or("no Requirements");
    let sides = [
        ("slot", requirements(&slot)?, &slot, &job),
        ("GPU job", requirements(&job)?, &job, &slot),
        ("plain job", Expr::parse(PLAIN_JOB)?, &job, &slot),
    ];
    for (name, expr, my, target) in sides {
        let (text, flat) = (expr.to_string(), flatten(&expr, my, &NOW));
        assert_eq!(evaluate(&flat, my, Some(target), &NOW), true.into(), "the {name} should match");
        time(&format!("{name}: parse"), || Expr::parse(&text));
        time(&format!("{name}: evaluate"), || evaluate(&expr, my, Some(target), &NOW));
        time(&format!("{name}: flatten"), || flatten(&expr, my, &NOW));
        time(&format!("{name}: evaluate flattened"), || evaluate(&flat, my, Some(target), &NOW));
        time(&format!("{name}: specialize flattened"), || specialize(&flat, my, &NOW));
    }
    for text in [
        r#"stringListMember("https", HasFileTransferPluginMethods)"#,
        r#"regexp("^Debian[0-9]+$", OpSysAndVer)"#,
        r#"versionGE(split(CondorVersion)[1], "25.12.0")"#,
        "quantize(Memory, {128})",
    ] {
        let expr = Expr::parse(text)?;
        time(text, || evaluate(&expr, &slot, None, &NOW));
    }
    Ok(())
}
