mod properties;

use engine::explain::Category;
use engine::explain::usage::IdleCause;
use engine::fairshare::Field;

use super::*;
use crate::tools::simulate::play::tests::{fixed, jobs, partitionable, pool};

const DAY: i64 = 86_400;
const OF_25_14: &str = "MAX_CONCURRENT_UPLOADS_PER_USER = 20";
const FITS_GPUS: &str = "; Requirements = TARGET.RequestCpus <= Cpus && (TARGET.RequestGPUs ?: 0) <= (GPUs ?: 0)";

fn found(config: &str, slots: &[String], jobs: &[String]) -> Demand {
    demand(&pool(config, slots, jobs), &Candidates::default(), None).unwrap()
}

fn wanted(demand: &Demand) -> Vec<(&str, usize, i64)> {
    demand.machines.iter().map(|each| (each.like.as_str(), each.wanted, each.jobs)).collect()
}

fn unhelped(demand: &Demand) -> Vec<(Category, i64)> {
    demand.unhelped_causes.iter().map(|each| (each.cause, each.jobs)).collect()
}

fn four_cores() -> [String; 1] {
    [partitionable("slot1@a", 4, "; SlotWeight = Cpus")]
}

#[test]
fn jobs_that_start_on_free_slots_want_no_machine() {
    let demand = found("", &four_cores(), &[jobs("ann", 4, DAY, "")]);
    assert_eq!((wanted(&demand), demand.starting_jobs), (vec![("slot1@a", 0, 0)], 4));
    let demand = found("", &four_cores(), &[jobs("ann", 13, DAY, "")]);
    assert_eq!((wanted(&demand), demand.starting_jobs, demand.unhelped_jobs), (vec![("slot1@a", 3, 9)], 4, 0));
}

#[test]
fn a_sleeping_machine_is_woken_before_one_is_wanted() {
    let demand = found("", &[partitionable("slot1@a", 4, "; Offline = true")], &[jobs("ann", 5, DAY, "")]);
    assert_eq!((wanted(&demand), demand.starting_jobs), (vec![("slot1@a", 1, 1)], 4));
}

#[test]
fn cores_without_memory_are_not_free() {
    let slot = partitionable("slot1@a", 8, "; Memory = 1024; Requirements = TARGET.RequestMemory <= Memory");
    let demand = found("", &[slot], &[jobs("ann", 12, DAY, "; RequestMemory = 512")]);
    assert_eq!(wanted(&demand), [("slot1@a", 5, 10)]);
    assert_eq!(
        demand.unusable.causes,
        [UnusableFor { cause: IdleCause::StrandedWithoutMemory, cores: 6.0, gpus: 0.0 }]
    );
}

#[test]
fn limits_quotas_and_ceilings_bound_the_machines_and_are_named() {
    let demand = found("X_LIMIT = 10", &four_cores(), &[jobs("ann", 100, DAY, "; ConcurrencyLimits = \"x\"")]);
    assert_eq!((wanted(&demand), unhelped(&demand)), (vec![("slot1@a", 2, 6)], vec![(Category::ConcurrencyLimit, 90)]));

    let config = "GROUP_NAMES = lab\nGROUP_QUOTA_lab = 12";
    let demand = found(config, &four_cores(), &[jobs("ann", 100, DAY, "; AccountingGroup = \"lab.ann\"")]);
    assert_eq!((wanted(&demand), unhelped(&demand)), (vec![("slot1@a", 2, 8)], vec![(Category::GroupQuota, 88)]));

    let mut scenario = pool("", &four_cores(), &[jobs("ann", 100, DAY, "")]);
    scenario.accountant.set("ann@pool", Field::Ceiling, 8.0);
    let demand = super::demand(&scenario, &Candidates::default(), None).unwrap();
    assert_eq!((wanted(&demand), unhelped(&demand)), (vec![("slot1@a", 1, 4)], vec![(Category::Ceiling, 92)]));
}

#[test]
fn a_quota_that_is_a_fraction_grows_with_the_pool() {
    let config = "GROUP_NAMES = lab\nGROUP_QUOTA_DYNAMIC_lab = 0.25";
    let demand = found(config, &[fixed("slot1@a", "")], &[jobs("ann", 3, DAY, "; AccountingGroup = \"lab.ann\"")]);
    assert_eq!(wanted(&demand), [("slot1@a", 11, 3)]);
    assert_eq!(demand.machines[0].filled, 3);
}

#[test]
fn each_job_counts_under_one_kind_and_only_gpu_jobs_want_gpus() {
    let gpu = partitionable("slot1@a", 8, &format!("{FITS_GPUS}; GPUs = 2"));
    let cpu = partitionable("slot1@b", 4, FITS_GPUS);
    let queue = [
        jobs("ann", 6, DAY, "; RequestGPUs = 1"),
        jobs("ann", 100, DAY, ""),
        jobs("bob", 2, DAY, "; RequestCpus = 64"),
    ];
    let demand =
        found("NEGOTIATOR_PRE_JOB_RANK = (GPUs ?: 0) > 0 == (TARGET.RequestGPUs ?: 0) > 0", &[gpu, cpu], &queue);
    assert_eq!(demand.machines[0].wanted, 2);
    assert_eq!(demand.starting_jobs + demand.machines.iter().map(|each| each.jobs).sum::<i64>(), 106);
    assert_eq!(unhelped(&demand), [(Category::NeverFits, 2)]);
}

#[test]
fn machines_that_differ_only_in_what_no_job_tells_apart_are_one_kind() {
    let machine = |name, more| partitionable(name, 4, more);
    let slots = [
        machine("slot1@a", "; Memory = 64000; Site = \"x\"; Mips = 1"),
        machine("slot1@b", "; Memory = 64010; Site = \"y\"; Mips = 2"),
        machine("slot1@c", "; Memory = 64000; Site = \"z\"; Mips = 3"),
    ];
    let demand = found("", &slots, &[jobs("ann", 12, DAY, "; Requirements = TARGET.Site == \"z\"")]);
    assert_eq!(wanted(&demand), [("slot1@a", 0, 0), ("slot1@c", 2, 8)]);
}

#[test]
fn machines_are_wanted_in_the_subpool_whose_maximum_leaves_room() {
    let config = "NEGOTIATOR_SUBPOOL = Site\nSUBPOOL_x_USER_MAXIMUM = 4";
    let machine = |name, site| partitionable(name, 4, &format!("; SlotWeight = Cpus; Site = \"{site}\""));
    let demand = found(config, &[machine("slot1@a", "x"), machine("slot1@b", "y")], &[jobs("ann", 20, DAY, "")]);
    assert_eq!(wanted(&demand), [("slot1@a", 0, 0), ("slot1@b", 3, 12)]);
}

#[test]
fn a_kind_may_admit_jobs_by_what_only_the_cycle_adds() {
    let slot = partitionable("slot1@a", 4, "; Requirements = TARGET.SubmitterGroup == \"lab\" && Cpus > 0");
    let config = "GROUP_NAMES = lab\nGROUP_QUOTA_DYNAMIC_lab = 1\nCLAIM_PARTITIONABLE_LEFTOVERS = false";
    let demand = found(config, &[slot], &[jobs("ann", 8, DAY, "; AccountingGroup = \"lab.ann\"")]);
    assert_eq!(wanted(&demand), [("slot1@a", 1, 4)]);
}

#[test]
fn a_job_that_only_the_machine_of_its_name_will_do_for_wants_no_copy() {
    let slot = partitionable("slot1@a", 4, "; Machine = \"a\"");
    let demand = found("", &[slot], &[jobs("ann", 6, DAY, "; Requirements = TARGET.Machine == \"a\"")]);
    assert_eq!((wanted(&demand), unhelped(&demand)), (vec![("slot1@a", 0, 0)], vec![(Category::Busy, 2)]));
}

/// As a schedd holds them: an ad for each.
fn single_jobs(count: usize, more: &str) -> Vec<String> {
    vec![format!("Owner = \"ann\"; RequestCpus = 1; RequestMemory = 1; Requirements = true{more}"); count]
}

#[test]
fn jobs_beyond_those_that_a_schedd_offers_in_a_turn_count() {
    let demand = found(OF_25_14, &[fixed("slot1@a", "")], &single_jobs(1500, ""));
    assert_eq!(wanted(&demand), [("slot1@a", 1499, 1499)]);
    let demand =
        found(&format!("{OF_25_14}\nX_LIMIT = 8"), &four_cores(), &single_jobs(100, "; ConcurrencyLimits = \"x\""));
    assert_eq!(unhelped(&demand), [(Category::ConcurrencyLimit, 92)]);
}

#[test]
fn no_machine_helps_jobs_that_their_schedd_never_offers() {
    let queue =
        [single_jobs(25, "; RequestCpus = 64"), single_jobs(40, ""), single_jobs(1, "; JobUniverse = 11")].concat();
    let demand = found(OF_25_14, &four_cores(), &queue);
    assert_eq!(wanted(&demand), [("slot1@a", 0, 0)]);
    assert_eq!(unhelped(&demand), [(Category::BehindOthers, 40), (Category::NeverFits, 25), (Category::NotOffered, 1)]);
}

#[test]
fn a_pool_without_slots_wants_the_machine_of_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let ad = "\u{feff}PartitionableSlot = true\r\nCpus = 8\r\nRequirements = TARGET.Project =?= \"x\" && Cpus > 0\r\n";
    std::fs::write(&file, ad).unwrap();
    let scenario = pool("", &[], &[jobs("ann", 5, DAY, ""), jobs("ann", 17, DAY, "; Project = \"x\"")]);
    let candidates = Candidates { files: vec![file.path().to_owned()], ..Candidates::default() };
    let demand = demand(&scenario, &candidates, None).unwrap();
    assert_eq!(wanted(&demand), [(file.path().to_str().unwrap(), 3, 17)]);
    assert_eq!(unhelped(&demand), [(Category::NeverFits, 5)]);
    assert_eq!(candidates.read_of_jobs(), [Name::new("Project")]);
}

#[test]
fn an_answer_that_ran_out_of_time_says_so() {
    let scenario = pool("", &four_cores(), &[jobs("ann", 13, DAY, "")]);
    let demand = demand(&scenario, &Candidates::default(), Some(Duration::ZERO)).unwrap();
    assert_eq!((demand.complete, wanted(&demand), demand.unhelped_jobs), (false, vec![("slot1@a", 0, 0)], 9));
}

#[test]
fn a_jobs_ad_is_no_machine() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "RequestCpus = 8\nRequirements = true\n").unwrap();
    let candidates = Candidates { files: vec![file.path().to_owned()], ..Candidates::default() };
    let error = demand(&pool("", &four_cores(), &[jobs("ann", 5, DAY, "")]), &candidates, None).unwrap_err();
    assert!(error.to_string().ends_with("it has no Cpus, so it is no slot's ad"), "{error}");
}
