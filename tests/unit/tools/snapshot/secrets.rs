//! In these ads, whatever must not be saved has the word `sesame` in it.

use classad::forms::{self, Form};

use super::*;
use crate::config::{self, Config};
use crate::warnings::warnings;

/// Lines are separated by ` ;; `, since records have semicolons.
fn ad(lines: &str) -> Ad {
    lines.split(" ;; ").map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
}

#[derive(Default)]
struct Case<'a> {
    config: &'a str,
    slots: &'a [&'a str],
    jobs: &'a [&'a str],
    keep: &'a [&'a str],
}

struct Saved {
    slots: Vec<Ad>,
    jobs: Vec<Ad>,
    omitted: Omitted,
    warnings: Vec<String>,
}

impl Case<'_> {
    fn save(&self) -> Saved {
        let named = |(lines, number)| Slot::new(ad(&format!(r#"Name = "slot{number}@host" ;; {lines}"#))).unwrap();
        let slots: Vec<Slot> = self.slots.iter().zip(1..).map(named).collect();
        let slots: Vec<&Slot> = slots.iter().collect();
        let jobs: Vec<Ad> = self.jobs.iter().map(|lines| ad(lines)).collect();
        let keep: Vec<Name> = self.keep.iter().map(|name| Name::new(name)).collect();
        let policy = PolicyExpressions::read(&Config::from_text(&format!("{}\n", self.config)).unwrap()).unwrap();
        let mut filter = Filter::new(&slots, &jobs, policy, &keep);
        let slots: Vec<Ad> = slots.iter().map(|slot| filter.slot(slot)).collect();
        let jobs: Vec<Ad> = jobs.iter().map(|job| filter.job(job)).collect();
        let text = String::from_utf8(forms::write(Form::Long, &[slots.clone(), jobs.clone()].concat())).unwrap();
        assert!(!text.contains("sesame"), "{text}");
        let mut omitted = Omitted::default();
        let warnings = warnings(|| omitted = filter.finish());
        Saved { slots, jobs, omitted, warnings }
    }

    /// Nothing is left out but the attributes with `sesame` in them.
    #[track_caller]
    fn saves_the_rest(&self) -> Saved {
        let saved = self.save();
        let pairs = self.slots.iter().zip(&saved.slots).chain(self.jobs.iter().zip(&saved.jobs));
        for (lines, saved) in pairs {
            for line in lines.split(" ;; ").filter(|line| !line.contains("sesame")) {
                let attribute = Attribute::parse(line.as_bytes()).unwrap();
                assert_eq!(saved.get(attribute.name()), Some(&attribute));
            }
        }
        saved
    }
}

#[test]
fn text_that_nothing_reads_goes_however_it_is_written() {
    let job = r#"Note = "open sesame" ;; List = {1, {"sesame"}} ;; Record = [a = 1; b = [c = "sesame"]] ;; Formula = strcat("sesame", QDate) ;; Unquoted = sesame ;; Quoted = 'open sesame' ;; RequestNote = "sesame" ;; Name = "sesame" ;; DbPassword = 0 + sesame ;; QDate = 1 ;; Later = QDate + Memory ;; Sizes = {1, 2.5} ;; Owner = "ann" ;; AcctGroup = "lab""#;
    let saved = Case { slots: &["Memory = 1"], jobs: &[job], ..Case::default() }.saves_the_rest();
    let omitted: Vec<&str> = saved.omitted.names.iter().map(Name::as_str).collect();
    assert_eq!(omitted, ["Formula", "List", "Name", "Note", "Quoted", "Record", "RequestNote", "Unquoted"]);
    assert_eq!(saved.warnings, [""; 0]);
}

#[test]
fn references_are_followed_back_and_forth_between_jobs_slots_and_knobs() {
    Case {
        config: "NEGOTIATOR_PRE_JOB_RANK = Liked\nPREEMPTION_RANK = Kind == \"a\"\nNEGOTIATOR_JOB_CONSTRAINT = Pool == \"a\"\n\
                 MODIFY_REQUEST_EXPR_REQUESTCPUS = size(Shape)\nNEGOTIATOR_MATCH_EXPRS = Tag\nTag = TARGET.Label",
        slots: &[r#"Liked = TARGET.Wish ;; Table = TARGET.Colour ;; Requirements = Start ;; Start = Team == "a" ;; MachineResources = "Cpus Fpgas""#],
        jobs: &[
            r#"Wish = TARGET.Table ;; Colour = Shade ;; Shade = "red" ;; Team = "a" ;; Kind = "a" ;; Pool = "a" ;; Shape = "aa" ;; Label = "a" ;; RequestFpgas = int("1") ;; Note = "sesame""#,
            r#"Requirements = Mine ;; Mine = member(Site, {"a"}) ;; Site = "a" ;; Rank = countMatches(Wanted, TARGET.Devices) ;; Wanted = Model == "b""#,
        ],
        ..Case::default()
    }
    .saves_the_rest();
}

#[test]
fn a_name_that_is_read_elsewhere_saves_nothing_here() {
    Case {
        config: "STARTD_JOB_ATTRS = Note\nGROUP_NAMES = Lab\nNEGOTIATOR_SLOT_CONSTRAINT = Rack =!= 1",
        slots: &[r#"Requirements = Site == "a" ;; Site = "a" ;; Zone = "a""#],
        jobs: &[
            r#"Requirements = Tag == "a" && TARGET.Zone == "a" ;; Tag = "a" ;; Zone = "sesame""#,
            r#"Tag = "sesame" ;; Site = "sesame" ;; Note = "sesame" ;; Lab = "sesame" ;; Rack = "sesame""#,
        ],
        ..Case::default()
    }
    .saves_the_rest();
}

#[test]
fn a_record_keeps_only_the_fields_that_are_read_unless_it_is_used_whole() {
    let details = r#"Details = [Team = strcat(Colour, Suffix); Colour = "red"; Note = "sesame"]"#;
    let saved = Case {
        config: "PREEMPTION_RANK = size(MY.Details.Team) + size(TARGET.Whole) + size(TARGET.Whole.a)",
        slots: &[&format!(r#"State = "Claimed" ;; {details} ;; Requirements = TARGET.Details.Team == "reds""#)],
        jobs: &[&format!(r#"{details} ;; Suffix = "s" ;; Whole = [a = "x"; b = "y"]"#)],
        ..Case::default()
    }
    .saves_the_rest();
    // A snapshot is read back from its text.
    let job = forms::read(&forms::write(Form::Long, &saved.jobs)).remove(0).unwrap();
    assert_eq!(saved.slots[0].evaluate("Requirements", Some(&job), &classad::At(0)).as_bool(), Some(true));
}

#[test]
fn a_significant_attribute_that_goes_leaves_the_autoclusters_as_they_were() {
    let jobs = [r#"Note = "sesame 1""#, r#"Note = "sesame 2""#, r#"Note = "sesame 1""#];
    let saved = Case { slots: &["Unused = TARGET.Note"], jobs: &jobs, ..Case::default() }.save();
    let notes: Vec<String> = saved.jobs.iter().filter_map(|job| job.string("Note")).collect();
    assert_eq!(notes, ["omitted value 1", "omitted value 2", "omitted value 1"]);
}

#[test]
fn a_slots_copies_go_whether_or_not_their_job_is_seen() {
    let slots = [
        r#"PartitionableSlot = true ;; Rack = "r1" ;; ChildNote = {"sesame a"} ;; slot2_Note = "sesame a" ;; slot2_7_Memo = "sesame" ;; slot9_ChildNote = {"sesame"} ;; Evaluated = "sesame b" ;; ChildState = {"Claimed"} ;; slot2_RemoteUser = "ann@pool" ;; x86_Level = "v4""#,
        r#"State = "Claimed" ;; GlobalJobId = "far#1.0#1" ;; RemoteUser = "ann@pool" ;; Rack = "r1" ;; Note = "sesame a" ;; Memo = [a = "sesame"]"#,
        r#"State = "Claimed" ;; GlobalJobId = "ap#1.0#1" ;; Shelf = "s3" ;; Note = "sesame, before condor_qedit" ;; ChirpNote = "sesame""#,
        r#"State = "Claimed" ;; Rack = "sesame, in place of the machine's""#,
    ];
    let jobs = [r#"GlobalJobId = "ap#1.0#1" ;; Note = "sesame b""#];
    Case { slots: &slots, jobs: &jobs, ..Case::default() }.saves_the_rest();
}

#[test]
fn a_copy_that_matching_reads_stays_and_so_does_what_a_simulated_job_would_bring() {
    Case {
        config: "PREEMPTION_REQUIREMENTS = MY.Team != \"a\" && size(MY.ChildKind) > 0\nSTARTD_JOB_ATTRS = Team, Kind, Note",
        slots: &[
            r#"ChildKind = {"b"} ;; Requirements = slot2_Colour == "red" ;; slot2_Colour = "red""#,
            r#"State = "Claimed" ;; Team = "a" ;; Kind = "b" ;; Site = "c" ;; Note = "sesame""#,
        ],
        jobs: &[r#"Requirements = TARGET.Site == "c" ;; Team = "d" ;; Kind = "e" ;; Note = "sesame""#],
        ..Case::default()
    }
    .saves_the_rest();
}

#[test]
fn names_in_strings_are_followed_and_computed_ones_get_a_warning() {
    let saved = Case {
        slots: &[
            r#"State = "Claimed" ;; Requirements = eval(strcat("slot", SlotID, "_Team")) == "a" ;; slot1_Team = "a" ;; slot1_Note = "sesame" ;; Site = "b" ;; Zone = "c" ;; Rack = "d""#,
        ],
        jobs: &[r#"Requirements = eval("TARGET.Site") == TARGET["Zone"] ;; Rank = eval(Wish) ;; Wish = "TARGET.Rack" ;; Note = "sesame""#],
        ..Case::default()
    }
    .saves_the_rest();
    let blamed: Vec<&str> = saved.warnings.iter().filter_map(|warning| warning.split(' ').next()).collect();
    assert_eq!(blamed, ["Rank", "Requirements"]);
}

#[test]
fn a_secret_name_goes_even_if_matching_reads_it() {
    let saved = Case {
        slots: &[
            r#"Requirements = TARGET.Cmd == "a" && TARGET.Args == "" && HasSecrets ;; HasSecrets = true ;; PublicClaimId = "sesame" ;; ApiToken = "sesame" ;; HasToken = true ;; StartdIpAddr = "x""#,
        ],
        jobs: &[
            r#"Cmd = "a" ;; Args = "sesame" ;; ENVIRONMENT = "sesame" ;; Iwd = "sesame" ;; ClaimId = "sesame" ;; x509UserProxyVOName = "sesame" ;; PreEnv = "sesame""#,
        ],
        ..Case::default()
    }
    .saves_the_rest();
    assert_eq!(saved.warnings, ["matching reads Args, but it may hold a secret and is not saved"]);
    assert_eq!(Vec::from_iter(saved.omitted.read_by_matching), [Name::new("Args")]);
}

#[test]
fn keep_saves_just_what_it_names_but_no_claim_id() {
    let saved = Case {
        slots: &[r#"State = "Claimed" ;; Project = "p" ;; slot1_Project = "p" ;; PublicClaimId = "sesame""#],
        jobs: &[r#"Project = strcat("p", Note) ;; Args = "-v" ;; Note = "sesame" ;; TransferKey = "sesame""#],
        keep: &["project", "Args", "PublicClaimId", "TransferKey", "Porject"],
        ..Case::default()
    }
    .saves_the_rest();
    let blamed: Vec<&str> = saved.warnings.iter().filter_map(|warning| warning.split(' ').nth(1)).collect();
    assert_eq!(blamed, ["PublicClaimId", "TransferKey", "Porject"]);
}

#[test]
fn every_expression_that_a_cycle_reads_is_followed() {
    let switches = "NEGOTIATOR_RESERVE_AFTER = 1\nNEGOTIATOR_MAX_WAKES = 1\n";
    let read = |text: &str| Config::from_text(text).unwrap().watch(|config| config::cycle::read(config).map(drop));
    let mut not_followed = Vec::new();
    for knob in read(switches).unwrap().asked {
        let complaints = match read(&format!("{switches}{knob} = (\n")) {
            Ok(watched) => watched.warnings,
            Err(error) => vec![error],
        };
        let config = Config::from_text(&format!("{knob} = Marker\n")).unwrap();
        let is_followed = PolicyExpressions::read(&config).unwrap().mentioned().any(|name| name.as_str() == "Marker");
        if complaints.iter().any(|complaint| complaint.to_string().contains("not an expression")) && !is_followed {
            not_followed.push(knob);
        }
    }
    // That one is evaluated in a group's ad.
    assert_eq!(not_followed, ["GROUP_SORT_EXPR"]);
}
