use super::*;
use crate::config;

async fn saved(text: &str) -> String {
    Policy::of_config(&Config::from_text(text).unwrap()).await.unwrap().to_text()
}

#[tokio::test]
async fn only_the_policy_is_saved_and_it_reads_back_the_same() {
    let site = "Big = Memory > 9\nNEGOTIATOR.PREEMPTION_RANK = $(Big)\nNEGOTIATOR_PRE_JOB_RANK =\nGROUP_NAMES = a, a.b\n\
                GROUP_QUOTA_a.b = 3\nnet.a_LIMIT = 2\nNEGOTIATOR_MATCH_EXPRS = Tag\nTag = \"$(DOLLAR)(x)\"\n\
                NEGOTIATOR_POST_JOB_RANK @=x\n1 +\n2\n@x\nUID_DOMAIN = there\nCLAIM_WORKLIFE = 5\n\
                NEGOTIATOR_ENVIRONMENT = KEY=hidden\nSEC_PASSWORD_FILE = /hidden\nNEGOTIATOR_LOG = /hidden\n\
                COLLECTOR_HOST = hidden\nSTARTD.PREEMPTION_REQUIREMENTS = hidden\n";
    let text = saved(site).await;
    assert!(!text.contains("hidden"), "{text}");
    let [site, copy] = [site, &text].map(|text| Config::from_text(text).unwrap());
    let knobs = "PREEMPTION_RANK NEGOTIATOR_PRE_JOB_RANK NEGOTIATOR_POST_JOB_RANK GROUP_QUOTA_a.b net.a_LIMIT Tag UID_DOMAIN \
                 CLAIM_WORKLIFE";
    for knob in knobs.split(' ') {
        assert_eq!(copy.string(knob).unwrap(), site.string(knob).unwrap(), "{knob}");
    }
}

#[tokio::test]
async fn a_knob_is_saved_that_overrules_what_it_would_inherit() {
    let site = "GROUP_NAMES = a b\nGROUP_ACCEPT_SURPLUS = true\nGROUP_ACCEPT_SURPLUS_b = false\n\
                GROUP_AUTOREGROUP = true\nGROUP_AUTOREGROUP_b = false\n";
    let copy = Config::from_text(&saved(site).await).unwrap();
    for knob in ["GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP"] {
        assert_eq!(["a", "b"].map(|group| copy.boolean(&format!("{knob}_{group}")).unwrap()), [true, false]);
    }
}

#[tokio::test]
async fn a_map_file_moves_into_the_configuration() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# people\r\n* /^a.n$/ physics\r\n@end\r\n* eve odd\\\r\n* bob $(HOME)\r\n").unwrap();
    let site = format!("{MAP_NAMES} = teams\nCLASSAD_USER_MAPFILE_teams = {}\n", file.path().display());
    let lookups = |text: &str| {
        let maps = config::user_maps::read(&Config::from_text(text).unwrap()).unwrap();
        ["ann", "anne", "eve", "bob"].map(|user| maps["teams"].lookup(user))
    };
    let expected = lookups(&site);
    let text = saved(&site).await;
    drop(file);
    assert_eq!((lookups(&text), expected[0].as_deref()), (expected.clone(), Some("physics")));
}

/// The policy of a negotiator that has the configuration `remote`, as a host with `local` saves it.
async fn of_remote(remote: &str, local: &str) -> Policy {
    let remote = Config::from_text(remote).unwrap();
    let local = Config::from_text(local).unwrap();
    Policy::gather(remote.names(), async |name| remote.string(name), &local).await.unwrap()
}

#[tokio::test]
async fn a_file_is_read_only_if_this_host_names_it_for_the_same_map() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "* ann sesame\n").unwrap();
    let listed = format!("{MAP_NAMES} = teams\n");
    let named = format!("CLASSAD_USER_MAPFILE_teams = {}\n", file.path().display());
    let both = format!("{listed}{named}");
    let elsewhere = format!("{listed}CLASSAD_USER_MAPFILE_teams = /dev/null\n");
    for (local, is_read) in [("", false), (&listed, false), (&named, false), (&elsewhere, false), (&both, true)] {
        let policy = of_remote(&both, local).await;
        assert_eq!(policy.to_text().contains("sesame"), is_read, "{local}");
        assert_eq!(policy.missing_user_maps.is_empty(), is_read, "{local}");
    }
}

#[tokio::test]
async fn the_saved_file_makes_a_simulation_read_no_other_file() {
    let remote = format!(
        "{MATCH_EXPRS} = LOCAL_CONFIG_DIR, NEGOTIATOR.USER_CONFIG_FILE, CLASSAD_USER_MAPFILE_a, Tag\n\
         LOCAL_CONFIG_DIR = 1\nNEGOTIATOR.USER_CONFIG_FILE = 2\nCLASSAD_USER_MAPFILE_a = 3\nTag = 4\n\
         {MAP_NAMES} = b_LIMIT\nCLASSAD_USER_MAPFILE_b_LIMIT = 5\n"
    );
    let saved = Config::from_text(&of_remote(&remote, "").await.to_text()).unwrap();
    for knob in ["LOCAL_CONFIG_DIR", "USER_CONFIG_FILE", "CLASSAD_USER_MAPFILE_a", "CLASSAD_USER_MAPFILE_b_LIMIT"] {
        assert!(!saved.is_set(knob), "{knob}");
    }
    let carried = |config: &Config| config::cycle::read(config).unwrap().match_expressions;
    assert_eq!(carried(&saved).len(), 4);
    assert_eq!(carried(&saved), carried(&Config::from_text(&remote).unwrap()));
}

#[test]
fn every_knob_that_a_cycle_reads_is_saved() {
    let site = Config::from_text("GROUP_NAMES = a b\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_DYNAMIC_b = 1\n").unwrap();
    let read = site.watch(|site| config::cycle::read(site).map(drop)).unwrap().asked;
    assert!(read.iter().any(|knob| knob.eq_ignore_ascii_case("PREEMPTION_RANK")));
    assert_eq!(read.iter().filter(|knob| !is_policy(knob)).collect::<Vec<_>>(), [""; 0], "add them to POLICY");
}
