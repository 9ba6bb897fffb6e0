//! The puzzles that have an answer for `check`.

use super::*;

fn findings(puzzle: &str) -> Vec<Finding> {
    let place = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/puzzles").join(puzzle);
    let options = crate::tools::image::folder::load_options(&place).unwrap();
    let mut findings = folder(&Survey::take(&options).unwrap(), &place).findings;
    findings.retain(|finding| finding.severity != Severity::Note);
    findings
}

fn rules(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.rule).collect()
}

#[test]
fn unlisted_group() {
    let findings = findings("unlisted-group");
    assert_eq!(rules(&findings), ["unlisted-group"]);
    assert!(findings[0].consequence.starts_with("group_physics has a quota of 0"), "{findings:?}");
    assert!(findings[0].remedy.starts_with("Did they mean group_phys?"), "{findings:?}");
}

#[test]
fn job_id_in_start() {
    let findings = findings("job-id-in-start");
    assert_eq!(rules(&findings), ["split-autoclusters"]);
    assert!(findings[0].problem.contains("GlobalJobId"), "{findings:?}");
}

#[test]
fn bad_advice() {
    let findings = findings("bad-advice");
    assert_eq!(rules(&findings), ["obsolete", "no-submitter-passes", "never-preempts"]);
    assert!(!format!("{findings:?}").contains("SSL_SKIP_HOST_CHECK"));
}
