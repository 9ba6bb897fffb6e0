//! What is suggested, and what never is.

use super::*;

/// The clauses that `condor_submit` of 25.14 adds. Those of 23.9 lack the test of the version.
const ADDED: &str = r#"(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && (versionGE(split(TARGET.CondorVersion)[1],"25.12.0") || (TARGET.Disk >= RequestDisk)) && (TARGET.Memory >= RequestMemory) && ((TARGET.FileSystemDomain == MY.FileSystemDomain) || (TARGET.HasFileTransfer))"#;
const MACHINE: &str =
    r#"Arch = "X86_64"; Disk = 50000000; HasFileTransfer = true; CondorVersion = "$CondorVersion: 23.9.6 $""#;
pub(super) const WHOLE: &str =
    "PartitionableSlot = true; Cpus = 4; TotalSlotCpus = 4; Memory = 4000; TotalSlotMemory = 4000";
pub(super) const ONE_GPU: &str =
    "RequestGPUs = 1; Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs";

/// A partitionable slot with a GPU of each of two kinds.
pub(super) fn gpu_pool() -> Pool {
    let mut pool = Pool::new("").slots("gpu", &format!("{WHOLE}; GPUs = 2; TotalSlotGPUs = 2; GPUs_Capability = 7.0"));
    let mut slot = pool.slots[0].slot.ad().clone();
    let devices = ad([
        r#"GPUs_a = [ Id = "a"; Capability = 7.0; GlobalMemoryMb = 16000; DeviceName = "Tesla V100" ]"#,
        r#"GPUs_b = [ Id = "b"; Capability = 8.0; GlobalMemoryMb = 40000; DeviceName = "A100-SXM4" ]"#,
        r#"AssignedGPUs = "a,b""#,
        "AvailableGPUs = { GPUs_a, GPUs_b }",
    ]);
    slot.extend(devices.iter().cloned());
    pool.slots[0].slot = Arc::new(Slot::new(slot).unwrap());
    pool
}

/// The suggestions for a job, without what each would do.
fn advice_on(pool: &Pool, job: &str) -> Vec<String> {
    let text = pool.cycle().ask(job).to_string();
    let suggestions = text.lines().filter_map(|line| line.strip_prefix("  - ")?.split_once(": it would then"));
    suggestions.map(|(change, _)| change.to_owned()).collect()
}

fn advice(pool: &Pool, job: &str) -> Vec<String> {
    advice_on(&pool.clone().jobs("ann@pool", 1, job), "1.0")
}

#[test]
fn advice_on_gpus_is_in_the_words_of_the_submit_file() {
    let cases = [
        ("GPUsMinCapability = 9.0; RequireGPUs = Capability >= GPUsMinCapability", "Set gpus_minimum_capability = 8.0"),
        (
            r#"GPUsMinCapability = "7.0"; RequireGPUs = Capability >= GPUsMinCapability"#,
            "Set gpus_minimum_capability = 7.0",
        ),
        ("GPUsMinMemory = 81920; RequireGPUs = GlobalMemoryMb >= GPUsMinMemory", "Set gpus_minimum_memory = 40000MB"),
        ("GPUsMinRuntime = 12010; RequireGPUs = MaxSupportedVersion >= GPUsMinRuntime", "Remove gpus_minimum_runtime"),
        ("RequireGPUs = Capability > 9", "In require_gpus, write Capability >= 8.0 in place of Capability > 9"),
        ("RequireGPUs = Capabilty >= 8", "In require_gpus, write Capability >= 8 in place of Capabilty >= 8"),
        (
            r#"RequireGPUs = DeviceName == "A100""#,
            r#"In require_gpus, write DeviceName == "A100-SXM4" in place of DeviceName == "A100""#,
        ),
        (r#"RequireGPUs = DeviceName == "H200""#, r#"Take DeviceName == "H200" out of require_gpus"#),
        ("RequestGPUs = 2; RequireGPUs = Capability >= 8.0", "Set request_gpus = 1"),
        ("RequestGPUs = 8; RequireGPUs = Capability >= 7.0", "Set request_gpus = 2"),
    ];
    for (job, expected) in cases {
        assert_eq!(advice(&gpu_pool(), &format!("{ONE_GPU}; {job}")), [expected], "{job}");
    }
}

#[test]
fn a_change_is_followed_to_the_devices_that_the_startd_would_give() {
    // `GPUs_Capability` passes `Requirements`, but means nothing to a device.
    let job = format!("{ONE_GPU}; RequestMemory = 9000; RequireGPUs = GPUs_Capability >= 7.0");
    let both =
        "Set request_memory = 4000MB, and in require_gpus, write Capability >= 7.0 in place of GPUs_Capability >= 7.0";
    assert_eq!(advice(&gpu_pool(), &job), [both]);
}

#[test]
fn only_the_owners_clauses_are_taken_out() {
    let pool = Pool::new("").slots("a", &format!("{MACHINE}; HasDocker = false; HasCvmfs = true"));
    let advice = |requirements: String| advice(&pool, &format!("RequestDisk = 1; Requirements = {requirements}"));
    let take_out = ["Take TARGET.Mine out of requirements"];
    assert_eq!(advice(format!("(TARGET.Mine && Cpus > 0) && {ADDED}")), take_out);
    assert_eq!(advice(format!("TARGET.HasCvmfs && ((TARGET.Mine) && {ADDED})")), take_out);
    assert_eq!(advice(format!("(HasCvfms) && {ADDED}")), ["In requirements, write HasCvmfs in place of HasCvfms"]);
    let quoted = r#"In requirements, write Name == "a" in place of Name == a"#;
    assert_eq!(advice(format!("(Name == a) && {ADDED}")), [quoted]);
    for fixed in [
        format!("(Cpus > 0) && (TARGET.OfTheSite) && {ADDED}"),
        format!("(TARGET.OfATransform) && ((Cpus > 0) && {ADDED})"),
        format!("({ADDED}) && TARGET.OfATransform"),
        format!("{ADDED} && TARGET.HasDocker"),
        format!("{ADDED} && TARGET.HasJobDeferral"),
        format!("{ADDED} && (TARGET.fpga >= Requestfpga)"),
        ADDED.replace("X86_64", "aarch64"),
        ADDED.replace("LINUX", "macOS"),
    ] {
        assert_eq!(advice(fixed.clone()), [""; 0], "{fixed}");
    }
}

#[test]
fn the_sites_clause_is_known_in_a_job_that_has_none_of_its_own() {
    let job = |first: &str| format!("RequestDisk = 1; Requirements = {first}(TARGET.IsHealthy) && {ADDED}");
    let pool = |knobs| Pool::new(knobs).slots("a", MACHINE).jobs("ann@pool", 1, &job(""));
    assert_eq!(advice_on(&pool(""), "1.0"), ["Take TARGET.IsHealthy out of requirements"]);
    assert_eq!(advice_on(&pool("APPEND_REQUIREMENTS = TARGET.IsHealthy"), "1.0"), [""; 0]);
    assert_eq!(advice_on(&pool("").jobs("bob@pool", 1, &job("(Cpus > 0) && ")), "1.0"), [""; 0]);
}

#[test]
fn a_job_that_needs_a_shared_file_system_is_told_to_transfer_its_files() {
    let pool = Pool::new("").slots("a", &format!(r#"{MACHINE}; FileSystemDomain = "there""#));
    let job = r#"FileSystemDomain = "here"; Requirements = (TARGET.Arch == "X86_64") && (TARGET.FileSystemDomain == MY.FileSystemDomain)"#;
    assert_eq!(advice(&pool, job), ["Set should_transfer_files = YES"]);
}

#[test]
fn a_request_for_disk_leaves_a_margin() {
    let pool = Pool::new("").slots("a", MACHINE);
    assert_eq!(advice(&pool, &format!("RequestDisk = 900000000; Requirements = {ADDED}")), ["Set request_disk = 45GB"]);
}

#[test]
fn a_job_is_not_sent_to_gpus_that_it_does_not_need() {
    for slot in [
        format!("{WHOLE}; GPUs = 2; Start = TARGET.RequestGPUs >= 1"),
        format!("{WHOLE}; GPUs = 2; Start = TARGET.WantGPU =?= true"),
        "GPUs = 1; Memory = 50".into(),
    ] {
        assert_eq!(advice(&Pool::new("").slots("gpu", &slot), "RequestGPUs = 0"), [""; 0], "{slot}");
    }
    let wants_cores = Pool::new("").slots("wide", &format!("{WHOLE}; Start = TARGET.RequestCpus >= 4"));
    assert_eq!(advice(&wants_cores, ""), [""; 0]);
}

#[test]
fn only_a_sites_own_attributes_are_suggested() {
    let with = |start: &str| advice(&Pool::new("").slots("a", &format!("Start = {start}")), "");
    assert_eq!(
        with(r#"TARGET.Owner =?= "bob" || TARGET.WantLab =?= true || TARGET.Guest =?= 1"#),
        ["Set +WantLab = true"]
    );
    for start in [r#"TARGET.AcctGroup == "lab""#, "TARGET.JobUniverse == 11", "TARGET.NumJobStarts >= 1"] {
        assert_eq!(with(start), [""; 0], "{start}");
    }
}

#[test]
fn nobody_is_told_to_preempt() {
    let busy = r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "bob@pool""#;
    assert_eq!(advice(&Pool::new("PREEMPTION_REQUIREMENTS = false").slots("a", busy), ""), [""; 0]);
    let lab = "Start = TARGET.WantLab =?= true; Rank = TARGET.WantLab =?= true";
    let pool = Pool::new("").slots("free", lab).slots("busy", &format!("{busy}; {lab}"));
    assert_eq!(advice(&pool, ""), [""; 0]);
}

#[test]
fn a_waiting_job_is_not_told_to_make_do_with_scraps() {
    let left = |memory: u32| Pool::new("").slots("a", &format!("{WHOLE}; Memory = {memory}"));
    assert_eq!(advice(&left(2500), "RequestMemory = 3000"), ["Set request_memory = 2500MB"]);
    assert_eq!(advice(&left(32), "RequestMemory = 3000"), [""; 0]);
}

#[test]
fn a_quota_is_raised_in_its_own_kind_and_only_if_that_works() {
    let advice = |knobs: &str| {
        let pool = Pool::new(&format!("GROUP_NAMES = lab, lab.bio, art; {knobs}")).slots("a b c d e f g h i j", "");
        advice_on(&pool.jobs("lab.bio.ann@pool", 9, ""), "1.8")
    };
    assert_eq!(
        advice("GROUP_QUOTA_lab = 10; GROUP_QUOTA_DYNAMIC_lab.bio = 0.2"),
        ["Configure GROUP_QUOTA_DYNAMIC_lab.bio = 0.3", "Configure GROUP_ACCEPT_SURPLUS_lab.bio = true"]
    );
    assert_eq!(
        advice("GROUP_QUOTA_lab = 2; GROUP_QUOTA_lab.bio = 2; NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false"),
        ["Configure GROUP_ACCEPT_SURPLUS_lab.bio = true, and configure GROUP_ACCEPT_SURPLUS_lab = true"]
    );
}
