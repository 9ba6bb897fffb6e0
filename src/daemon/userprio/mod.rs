//! The commands of `condor_userprio`.

mod ads;
mod changes;
#[cfg(test)]
#[path = "../../../tests/unit/daemon/userprio/tests.rs"]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use ads::accounting_ads;
use classad::{Ad, Context};
use tracing::{error, info, warn};

use crate::daemon::accountant_file::AccountantFile;
use cedar::{self, Commands, Connection, Incoming, Level, Request, Version};
use engine::fairshare::{Accountant, Field, Lease};
use engine::pool::is_valid_name;

/// Older tools expect no answer to SET_PRIORITYFACTOR.
const ANSWERS_FACTOR_SINCE: Version = Version(8, 9, 9);
/// How long a query may be evaluated. Each record has the evaluator's limit to itself, and there are thousands.
const QUERY_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy)]
enum Action {
    /// A field, and its name in the log.
    SetReal(Field, &'static str),
    SetInteger(Field, &'static str),
    SetFactor,
    Manage(Lease),
    ResetUsage,
    ResetAllUsage,
    Delete,
    ListResources,
    Table {
        roll_up: bool,
    },
    Query,
}

const COMMANDS: [(i32, &str, Action); 17] = [
    (449, "SET_PRIORITY", Action::SetReal(Field::Priority, "priority")),
    (459, "SET_PRIORITYFACTOR", Action::SetFactor),
    (525, "SET_CEILING", Action::SetInteger(Field::Ceiling, "ceiling")),
    (530, "SET_FLOOR", Action::SetInteger(Field::Floor, "floor")),
    (532, "MANAGE_CEILING", Action::Manage(Lease::Ceiling)),
    (533, "MANAGE_FLOOR", Action::Manage(Lease::Floor)),
    (534, "MANAGE_PRIORITY_FACTOR", Action::Manage(Lease::Factor)),
    (494, "SET_ACCUMUSAGE", Action::SetReal(Field::WeightedAccumulatedUsage, "accumulated usage")),
    (495, "SET_BEGINTIME", Action::SetInteger(Field::BeginUsageTime, "begin usage time")),
    (496, "SET_LASTTIME", Action::SetInteger(Field::LastUsageTime, "last usage time")),
    (458, "RESET_USAGE", Action::ResetUsage),
    (460, "RESET_ALL_USAGE", Action::ResetAllUsage),
    (482, "DELETE_USER", Action::Delete),
    (463, "GET_RESLIST", Action::ListResources),
    (451, "GET_PRIORITY", Action::Table { roll_up: false }),
    (514, "GET_PRIORITY_ROLLUP", Action::Table { roll_up: true }),
    (78, "QUERY_ACCOUNTING_ADS", Action::Query),
];

/// Adds these commands, with their levels, to a server's table.
pub fn register(commands: Commands) -> Commands {
    COMMANDS.into_iter().fold(commands, |commands, (number, name, action)| match action {
        Action::SetFactor => commands.add_authenticated(number, name, &[Level::Write]),
        Action::ListResources | Action::Table { .. } | Action::Query => commands.add(number, name, &[Level::Read]),
        _ => commands.add(number, name, &[Level::Administrator]),
    })
}

/// Whether a command is one of these, and does more than read.
pub fn changes_accounts(command: i32) -> bool {
    !matches!(action_of(command), None | Some(Action::ListResources | Action::Table { .. } | Action::Query))
}

fn action_of(command: i32) -> Option<Action> {
    COMMANDS.iter().find(|(number, ..)| *number == command).map(|&(.., action)| action)
}

/// What the commands work on.
#[derive(Clone)]
pub struct Service {
    /// The accounts.
    pub file: Arc<AccountantFile>,
    /// The clock and the user maps.
    pub context: Arc<dyn Context + Send>,
    /// `NEGOTIATOR_CLASSAD_USER_MAP_NAMES`.
    pub user_map_names: Vec<String>,
}

impl Service {
    /// Reads a request, carries it out, saves any change, and answers if the command has an answer.
    pub async fn serve(&self, request: &mut Request) -> cedar::Result<()> {
        let unknown = || cedar::Error::Protocol(format!("command {} is not about accounting", request.command));
        let action = action_of(request.command).ok_or_else(unknown)?;
        let connection = &mut request.connection;
        match action {
            Action::SetReal(field, words) => {
                let (name, mut rest) = read_name(connection).await?;
                let value = finite(rest.double()?)?;
                info!("Setting the {words} of {name} to {value:.6}");
                self.change(|accountant| accountant.set(&name, field, value)).await;
            }
            Action::SetInteger(field, words) => {
                let (name, mut rest) = read_name(connection).await?;
                let value = rest.int()?;
                info!("Setting the {words} of {name} to {value}");
                self.change(|accountant| accountant.set(&name, field, value as f64)).await;
            }
            Action::SetFactor => self.set_factor(request).await?,
            Action::Manage(lease) => {
                let asked = connection.receive().await?.ad()?;
                let done =
                    self.change(|accountant| changes::manage(accountant, lease, &asked, self.context.now())).await;
                if let Err(why) = &done {
                    warn!("{} rejected: {why}", request.name());
                }
                let mut answer = Ad::new();
                answer.set("Success", done.is_ok());
                answer.set("ErrorString", done.err().unwrap_or_default());
                send(&mut request.connection, &answer).await?;
            }
            Action::ResetUsage => {
                let (name, _) = read_name(connection).await?;
                info!("Resetting the usage of {name}");
                self.change(|accountant| accountant.reset_usage(&name, self.context.now())).await;
            }
            Action::ResetAllUsage => {
                info!("Resetting the usage of all users");
                self.change(|accountant| accountant.reset_all_usage(self.context.now())).await;
            }
            Action::Delete => {
                // Any name will do: a slot ad can make up one that could not be set.
                let name = connection.receive().await?.string()?;
                info!("Deleting accounting record of {name}");
                self.change(|accountant| accountant.delete(&name)).await;
            }
            Action::ListResources => {
                let name = connection.receive().await?.string()?;
                let list = ads::resource_list(&self.file.lock(), &name);
                connection.send(connection.message().ad_without_types(&list)).await?;
            }
            Action::Table { roll_up } => {
                info!("Getting state information from the accountant");
                let table = ads::priority_table(&self.file.lock(), roll_up);
                connection.send(connection.message().ad_without_types(&table)).await?;
            }
            Action::Query => self.query(request).await?,
        }
        Ok(())
    }

    async fn set_factor(&self, request: &mut Request) -> cedar::Result<()> {
        let (name, mut rest) = read_name(&mut request.connection).await?;
        let factor = finite(rest.double()?)?;
        let allowed = if request.allows(Level::Administrator).await {
            Ok(())
        } else {
            let identity = request.is_authenticated().then(|| request.identity());
            changes::may_set_factor(identity, &name, &self.user_map_names, &*self.context)
        };
        let mut answer = Ad::new();
        match allowed {
            Ok(()) => {
                info!("Setting the priority factor of {name} to {factor:.6}");
                self.change(|accountant| accountant.set(&name, Field::PriorityFactor, factor)).await;
                answer.set("ErrorCode", 0);
            }
            Err(refusal) => {
                warn!("Failed to set priority factor: {refusal}");
                answer.set("ErrorCode", refusal.code());
                answer.set("ErrorString", refusal.to_string());
            }
        }
        if request.connection.peer_version().is_some_and(|version| version >= ANSWERS_FACTOR_SINCE) {
            send(&mut request.connection, &answer).await?;
        }
        Ok(())
    }

    async fn query(&self, request: &mut Request) -> cedar::Result<()> {
        let query = request.connection.receive().await?.ad()?;
        let turn = request.slow_work_permit().await?;
        let connection = &mut request.connection;
        // A reader's expression may be slow, so it holds neither the accountant nor a thread that cycles need.
        let all = ads::of_all_records(&self.file.lock());
        let context = Arc::clone(&self.context);
        let deadline = Instant::now() + QUERY_TIME;
        let selecting = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let in_time = all.into_iter().take_while(|_| Instant::now() < deadline);
            ads::select(in_time, &query, &*context)
        });
        let selected = selecting.await.map_err(std::io::Error::other)?;
        if Instant::now() >= deadline {
            return Err(cedar::Error::Timeout(QUERY_TIME));
        }
        let mut answer = connection.message();
        for ad in selected {
            answer.int(1).public_ad(&ad);
        }
        connection.send(answer.int(0)).await
    }

    /// Makes a change, and waits until it is on disk.
    async fn change<T>(&self, change: impl FnOnce(&mut Accountant) -> T) -> T {
        let result = change(&mut self.file.lock());
        let file = Arc::clone(&self.file);
        if let Err(cause) = tokio::task::spawn_blocking(move || file.save()).await {
            error!("Saving the accountant's file was cut short: {cause}");
        }
        result
    }
}

/// Reads a request that starts with a name, and returns the name and the rest.
async fn read_name(connection: &mut Connection) -> cedar::Result<(String, Incoming)> {
    let mut incoming = connection.receive().await?;
    let name = incoming.string()?;
    if !is_valid_name(&name) {
        return Err(cedar::Error::Protocol(format!("the name {name:?} is empty or holds white space")));
    }
    Ok((name, incoming))
}

fn finite(value: f64) -> cedar::Result<f64> {
    value.is_finite().then_some(value).ok_or_else(|| cedar::Error::Protocol(format!("{value} is not a finite number")))
}

async fn send(connection: &mut Connection, ad: &Ad) -> cedar::Result<()> {
    connection.send(connection.message().ad(ad)).await
}
