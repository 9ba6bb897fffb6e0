//! The rules that need no pool.

use super::*;

fn lines_and_rules(config: &str) -> Vec<(usize, &'static str)> {
    configured(config).findings().iter().map(|finding| (finding.at.line.unwrap_or(0), finding.rule)).collect()
}

#[test]
fn ordinary_configurations_are_quiet() {
    for config in [
        "",
        include_str!("../../../../../config/low-latency.conf"),
        "use ROLE : get_htcondor_central_manager, Personal\nuse SECURITY : recommended",
        "use FEATURE : PartitionableSlot, GPUs\nuse POLICY : Desktop, Hold_If_Memory_Exceeded",
        "NEGOTIATOR_CONSIDER_PREEMPTION = false\nPREEMPTION_REQUIREMENTS = FALSE\nNEGOTIATOR_MATCHLIST_CACHING = false",
        "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio\nMATLAB_LIMIT = 3",
        "UPDATE_COLLECTOR_WITH_TCP = false\nMAX_FILE_DESCRIPTORS = 9000\nSCHEDD.PLUGINS = a.so",
        "GROUP_NAMES = a b c\nGROUP_QUOTA_DYNAMIC_a = 0.3334\nGROUP_QUOTA_DYNAMIC_b = 0.3334\nGROUP_QUOTA_DYNAMIC_c = 0.3334",
    ] {
        configured(config).finds(&[]);
    }
}

#[test]
fn one_run_finds_every_error() {
    let config = "no operator\nNEGOTIATOR_INTERVAL = soon\nif perhaps\nA = 1\nendif\nPREEMPTION_RANK = 1 +\n\
                  use ROLE : Nonesuch\ninclude : /no/such/file\nNEGOTIATOR_TIMEOUT = -1\nGROUP_SORT_EXPR = (\n\
                  SEC_DEFAULT_CRYPTO_METHODS = ROT13\nHIGHPORT = many\nLOWPORT = 9000\nNEGOTIATOR_INTERVL = 1\n\
                  LOCAL_CONFIG_FILE = /no/such/a /no/such/b\nif true";
    let errors = [(1, "syntax"), (2, "bad-value"), (3, "syntax"), (6, "bad-value"), (7, "syntax"), (8, "syntax")];
    let more = [(9, "bad-value"), (11, "bad-value"), (12, "bad-value"), (15, "bad-value"), (15, "bad-value")];
    let rest = [(16, "syntax"), (10, "start-up-warning"), (10, "overruled"), (14, "misspelt")];
    assert_eq!(lines_and_rules(config), [&errors[..], &more, &rest].concat());
}

#[test]
fn a_file_that_is_no_configuration_comes_to_an_end() {
    assert_eq!(configured(&"prose\n".repeat(5000)).findings().len(), 101);
}

#[test]
fn a_bad_value_comes_with_its_remedy() {
    configured("NEGOTIATOR_INTERVAL = 30 # seconds").says("bad-value", "Move the comment");
    configured("NEGOTIATOR_INTERVAL = soon").says("bad-value", "the default, 60");
    configured("NEGOTIATOR_ARGS = -f -x").says("bad-value", "unknown option");
    configured("NEGOTIATOR_ARGS = -f -z").finds_until("one-cycle", "not a dry run", "NEGOTIATOR_ARGS = -f");
    configured("FIPS = true").finds_until("unsupported", "not a validated module", "FIPS =\nSCHEDD.FIPS = true");
    configured("GROUP_NAMES = a").finds_until("start-up-warning", "no quota specified", "GROUP_QUOTA_a = 1");
}

#[test]
fn quotes_and_comments_are_part_of_a_value() {
    configured("UID_DOMAIN = \"example.org\"").says("stray-text", "Take them off");
    configured("UID_DOMAIN = example.org  # checked").says("stray-text", "a line of its own");
    configured("NEGOTIATOR_SLOT_CONSTRAINT = \"a #\" == \"b\"\nSITE = \"x\"\nDEBUG_TIME_FORMAT = \"%T \"").finds(&[]);
}

#[test]
fn slips_get_a_suggestion() {
    for (name, meant) in [
        ("NEGOTIATOR_INTERVALL", "NEGOTIATOR_INTERVAL"),
        ("negotaitor_cycle_delay", "NEGOTIATOR_CYCLE_DELAY"),
        ("PRIORITY_HALF_LIFE", "PRIORITY_HALFLIFE"),
        ("NEGOTIATOR.PREEMPTION_REQUIREMENT", "PREEMPTION_REQUIREMENTS"),
        ("NEGOTIATOR_PREEMPTION_RANK", "PREEMPTION_RANK"),
        ("CONSIDER_PREEMPTION", "NEGOTIATOR_CONSIDER_PREEMPTION"),
        ("NEGOTIATOR.INTERVAL", "NEGOTIATOR_INTERVAL"),
        ("NEGOTATOR.SLOT_WEIGHT", "NEGOTIATOR.SLOT_WEIGHT"),
        ("SEC_DEFAULT_AUTHENTICATON", "SEC_DEFAULT_AUTHENTICATION"),
        ("HOSTALLOW_WRITE", "ALLOW_WRITE"),
        ("GROUP_QUOTA_DYNAMC_physics", "GROUP_QUOTA_DYNAMIC_physics"),
        ("GROUP_PRIO_FACTOR_phisics", "GROUP_PRIO_FACTOR_physics"),
    ] {
        let config = format!("GROUP_NAMES = physics\nGROUP_QUOTA_physics = 1\n{name} = $({name}) 1");
        configured(&config).says("misspelt", &format!("Did you mean {meant}?"));
    }
    configured("NEGOTIATOR_TURBO = true").says("unknown-knob", "no knob NEGOTIATOR_TURBO");
    configured("GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_b = 1").finds_until(
        "unlisted-group",
        "b",
        "GROUP_NAMES = a b",
    );
    configured("BONUS = 1\nPREEMPTION_RANK = 1 $(BONNUS)").says("undefined-macro", "Did you mean $(BONUS)?");
}

#[test]
fn the_names_of_others_and_macros_in_use_are_no_slips() {
    for config in [
        "NEGOTIATOR_INTERVALS = 30\nNEGOTIATOR_INTERVAL = $(NEGOTIATOR_INTERVALS)",
        "NEGOTIATOR_SPEED = 30\nNEGOTIATOR_INTERVAL = $INT(negotiator_speed)\nNEGOTIATOR_INTERVAL = 40",
        "NEGOTIATOR_IS_BIG = true\nif defined NEGOTIATOR_IS_BIG\nendif",
        "NEGOTIATOR_SITE = 1\nNEGOTIATOR_ATTRS = NEGOTIATOR_SITE",
        "NEGOTIATOR_BASE = 1\nPREEMPTION_RANK @=end\n$(NEGOTIATOR_BASE)\n@end",
        "SITE = A\nNEGOTIATOR_PACE_A = 30\nNEGOTIATOR_INTERVAL = $(NEGOTIATOR_PACE_$(SITE))",
        "DAEMON_LIST = MASTER NEGOTIATOR_GPU\nNEGOTIATOR_GPU = /x\nNEGOTIATOR_GPU_ARGS = -f\nNEGOTIATOR2.SPOOL = /y",
        "SCHEDD_INTERVAL = 1\nMAX_SCHEDD_LOG = 1\nSCHEDD_PREEMPTION_RANK = 1\nNEGOTIATOR_HOST = a\nTIMEOUT = 1\nLOGS = 1",
        "GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nOTHER.GROUP_NAMES = b\nGROUP_QUOTA_b = 1",
    ] {
        configured(config).finds(&[]);
    }
}

#[test]
fn knobs_without_effect_are_named() {
    configured("NEGOTIATOR_MATCHLIST_CACHING = true").says("no-effect", "no match-list cache");
    configured("NEGOTIATOR.MAX_ACCEPTS_PER_CYCLE = 2").says("no-effect", "no event loop");
    for (config, remedy) in [
        ("PREEMPTION_RANK = 1\nNEGOTIATOR_CONSIDER_PREEMPTION = false", "NEGOTIATOR_CONSIDER_PREEMPTION = true"),
        ("GROUP_ACCEPT_SURPLUS = true", "GROUP_NAMES = a\nGROUP_QUOTA_a = 1"),
        ("REMOTE_PRIO_FACTOR = 5", "ACCOUNTANT_LOCAL_DOMAIN = x"),
        ("GROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_NAMES = a\nGROUP_QUOTA_a = 1", "GROUP_QUOTA_a ="),
        ("NEGOTIATOR_INTERVAL = 5\nNEGOTIATOR_PROMPT_CYCLES = false", "NEGOTIATOR_CYCLE_DELAY = 5"),
        ("NEGOTIATOR_INTERVAL = 5\nNEGOTIATOR_PROMPT_CYCLES = false", "NEGOTIATOR_PROMPT_CYCLES = true"),
    ] {
        configured(config).finds_until("overruled", config.split(' ').next().unwrap(), remedy);
    }
}

#[test]
fn quotas_must_add_up() {
    let family = "GROUP_NAMES = p p.x p.y\nGROUP_QUOTA_p = 10\n";
    let with = |more: &str| format!("{family}{more}");
    configured(&with("GROUP_QUOTA_p.x = 6\nGROUP_QUOTA_p.y = 6")).finds_until(
        "static-quotas",
        "12, and p has 10",
        "GROUP_QUOTA_p = 12",
    );
    configured(&with("GROUP_QUOTA_p.x = 10\nGROUP_QUOTA_DYNAMIC_p.y = 1")).says("static-quotas", "Nothing is left");
    configured(&with("GROUP_QUOTA_DYNAMIC_p.x = 1\nGROUP_QUOTA_DYNAMIC_p.y = 0.25"))
        .says("dynamic-quotas", "p.x gets 0.8, not 1");
    configured(&with("GROUP_QUOTA_p.x = 0.5\nGROUP_QUOTA_p.y = 1")).says("quota-below-one", "GROUP_QUOTA_DYNAMIC_p.x");
    let siblings =
        with("GROUP_QUOTA_p.x = 4\nGROUP_QUOTA_p.y = 4\nGROUP_ACCEPT_SURPLUS = true\nGROUP_ACCEPT_SURPLUS_p = false");
    for remedy in ["NEGOTIATOR_EXACT_SHARES = true", "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false"] {
        configured(&siblings).finds_until("siblings-first-come", remedy, remedy);
    }
}

#[test]
fn preemption_policies_that_mislead() {
    let remedy = "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio";
    configured("PREEMPTION_REQUIREMENTS = True").finds_until("anyone-preempts", "always true", remedy);
    configured("PREEMPTION_REQUIREMENTS =").finds_until(
        "anyone-preempts",
        "empty",
        "NEGOTIATOR_CONSIDER_PREEMPTION = false",
    );
    configured("PREEMPTION_REQUIREMENTS = 1").finds_until("number-is-false", "even 1", remedy);
    let bound = "PREEMPTION_REQUIREMENTS +&&= SubmitterUserResourcesInUse < 2\nNEGOTIATOR_MATCHLIST_CACHING = false";
    let usage = "PREEMPTION_REQUIREMENTS = RemoteUserResourcesInUse > 2";
    configured(usage).finds(&["usage-does-not-fall", "differs-from-cache"]);
    configured(&format!("{usage}\n{bound}")).finds(&[]);
    configured("PREEMPTION_REQUIREMENTS = RemoteAutoregroup =?= true")
        .says("remote-autoregroup", "RemoteNegotiatingGroup");
    configured("PREEMPTION_RANK = ifThenElse(true, 1, flor(ResourcesInUseByUser(\"a\")))")
        .says("unknown-function", "flor()");
    configured("GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nGROUP_SORT_EXPR = GroupQouta")
        .says("unknown-attribute", "mean GroupQuota?");
}

#[test]
fn required_authentication_needs_a_method() {
    let config = "SEC_DEFAULT_AUTHENTICATION = REQUIRED\nSEC_DEFAULT_AUTHENTICATION_METHODS = SCITOKENS";
    assert_eq!(lines_and_rules(config), [(2, "no-method"), (2, "start-up-warning")]);
    configured(&format!("{config}, FS")).finds(&["start-up-warning"]);
}

#[test]
fn a_list_that_does_not_start_with_aes_is_advised_against() {
    for (knob, list) in [("SEC_DEFAULT_CRYPTO_METHODS", "BLOWFISH"), ("SEC_NEGOTIATOR_CRYPTO_METHODS", "3DES, AES")] {
        let remedy = format!("{knob} = AES, $({knob})");
        configured(&format!("{knob} = {list}")).finds_until("old-cipher", &remedy, &remedy);
    }
}

#[test]
fn a_knob_of_a_removed_feature_or_with_another_word_is_no_slip() {
    configured("GSI_SKIP_HOST_CHECK = true").says("obsolete", "GSI authentication");
    configured("GRIDMAP = /etc/grid-mapfile").says("obsolete", "Remove it");
    configured("KRB_SKIP_HOST_CHECK = true\nGSS_SKIP_HOST_CHECK = true\nMIN_NEGOTIATOR_LOG = 1").finds(&[]);
    configured("SLS_SKIP_HOST_CHECK = true").says("misspelt", "SSL_SKIP_HOST_CHECK");
}

#[test]
fn conditions_that_can_never_hold() {
    let with = |condition: &str| format!("NEGOTIATOR_MATCHLIST_CACHING = false\nPREEMPTION_REQUIREMENTS = {condition}");
    let by_priority = "RemoteUserPrio > 1.2 * SubmitterUserPrio";
    configured(&with(&format!("$(PREEMPTION_REQUIREMENTS) && {by_priority}")))
        .says("never-preempts", "default is false");
    configured(&with(&format!("$(PREEMPTION_REQUIREMENTS) || {by_priority}"))).finds(&[]);
    configured(&with("SubmitterGroupResourcesInUse < SubmitterGroupQuota")).finds_until(
        "never-preempts",
        "GROUP_NAMES",
        "GROUP_NAMES = a\nGROUP_QUOTA_a = 1",
    );
    configured("NEGOTIATOR_SLOT_CONSTRAINT = Cpus > 1 && false").finds(&["no-slot-passes"]);
    configured("NEGOTIATOR_SUBMITTER_CONSTRAINT = false").finds(&["no-submitter-passes"]);
    configured("NEGOTIATOR_JOB_CONSTRAINT = false").finds(&["no-job-passes"]);
}
