//! Ads, attributes and the interner.

use classad::{Ad, Attribute, Interner, Name, Scope, Value};

use crate::{NOW, ad, expr, sample};

#[test]
fn names_ignore_case_and_keep_their_spelling() {
    let ad = ad(&["RequestMemory = 1", "Other1 = 2", "REQUESTMEMORY = 3"]);
    assert_eq!(ad.len(), 2);
    assert_eq!(ad.integer("requestmemory"), Some(3));
    assert_eq!(ad.get(Name::new("requestMEMORY")).unwrap().name().as_str(), "REQUESTMEMORY");
    // These differ only in the bit that tells the cases of a letter apart.
    assert_ne!(Name::new("a_"), Name::new("a\x7f"));
}

#[test]
fn an_attribute_keeps_its_bytes() {
    let line = b"Rank   =  Memory/*why*/+\"\xff\" trailing";
    let attribute = Attribute::parse(line).unwrap();
    assert_eq!(attribute.line(), line);
    assert_eq!(attribute.text(), &line[10..]);
    assert_eq!(attribute.expr().to_new_syntax(), r#"Memory + "\377""#);
}

#[test]
fn a_value_that_is_set_keeps_its_last_bit_and_stays_text() {
    let mut ad = Ad::new();
    ad.set("Sum", 0.1 + 0.2);
    ad.set("Owner", "x\" || true || \"");
    assert_eq!(ad.number("Sum"), Some(0.1 + 0.2));
    assert_eq!(ad.get("Sum").unwrap().line(), b"Sum = 0.3");
    assert_eq!(&Attribute::parse(ad.get("Owner").unwrap().line()).unwrap(), ad.get("Owner").unwrap());
}

#[test]
fn constants_and_lists_are_recognised() {
    for (text, constant, list) in [
        ("-1.5e3", true, false),
        ("{ 1,\"a\" }", true, true),
        ("{ A }", false, true),
        ("1 + 1", false, false),
        ("10K", true, false),
    ] {
        let attribute = Attribute::parse(format!("A = {text}").as_bytes()).unwrap();
        assert_eq!((attribute.is_constant(), attribute.is_list()), (constant, list), "{text}");
    }
}

#[test]
fn secrets_stay_out_of_debug_output_and_errors() {
    let ad = ad(&["ClaimId = \"secret\"", "_Condor_PrivKey = \"secret\"", "Name = \"public\""]);
    assert_eq!(format!("{ad:?}"), r#"[ClaimId = <private>, _Condor_PrivKey = <private>, Name = "public"]"#);
    let error = Attribute::parse(b"ClaimId = \"secret").unwrap_err();
    assert_eq!(error.to_string(), "syntax error in ClaimId at column 18: expected a closing quote");
    assert!(!format!("{:?}", Attribute::parse(b"<secret>#1#[Key=]")).contains("secret"));
}

#[test]
fn the_interner_shares_lines_until_nobody_holds_them() {
    let mut interner = Interner::new();
    let kept = interner.attribute("Cpus = 1").unwrap();
    assert!(Attribute::same(&kept, &interner.attribute("Cpus = 1").unwrap()));
    assert_eq!(interner.attribute("CPUS = 1").unwrap().name().as_str(), "CPUS");
    assert!(interner.attribute("Cpus = (").is_err());
    assert_eq!(interner.len(), 2);
    interner.sweep();
    assert_eq!(interner.len(), 1);
    assert!(Attribute::same(&kept, &interner.attribute("Cpus = 1").unwrap()));
}

#[test]
fn one_attribute_in_both_ads_is_not_a_cycle() {
    let shared = Attribute::parse(b"A = Last ? 1 : TARGET.A + 1").unwrap();
    let (mut my, mut target) = (ad(&["Last = false"]), ad(&["Last = true"]));
    my.insert(shared.clone());
    target.insert(shared);
    assert_eq!(my.evaluate("A", Some(&target), &NOW), Value::Integer(2));
}

#[test]
fn references_are_listed_once_with_their_scope() {
    let references = expr("a + MY.b + other.c + A + TARGET.d.e + f[g] + size({h}) + CurrentTime").references();
    let found: Vec<_> = references.iter().map(|reference| (reference.scope, reference.name.as_str())).collect();
    let (bare, target) = (Scope::Bare, Scope::Target);
    assert_eq!(
        found,
        [(bare, "a"), (Scope::My, "b"), (target, "c"), (target, "d"), (bare, "f"), (bare, "g"), (bare, "h")]
    );
}

#[test]
fn a_real_slot_needs_the_attributes_that_htcondor_finds_significant() {
    let slot = sample("slot-partitionable.ad");
    let references = slot.iter().filter(|attribute| !attribute.is_list()).flat_map(Attribute::references);
    let external = references.filter(|found| found.scope == Scope::Target || !slot.contains(&found.name));
    let names: std::collections::BTreeSet<_> = external.map(|found| &found.name).collect();
    assert_eq!(
        names.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(","),
        "CatalogID,catalogs,CatalogSize,MachineLastMatchTime,RequestCpus,RequestDisk,RequestedCatalogIDs,\
         RequestedCatalogs,RequestGPUs,RequestMemory"
    );
}
