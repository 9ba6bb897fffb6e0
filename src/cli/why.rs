//! `negotiator why`: asks the running daemon, or a cycle on a folder of files.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::history::Source;
use super::negotiator::Asked;
use super::progress::Progress;
use super::simulate::parse_setting;
use super::warnings::printing_warnings;
use super::{Outcome, runtime};
use crate::config::{Config, LoadOptions};
use crate::daemon::history::{Query, parse_time};
use crate::daemon::why::{self, Reply};
use crate::tools::image::folder::{self, Folder};
use crate::tools::{simulate, submit_file};
use engine::explain::{JobId, PastAnswer, Question, Submission};

#[derive(clap::Args)]
#[command(after_help = "With no JOB, --slot, --user, --group or --submit it sums up the pool's idle jobs by cause.\n\
                        The daemon is found through COLLECTOR_HOST, and needs you to have READ authorization.")]
pub struct Arguments {
    /// The job, such as 12.0
    #[arg(group = "subject")]
    job: Option<String>,
    /// The job's schedd, if several have a job with that id
    #[arg(long, value_name = "SCHEDD", requires = "job", conflicts_with_all = ["slot", "user", "group", "submit"])]
    name: Option<String>,
    /// Explain what became of this slot
    #[arg(long, value_name = "NAME", group = "subject")]
    slot: Option<String>,
    /// Explain what this submitter gets
    #[arg(long, value_name = "NAME", group = "subject")]
    user: Option<String>,
    /// Explain what this accounting group gets
    #[arg(long, value_name = "NAME", group = "subject")]
    group: Option<String>,
    /// Tell whether these jobs would start now, wait, or never run. FILE is a submit file, or the output of
    /// `condor_submit -dry-run`. Nothing is submitted
    #[arg(long, value_name = "FILE", group = "subject")]
    submit: Option<PathBuf>,
    /// Print the answer as a JSON object
    #[arg(long)]
    json: bool,
    /// Show the clauses that pass too
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,
    /// Answer from the history, for this time: Unix seconds, a date and time, or such as "8h ago"
    #[arg(long, value_name = "TIME", conflicts_with_all = ["slot", "submit"], allow_hyphen_values = true)]
    at: Option<String>,
    #[command(flatten)]
    source: Source,
    /// Ask about one cycle on this folder, as simulate runs it, and contact no daemon
    #[arg(long, value_name = "DIR", conflicts_with_all = ["at", "history", "negotiator"])]
    snapshot: Option<PathBuf>,
    /// With --snapshot, negotiate as if it were this time, in Unix seconds [default: when the snapshot was taken]
    #[arg(long, value_name = "SECONDS", requires = "snapshot")]
    now: Option<u32>,
    /// With --snapshot, negotiate with this knob; may be repeated
    #[arg(long, value_name = "KNOB=VALUE", value_parser = parse_setting, requires = "snapshot")]
    set: Vec<(String, String)>,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let Arguments { job, name, slot, user, group, submit, json, verbose, at, source, snapshot, now, set } = arguments;
    let job = job.as_deref().map(str::parse::<JobId>).transpose()?.map(|id| Question::Job { id, schedd: name });
    let submission = submit.map(|file| submission(&file, snapshot.as_deref())).transpose()?;
    let subjects = [job, submission, slot.map(Question::Slot), user.map(Question::User), group.map(Question::Group)];
    let question = subjects.into_iter().flatten().next().unwrap_or(Question::Pool);
    let reply = match snapshot {
        Some(folder) => ask_offline(&folder, now.map(i64::from), &set, &question)?,
        None if at.is_some() || source.history.is_some() => ask_history(&source, question, at.as_deref())?,
        None => runtime()?.block_on(ask_daemon(source.negotiator.as_deref(), &question))?,
    };
    let text = reply.verbose.filter(|_| verbose).unwrap_or(reply.text);
    writeln!(out, "{}", if json { &reply.json } else { text.trim_end() })?;
    Ok(ExitCode::SUCCESS)
}

/// A snapshot may be of another pool, so the owner's domain and the schedd are then the snapshot's.
fn submission(file: &Path, snapshot: Option<&Path>) -> Result<Question, Box<dyn Error>> {
    let host = Config::load(&LoadOptions::default());
    let jobs = printing_warnings(|| submit_file::read(file, host.as_ref().ok()))?;
    let mut access_point = host.as_ref().map(submit_file::access_point).unwrap_or_default();
    if snapshot.is_some() {
        access_point.schedd = None;
    }
    let pool = match snapshot {
        Some(snapshot) => folder::load_config(snapshot, &[])?,
        None => host?,
    };
    let jobs = submit_file::alike(jobs, &pool.string("UID_DOMAIN")?.unwrap_or_default());
    Ok(Question::Submission(Submission::new(jobs, access_point, snapshot.is_some())))
}

pub(super) fn ask_offline(
    folder: &Path,
    now: Option<i64>,
    set: &[(String, String)],
    question: &Question,
) -> Result<Reply, Box<dyn Error>> {
    let _progress = Progress::spinner("Negotiating");
    let answer = printing_warnings(|| {
        simulate::check_overrides(folder, set, simulate::Span::OneCycle)?;
        let scenario = Folder::load_for_one_cycle(folder, now, set)?.into_scenario()?;
        Ok::<_, Box<dyn Error>>(simulate::why(scenario, question)?)
    })?;
    let json = serde_json::to_string_pretty(&answer)?;
    Ok(Reply { text: answer.to_string(), json, verbose: Some(format!("{answer:#}")) })
}

pub(super) async fn ask_daemon(name: Option<&str>, question: &Question) -> Result<Reply, Box<dyn Error>> {
    let asked = Asked::find(name).await?;
    Ok(why::call(&asked.client, &asked.address, question).await.map_err(|error| asked.failure("why", &error))??)
}

fn ask_history(source: &Source, question: Question, at: Option<&str>) -> Result<Reply, Box<dyn Error>> {
    let at = parse_time(at.unwrap_or("now"))?;
    let answer: PastAnswer = source.ask(&Query::Why { question, at, jobs: Vec::new() })?;
    Ok(Reply { text: answer.to_string(), json: serde_json::to_string_pretty(&answer)?, verbose: None })
}
