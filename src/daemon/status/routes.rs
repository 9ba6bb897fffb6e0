//! What each request gets.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use prometheus_client::encoding::prometheus_text;
use tokio::sync::watch;

use super::counters::Counters;
use super::kept::Kept;
use super::pace::{Pace, Undone};
use super::vitals::{Health, Vitals};
use super::{DemandService, HttpAddress, metrics, page};
use crate::daemon::history::plots::Choices;
use crate::daemon::history::{Query, parse_time};
use crate::daemon::why::{Asker, WhyService};
use engine::cycle::Record;
use engine::explain::{Effort, Idle, Overview, PastAnswer, Question, Unanswered, idle_by_cause, overview};
use engine::words::printable;
use sys::lock;
use sys::time::unix_time;

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const HTML: &str = "text/html; charset=utf-8";

/// On an answer of `/why`: when the cycle that it rests on began, in Unix seconds.
const CYCLE_HEADER: &str = "negotiator-cycle";
/// On a refusal, so that the page can tell our sentence from a proxy's error page.
const REFUSAL_HEADER: &str = "negotiator-refusal";

/// How long a request may wait for its answer.
const PATIENCE: Duration = Duration::from_secs(50);

type Response = hyper::Response<Full<Bytes>>;

/// What all requests share.
pub struct Site {
    why: WhyService,
    demand: Option<Arc<DemandService>>,
    vitals: Mutex<Vitals>,
    /// For the figures. They have their own pace, so that a scrape never waits for a question.
    figures: Pace,
    questions: Pace,
    /// A click on a plot asks a question, which should not wait for the rest after drawing it.
    plots: Pace,
    /// The body of `/idle.json`.
    causes: Kept<Bytes>,
    /// The same causes for `/metrics`, which must not wait for the queue of questions.
    idle_jobs: Kept<Vec<Idle>>,
    /// When somebody last asked about our health.
    health_question: watch::Sender<Option<Instant>>,
}

/// An answer of one sentence.
struct Refusal(StatusCode, String);

impl Site {
    /// Before the first cycle.
    pub fn new(why: WhyService, demand: Option<Arc<DemandService>>) -> Self {
        let vitals = Mutex::new(Vitals::new(Instant::now()));
        Self {
            why,
            demand,
            vitals,
            figures: Pace::default(),
            questions: Pace::default(),
            plots: Pace::default(),
            causes: Kept::new(),
            idle_jobs: Kept::new(),
            health_question: watch::Sender::new(None),
        }
    }

    /// The service's loop takes this lock too, so hold it only to copy.
    pub fn vitals(&self) -> MutexGuard<'_, Vitals> {
        lock(&self.vitals)
    }

    /// What `read` makes of the last cycle.
    pub fn last_cycle<T>(&self, read: impl FnOnce(&Record) -> T) -> Option<T> {
        self.why.last_cycle(read)
    }

    /// The time of each question about our health.
    pub fn health_questions(&self) -> watch::Receiver<Option<Instant>> {
        self.health_question.subscribe()
    }

    /// Answers a request. With `only_as`, its `Host` must be a name of that address.
    pub async fn respond(self: &Arc<Self>, request: &Parts, only_as: Option<&HttpAddress>) -> Response {
        let late = |_| Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the answer took too long"));
        let outcome = tokio::time::timeout(PATIENCE, self.route(request, only_as)).await.unwrap_or_else(late);
        outcome.unwrap_or_else(|Refusal(status, sentence)| {
            let mut refusal = response(status, TEXT, printable(&sentence) + "\n");
            refusal.headers_mut().insert(REFUSAL_HEADER, 1.into());
            refusal
        })
    }

    async fn route(self: &Arc<Self>, request: &Parts, only_as: Option<&HttpAddress>) -> Result<Response, Refusal> {
        // No browser leaves the header out, but some health checks do.
        let mut hosts = request.headers.get_all(header::HOST).iter();
        if only_as.is_some_and(|address| hosts.any(|host| !address.is_named_by(host.as_bytes()))) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "this server is on loopback: call it localhost"));
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this server is read-only"));
        }
        if ["/healthz", "/status.json"].contains(&request.uri.path()) {
            self.health_question.send_replace(Some(Instant::now()));
        }
        let (kind, body) = match request.uri.path() {
            "/" => (HTML, Bytes::from_static(page::HTML.as_bytes())),
            "/healthz" => (TEXT, self.health()?),
            "/metrics" => (prometheus_text::CONTENT_TYPE, self.with_demand(self.figures(Self::metrics).await?).await),
            "/why" => return self.why(request.uri.query().unwrap_or_default()).await,
            "/status.json" => (JSON, self.figures(Self::status).await?),
            "/history.json" => (JSON, self.plots(request.uri.query().unwrap_or_default()).await?),
            "/idle.json" => (JSON, self.causes().await?),
            _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "try /, /metrics, /healthz or /why?q=12.0")),
        };
        Ok(response(StatusCode::OK, kind, body))
    }

    fn health(&self) -> Result<Bytes, Refusal> {
        let Health { is_healthy, cause } = self.vitals().health(Instant::now());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        match is_healthy {
            true => Ok(format!("ok{cause}\n").into()),
            false => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("unhealthy{cause}"))),
        }
    }

    fn status(&self) -> String {
        let vitals = self.vitals().clone();
        page::status(&vitals, self.why.overview(), unix_time())
    }

    fn metrics(&self) -> String {
        let vitals = self.vitals().clone();
        let cycles = vitals.totals.finished;
        let pool = self.last_cycle(|record| {
            let start = Instant::now();
            let replay = || self.idle_jobs.keep(idle_by_cause(record, Effort::Replayed), cycles, start);
            Overview { idle: self.idle_jobs.get(cycles).unwrap_or_else(replay), ..overview(record) }
        });
        metrics::render(vitals, pool, Counters(self.why.history().totals()))
    }

    async fn figures(self: &Arc<Self>, render: fn(&Self) -> String) -> Result<Bytes, Refusal> {
        let site = Arc::clone(self);
        let work = move || render(&site);
        let text = self.figures.run(async { tokio::task::spawn_blocking(work).await }).await?;
        Ok(text.map_err(|_| Undone::Failed)?.into())
    }

    async fn with_demand(&self, metrics: Bytes) -> Bytes {
        let has_idle_jobs = self.last_cycle(|record| record.pool.submitters.iter().any(|each| each.idle_jobs > 0));
        match self.demand.as_ref().zip(has_idle_jobs) {
            Some((demand, has_idle_jobs)) => [metrics, demand.metrics(has_idle_jobs).await.into()].concat().into(),
            None => metrics,
        }
    }

    async fn why(&self, query: &str) -> Result<Response, Refusal> {
        let mut text = Default::default();
        let mut is_verbose = false;
        let mut at = None;
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "q" => text = value,
                "at" => at = Some(parse_time(&value).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?),
                "verbose" => is_verbose = true,
                _ => return Err(Refusal::new(StatusCode::BAD_REQUEST, "ask as in /why?q=12.0 or /why?q=user+ann")),
            }
        }
        let question = text.parse()?;
        let why = self.why.clone();
        if let Some(at) = at {
            let query = Query::Why { question, at, jobs: Vec::new() };
            let json = self.questions.run(async move { why.ask_history(Asker::Stranger, query).await }).await??;
            let answer: PastAnswer = serde_json::from_str(&json).map_err(|_| Undone::Failed)?;
            return Ok(response(StatusCode::OK, TEXT, answer.to_string()));
        }
        let answer = self.questions.run(async move { why.ask(Asker::Stranger, question).await }).await??;
        let text = if is_verbose { format!("{answer:#}") } else { answer.to_string() };
        let mut response = response(StatusCode::OK, TEXT, text);
        response.headers_mut().insert(CYCLE_HEADER, answer.cycle.into());
        Ok(response)
    }

    async fn plots(&self, query: &str) -> Result<Bytes, Refusal> {
        let choices = Choices::parse(query).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
        let why = self.why.clone();
        Ok(self.plots.run(async move { why.ask_history(Asker::Stranger, Query::Plots(choices)).await }).await??.into())
    }

    async fn causes(self: &Arc<Self>) -> Result<Bytes, Refusal> {
        let site = Arc::clone(self);
        match self.kept_causes() {
            Some(body) => Ok(body),
            None => Ok(self.questions.run(async move { site.find_causes().await }).await??),
        }
    }

    fn kept_causes(&self) -> Option<Bytes> {
        let cycles = self.vitals().totals.finished;
        self.causes.get(cycles)
    }

    async fn find_causes(&self) -> Result<Bytes, Unanswered> {
        // Another page may have had its turn meanwhile.
        if let Some(body) = self.kept_causes() {
            return Ok(body);
        }
        let cycles = self.vitals().totals.finished;
        let start = Instant::now();
        let body = Bytes::from(page::causes(&self.why.ask(Asker::Stranger, Question::Pool).await?));
        Ok(self.causes.keep(body, cycles, start))
    }
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    for (name, value) in [
        ("content-type", kind),
        ("content-security-policy", page::POLICY.as_str()),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("allow", "GET, HEAD"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Refusal {
    fn new(status: StatusCode, sentence: impl Display) -> Self {
        Self(status, sentence.to_string())
    }
}

impl From<Undone> for Refusal {
    fn from(undone: Undone) -> Self {
        match undone {
            Undone::Busy => Self::new(StatusCode::TOO_MANY_REQUESTS, undone),
            Undone::Failed => Self::new(StatusCode::INTERNAL_SERVER_ERROR, undone),
        }
    }
}

impl From<Unanswered> for Refusal {
    fn from(unanswered: Unanswered) -> Self {
        let status = match unanswered {
            Unanswered::NoSuchJob(_) | Unanswered::Unknown { .. } | Unanswered::NotInHistory(_) => {
                StatusCode::NOT_FOUND
            }
            Unanswered::NoCycle | Unanswered::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, unanswered)
    }
}
