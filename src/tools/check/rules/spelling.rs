//! Names that nothing reads, and that seem meant for the negotiator.
//!
//! The language lets a site define any name, so a name is suspect only if no other line uses it, and it is near to one
//! of the negotiator's knobs or carries its prefix.

use std::collections::BTreeMap;

use crate::config::{Config, Origin, SUBSYSTEM, knobs, timed};
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::{Finding, Location};
use cedar::security::Level;
use engine::words::nearest;

/// Knobs of other daemons and tools that have no built-in default, and that look like the negotiator's.
const READ_BY_OTHERS: &str = "NEGOTIATOR_ARGS NEGOTIATOR_ENVIRONMENT NEGOTIATOR_HOST NEGOTIATOR_USERID \
    NEGOTIATOR_STATE_FILE NEGOTIATOR_ADMIN_EMAIL NEGOTIATOR_DAEMON_AD_FILE NEGOTIATOR_SUPER_ADDRESS_FILE \
    NEGOTIATOR_FLAG NEGOTIATOR_IP_ADDR NEGOTIATOR_PORT CONDOR_HOST";

/// How the knobs begin of features that HTCondor has removed, and the feature.
const REMOVED: [(&str, &str); 6] = [
    ("GSI_", "GSI authentication"),
    ("GRIDMAP", "GSI authentication"),
    ("GLEXEC", "glexec"),
    ("QUILL_", "Quill"),
    ("CKPT_SERVER", "the checkpoint server"),
    ("USE_CKPT_SERVER", "the checkpoint server"),
];

/// Shorter knobs, such as `LOG` and `SPOOL`, are near to too many words.
const SHORTEST: usize = 9;

pub fn findings(config: &Config) -> Vec<Finding> {
    let known = KnownKnobs::new(config);
    let findings_of = |origin| {
        known.unread_name(origin).into_iter().chain(undefined_macros(config, origin)).chain(known.stray_text(origin))
    };
    config.assignments().flat_map(findings_of).collect()
}

/// A name less the prefix that singles out this negotiator, if it has one.
pub fn without_prefix<'a>(config: &Config, name: &'a str) -> Option<&'a str> {
    let (prefix, rest) = name.split_once('.')?;
    config.local_name().into_iter().chain([SUBSYSTEM]).any(|ours| ours.eq_ignore_ascii_case(prefix)).then_some(rest)
}

/// The timed reservation that a knob would be for.
fn reservation_in(knob: &str) -> Option<&str> {
    let of_its_kind = knobs::knobs().filter(|(pattern, _)| knobs::matches(pattern, knob));
    let (before, after) = of_its_kind.filter_map(|(pattern, _)| pattern.split_once("<reservation>")).next()?;
    knob.get(before.len()..knob.len() - after.len())
}

struct KnownKnobs<'a> {
    config: &'a Config,
    groups: Vec<String>,
    /// The negotiator's knobs, for every level, side and group, by their upper case.
    knobs: BTreeMap<String, String>,
    /// Those that have a place for any text.
    patterns: Vec<&'static str>,
    /// What comes before a group's name, the longest first.
    group_prefixes: Vec<&'static str>,
}

impl<'a> KnownKnobs<'a> {
    fn new(config: &'a Config) -> Self {
        let groups = config.list("GROUP_NAMES").unwrap_or_default();
        let levels: Vec<String> = Level::ALL.map(Level::name).into_iter().chain(["DEFAULT"]).map(Into::into).collect();
        let reservations = config.list(timed::LIST).unwrap_or_default();
        let placeholders = [
            ("<group>", &groups[..]),
            ("<reservation>", &reservations),
            ("<level>", &levels),
            ("<side>", &["CLIENT".into(), "SERVER".into()]),
        ];
        let mut names = Vec::new();
        let mut patterns = Vec::new();
        let mut group_prefixes = Vec::new();
        for (pattern, _) in knobs::knobs() {
            group_prefixes.extend(pattern.strip_suffix("<group>"));
            match placeholders.iter().find(|(placeholder, _)| pattern.contains(placeholder)) {
                Some((placeholder, words)) => names.extend(words.iter().map(|word| pattern.replace(placeholder, word))),
                None if pattern.contains('<') => patterns.push(pattern),
                None => names.push(pattern.to_owned()),
            }
        }
        for kind in ["ALLOW", "DENY"] {
            names.extend(levels.iter().map(|level| format!("{kind}_{level}_{SUBSYSTEM}")));
        }
        group_prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.len()));
        let knobs = names.into_iter().map(|name| (name.to_ascii_uppercase(), name)).collect();
        Self { config, groups, knobs, patterns, group_prefixes }
    }

    fn unread_name(&self, origin: &Origin) -> Option<Finding> {
        let Origin { name, place, .. } = origin;
        let unprefixed = without_prefix(self.config, name);
        let plain = unprefixed.unwrap_or(name);
        if self.is_read(plain) || self.config.mentions(name) {
            return None;
        }
        let at = Location::new(Some(name), place);
        let consequence = "The line has no effect.".to_owned();
        if let Some((_, feature)) = REMOVED.iter().find(|(start, _)| plain.to_ascii_uppercase().starts_with(start)) {
            let problem = format!("{name} is obsolete: HTCondor no longer has {feature}.");
            let remedy = "Remove it.".to_owned();
            return Some(Finding { severity: Warning, rule: "obsolete", at, problem, consequence, remedy });
        }
        if let Some(meant) = self.meant(plain, unprefixed.is_some()) {
            let problem = format!("Nothing reads {name}.");
            let remedy = format!("Did you mean {meant}?");
            return Some(Finding { severity: Warning, rule: "misspelt", at, problem, consequence, remedy });
        }
        if let Some(group) = self.group_in(plain) {
            // Another negotiator's GROUP_NAMES may list it.
            return (!self.config.mentions(group)).then(|| Finding {
                severity: Warning,
                rule: "unlisted-group",
                at,
                problem: format!("{name} is for the group {group}, which GROUP_NAMES does not list."),
                consequence: "The line has no effect, and that group's jobs count toward its nearest ancestor.".into(),
                remedy: format!("Add {group} to GROUP_NAMES, or remove the line."),
            });
        }
        if let Some(reservation) = reservation_in(plain) {
            return (!self.config.mentions(reservation)).then(|| Finding {
                severity: Warning,
                rule: "unlisted-reservation",
                at,
                problem: format!("{name} is for the reservation {reservation}, which {} does not list.", timed::LIST),
                consequence,
                remedy: format!("Add {reservation} to {}, or remove the line.", timed::LIST),
            });
        }
        (unprefixed.is_some() || name.to_ascii_uppercase().starts_with("NEGOTIATOR_")).then(|| Finding {
            severity: Note,
            rule: "unknown-knob",
            at,
            problem: format!("The negotiator has no knob {plain}, and no other line uses it."),
            consequence,
            remedy: "Remove it, unless a program of your own reads it.".into(),
        })
    }

    /// Other configuration languages take quotes off, and have comments after a value.
    fn stray_text(&self, origin: &Origin) -> Option<Finding> {
        let Origin { name, raw, place } = origin;
        let plain = without_prefix(self.config, name).unwrap_or(name).to_ascii_uppercase();
        if !self.knobs.contains_key(&plain) || plain == "DEBUG_TIME_FORMAT" {
            return None;
        }
        let is_quoted = raw
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .is_some_and(|text| !text.contains(['"', '|']));
        let has_comment = raw.split('"').step_by(2).any(|unquoted| unquoted.contains(" #") || unquoted.contains("\t#"));
        let (what, remedy) = match (is_quoted, has_comment) {
            (true, _) => ("quotes are", "Take them off."),
            (_, true) => ("comment is", "Move it to a line of its own."),
            _ => return None,
        };
        Some(Finding {
            severity: Warning,
            rule: "stray-text",
            at: Location::new(Some(name), place),
            problem: format!("The {what} part of the value of {name}."),
            consequence: "Every HTCondor daemon takes the value as it is written.".into(),
            remedy: remedy.into(),
        })
    }

    fn is_read(&self, name: &str) -> bool {
        let upper = name.to_ascii_uppercase();
        // As in NEGOTIATOR_GPU_ARGS, for a second negotiator.
        let is_of = |daemon: &String| {
            let daemon = daemon.to_ascii_uppercase();
            daemon.contains(SUBSYSTEM) && daemon != SUBSYSTEM && upper.contains(&daemon)
        };
        self.knobs.contains_key(&upper)
            || self.patterns.iter().any(|pattern| knobs::matches(pattern, name))
            || READ_BY_OTHERS.split_whitespace().any(|other| other == upper)
            || self.config.raw_default(name).is_some()
            || self.config.mentions(name)
            || self.config.list("DAEMON_LIST").unwrap_or_default().iter().any(is_of)
    }

    fn meant(&self, name: &str, is_prefixed: bool) -> Option<String> {
        let upper = name.to_ascii_uppercase();
        let exact = |name: &str| self.knobs.get(name).cloned();
        if let Some((prefix, rest)) = upper.split_once('.')
            && let Some(knob) = exact(rest)
        {
            // NEGOTIATOR2 is another negotiator's local name.
            let is_misspelt = !prefix.starts_with(SUBSYSTEM) && !self.config.mentions(prefix);
            return nearest(prefix, [SUBSYSTEM]).filter(|_| is_misspelt).map(|_| format!("{SUBSYSTEM}.{knob}"));
        }
        if upper.starts_with("NEGOTIATOR") && upper["NEGOTIATOR".len()..].starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let long = self.knobs.values().map(String::as_str).filter(|knob| knob.len() >= SHORTEST);
        let near = nearest(name, long)
            .filter(|knob| self.is_same_group(name, knob) && !has_other_word(name, knob))
            .map(str::to_owned);
        let is_distinctive = is_prefixed || name.matches('_').count() >= 2 || upper.contains("PREEMPTION");
        near.or_else(|| exact(upper.strip_prefix("NEGOTIATOR_")?))
            .or_else(|| exact(&format!("NEGOTIATOR_{upper}")).filter(|_| is_distinctive))
            .or_else(|| exact(upper.strip_prefix("HOST").filter(|rest| rest.starts_with(['A', 'D']))?))
    }

    /// `GROUP_QUOTA_b` is no misspelling of `GROUP_QUOTA_a`, nor of a knob that the site sets too.
    fn is_same_group(&self, name: &str, knob: &str) -> bool {
        let Some(written) = self.group_in(name) else { return true };
        let Some(listed) = self.group_in(knob) else { return true };
        let is_listed = self.groups.iter().any(|group| group.eq_ignore_ascii_case(listed));
        !is_listed || (!self.config.is_set(knob) && (written.contains('_') || nearest(written, [listed]).is_some()))
    }

    fn group_in<'n>(&self, name: &'n str) -> Option<&'n str> {
        self.group_prefixes.iter().find_map(|prefix| {
            let (start, group) = name.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some(group)
        })
    }
}

/// Whether two near names differ in a short word, as `MIN` differs from `MAX`. That is another knob, and no slip.
fn has_other_word(name: &str, knob: &str) -> bool {
    let is_other = |(written, known): (&str, &str)| {
        let differing = written.chars().zip(known.chars()).filter(|(one, other)| !one.eq_ignore_ascii_case(other));
        written.len() == 3
            && known.len() == 3
            && differing.count() > 1
            && nearest(&format!("_{written}"), [&*format!("_{known}")]).is_none()
    };
    name.split('_').zip(knob.split('_')).any(is_other)
}

/// Other knobs are left alone: access lists, for one, often name macros that a site may or may not define.
fn undefined_macros(config: &Config, origin: &Origin) -> Vec<Finding> {
    let Origin { name, raw, place } = origin;
    let plain = without_prefix(config, name).unwrap_or(name).to_ascii_uppercase();
    let is_policy = ["NEGOTIATOR_", "PREEMPTION_", "GROUP_"].iter().any(|start| plain.starts_with(start));
    if !is_policy || !knobs::knobs().any(|(pattern, _)| knobs::matches(pattern, &plain)) {
        return Vec::new();
    }
    let is_name = |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    let macros = raw.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)).filter(is_name);
    let undefined = macros.filter(|used| !config.is_macro(used) && !used.eq_ignore_ascii_case("DOLLAR"));
    let finding = |used: &str| Finding {
        severity: Warning,
        rule: "undefined-macro",
        at: Location::new(Some(name), place),
        problem: format!("{name} uses $({used}), which is not defined."),
        consequence: "It expands to nothing.".into(),
        remedy: match nearest(used, config.names().iter().map(String::as_str)) {
            Some(meant) => format!("Did you mean $({meant})?"),
            None => format!("Define {used}, or write $({used}:) if it may be missing."),
        },
    };
    undefined.map(finding).collect()
}
