use super::*;

fn ad(lines: &str) -> Ad {
    lines.split("; ").map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
}

#[test]
fn a_flocking_schedd_gives_only_advertised_jobs_and_no_job_names_its_own_submitter() {
    let submitter = |name| Submitter::new(ad(&format!(r#"Name = "{name}"; ScheddIpAddr = "<192.0.2.1:1>""#))).unwrap();
    let jobs = [
        r#"ClusterId = 3; User = "ann@here"; Submitter = "boss@pool"; _condor_RESOURCE_COUNT = 9"#,
        r#"ClusterId = 2; User = "bob@here"; Submitter = "ann@pool""#,
        r#"ClusterId = 1; User = "bob@here"; AccountingGroup = "physics.bob""#,
    ];
    let submitters = ["ann@pool", "physics.bob@pool"].map(submitter).into();
    let kept = Schedd { listed: None, submitters }.label(jobs.map(ad).into(), "far", Extent::Whole);
    assert_eq!(
        kept.iter().filter_map(|job| job.string("Submitter")).collect::<Vec<_>>(),
        ["physics.bob@pool", "ann@pool"]
    );
    assert!(kept.len() == 2 && kept.iter().all(|job| !job.contains("_condor_RESOURCE_COUNT")));
}
