//! What is left out of saved ads. A site's own attributes have no list, so it is the unwanted that are named.

use classad::{Ad, Attribute, Name};
use foldhash::{HashMap, HashSet};
use tracing::warn;

use crate::tools::simulate::project;

// In these lists `*` stands for any text, and case is ignored.

/// Never saved, even if matching reads them.
const SECRET: &str = "Env PreEnv PostEnv *Environment *Args *Arguments *ClaimId* *AdminCapability \
    *password* *passwd* *passphrase* *secret* *apikey* *api_key* *accesskey* *access_key* *privatekey* *private_key* \
    EC2UserData* GceMetadata";

/// Always saved otherwise, whatever the resource is called.
const RESOURCES: &str = "Request* Consumption*";

/// Saved only if matching reads them: they name credentials, or may hold them.
const SENSITIVE: &str = "*token* *credential* *Key *Keys x509* OAuth* *Url *Urls";

/// The same, of jobs: commands, paths, addresses and free text.
const PERSONAL: &str = "*Cmd Iwd In Out Err *Log *LogFile *File *Files *Path *Dir SUBMIT_* Orig* TransferInput \
    TransferOutput* TransferCheckpoint TransferPlugins *Remaps *Destination ContainerImage* DockerImage SingularityImage \
    NotifyUser EmailAttributes JobDescription JobBatchName *Reason DAG* GridResource GridJobId *Addr \
    MATCH_* *Stats CommonInputFiles* _x_*";

/// Decides for each name once.
pub(super) struct Filter {
    /// The names that matching can read.
    read: HashSet<Name>,
    kinds: std::cell::RefCell<HashMap<Name, Kind>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Secret,
    Sensitive,
    Personal,
    Plain,
}

impl Filter {
    pub fn new<'a>(slots: impl Iterator<Item = &'a Ad>, jobs: &[Ad], policy: impl Iterator<Item = Name>) -> Self {
        let mut read: HashSet<Name> = policy.chain(["Requirements", "Rank"].map(Name::new)).collect();
        slots.for_each(|slot| read.extend(references(slot)));
        let roots: Vec<Name> = read.iter().cloned().collect();
        jobs.iter().for_each(|job| read.extend(references(&project(job, &roots))));
        Self { read, kinds: Default::default() }
    }

    pub fn job(&self, ad: &Ad) -> Ad {
        ad.iter().filter(|attribute| self.keeps(attribute, true)).cloned().collect()
    }

    /// For slots and submitters.
    pub fn daemon(&self, ad: &Ad) -> Ad {
        ad.iter().filter(|attribute| self.keeps(attribute, false)).cloned().collect()
    }

    fn keeps(&self, attribute: &Attribute, is_jobs: bool) -> bool {
        let name = attribute.name();
        let is_read = || self.read.contains(name);
        // As in `Tokens = 3`, a machine's resource.
        let has_no_text = || !attribute.text().contains(&b'"');
        let first_met = || {
            let kind = kind(name.as_str());
            if kind == Kind::Secret && is_read() {
                warn!("matching reads {}, but it may hold a secret and is not saved", name.as_str().escape_debug());
            }
            kind
        };
        match *self.kinds.borrow_mut().entry(name.clone()).or_insert_with(first_met) {
            _ if attribute.is_private() => false,
            Kind::Secret => false,
            Kind::Sensitive => is_read() || has_no_text(),
            Kind::Personal => !is_jobs || is_read() || has_no_text(),
            Kind::Plain => true,
        }
    }
}

fn references(ad: &Ad) -> impl Iterator<Item = Name> {
    ad.iter().flat_map(Attribute::references).map(|reference| reference.name.clone())
}

fn kind(name: &str) -> Kind {
    let name = name.to_ascii_lowercase();
    let fits = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => name.contains(pattern.trim_matches('*')),
        (Some(end), None) => name.ends_with(end),
        (None, Some(start)) => name.starts_with(start),
        (None, None) => name == pattern,
    };
    let lists =
        [(SECRET, Kind::Secret), (RESOURCES, Kind::Plain), (SENSITIVE, Kind::Sensitive), (PERSONAL, Kind::Personal)];
    let found = lists.into_iter().find(|(list, _)| list.to_ascii_lowercase().split(' ').any(fits));
    found.map_or(Kind::Plain, |(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::warnings::warnings;

    fn ad(lines: &str) -> Ad {
        lines.split("; ").map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
    }

    fn names(ad: &Ad) -> String {
        let mut names: Vec<&str> = ad.iter().map(|attribute| attribute.name().as_str()).collect();
        names.sort_unstable();
        names.join(" ")
    }

    #[test]
    fn secrets_go_and_what_matching_or_an_experiment_can_need_stays() {
        let slot = ad(
            r#"Start = TARGET.Cmd == "a" && TARGET.Args == ""; PublicClaimId = "x"; ApiToken = "x"; HasToken = true; ConsumptionTokens = size("a"); StartdIpAddr = "x""#,
        );
        let job = ad(
            r#"Cmd = "a"; Args = "x"; ENVIRONMENT = "x"; Iwd = "x"; TransferInput = "x"; DbPassword = "x"; MyToken = "x"; ClaimId = "x"; x509UserProxyVOName = "cms"; AuthTokenSubject = "ann"; QDate = 1; RequestGpus = 1; Project = "p"; PreEnv = "x"; PostEnv = "x"; GceMetadata = "x"; Requirements = Mine; Mine = ContainerImage == "i"; ContainerImage = "i""#,
        );
        let filter =
            Filter::new([&slot].into_iter(), std::slice::from_ref(&job), [Name::new("AuthTokenSubject")].into_iter());
        let said = warnings(|| {
            let kept = "AuthTokenSubject Cmd ContainerImage Mine Project QDate RequestGpus Requirements";
            assert_eq!(names(&filter.job(&job)), kept);
        });
        assert_eq!(said, ["matching reads Args, but it may hold a secret and is not saved"]);
        assert_eq!(names(&filter.daemon(&slot)), "ConsumptionTokens HasToken Start StartdIpAddr");
    }
}
