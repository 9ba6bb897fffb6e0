use super::*;

fn contents(time: u32, accounts: Option<&str>) -> Contents {
    Contents {
        manifest: Manifest { format: 1, time, ..Manifest::default() },
        config: format!("A = {time}\n"),
        slots: Vec::new(),
        jobs: Vec::new(),
        submitters: None,
        accounts: accounts.map(str::to_owned),
    }
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|each| each.unwrap().file_name()).collect();
    names.sort();
    names.into_iter().map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn an_earlier_snapshot_is_replaced_whole() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a/b");
    write(&folder, &contents(1, Some("old"))).unwrap();
    fs::write(draft(&folder, "submitters.ads"), "left by a crash").unwrap();
    write(&folder, &contents(2, None)).unwrap();
    assert_eq!(names(&folder), ["condor_config", "jobs.ads", "slots.ads", "snapshot.json"]);
    assert_eq!(Manifest::read(&folder).unwrap().unwrap().time, 2);
}

#[test]
fn a_folder_that_others_could_read_becomes_private_unless_they_share_it() {
    let folder = tempfile::tempdir().unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o7777;
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o1777)).unwrap();
    assert!(matches!(write(folder.path(), &contents(1, None)), Err(Error::Shared(_))));
    assert_eq!(mode(folder.path()), 0o1777);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    write(folder.path(), &contents(1, Some("accounts"))).unwrap();
    assert_eq!(mode(folder.path()), 0o700);
    assert!(names(folder.path()).iter().all(|name| mode(&folder.path().join(name)) == 0o600));
}

#[test]
fn nothing_else_is_touched() {
    for (is_snapshot, name) in [(false, "condor_config"), (false, "snapshot.json"), (true, "notes.txt")] {
        let folder = tempfile::tempdir().unwrap();
        if is_snapshot {
            write(folder.path(), &contents(1, None)).unwrap();
        }
        fs::write(folder.path().join(name), "mine").unwrap();
        let before = names(folder.path());
        assert!(matches!(write(folder.path(), &contents(2, None)), Err(Error::Occupied { file, .. }) if file == name));
        assert_eq!(
            (names(folder.path()), fs::read_to_string(folder.path().join(name)).unwrap()),
            (before, "mine".into())
        );
    }
}

#[test]
fn a_failure_leaves_the_earlier_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &contents(1, None)).unwrap();
    fs::create_dir(draft(folder.path(), "jobs.ads")).unwrap();
    assert!(matches!(write(folder.path(), &contents(2, None)), Err(Error::Write { .. })));
    assert_eq!(fs::read_to_string(folder.path().join("condor_config")).unwrap(), "A = 1\n");
    assert!(!draft(folder.path(), "condor_config").exists());
}
