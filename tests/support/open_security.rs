//! Settings under which anybody on loopback may do anything.

use cedar::security::Requirement;
use cedar::{Level, Settings};

/// Over encrypted connections.
pub fn permissive() -> Settings {
    let mut settings = Settings::default();
    for level in Level::ALL {
        settings.security.access.allow(level, vec!["*".parse().unwrap()]);
    }
    settings
}

/// In the clear.
pub fn unencrypted() -> Settings {
    let mut settings = permissive();
    for level in Level::ALL {
        let policy = settings.security.policy_mut(level);
        [policy.authentication, policy.encryption, policy.integrity] = [Requirement::Never; 3];
    }
    settings
}
