//! Reading a history, which a daemon may be writing meanwhile.

use std::fmt::Display;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;
use nix::unistd::{AccessFlags, access};
use rusqlite::{Connection, OpenFlags, Row};
use serde::{Deserialize, Serialize};

use super::prune::Horizons;
use super::{APPLICATION_ID, Error, FORMAT, Figures, HOUR, MINUTE, Series, SeriesKind, beside, floor};
use engine::explain::usage::Quantity;
use engine::words::utc;

/// A moment up to so many seconds after the last commit is answered from that.
const LONGEST_LAG: i64 = 10;

/// The file as it was when it was opened.
pub struct Reader {
    connection: Connection,
    horizons: Horizons,
    /// In order, and apart.
    coverage: Vec<Range<i64>>,
}

/// Which part of the history is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    /// The figures by the minute or the hour.
    Figures,
    /// Verdicts, matches, claims and jobs.
    Details,
}

/// A span of time within the history, in Unix seconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub start: i64,
    pub end: i64,
    pub gaps: Vec<Gap>,
}

/// A time of which nothing is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub start: i64,
    pub end: i64,
}

impl Period {
    /// Its length without the gaps.
    pub fn recorded_seconds(&self) -> i64 {
        self.end - self.start - self.gaps.iter().map(|gap| gap.end - gap.start).sum::<i64>()
    }
}

impl Reader {
    /// Changes nothing, and leaves no file behind.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause: &dyn Display| Error::Unreadable { path: path.to_owned(), cause: cause.to_string() };
        // Opening and closing the file here would drop the locks that SQLite holds on it for this process.
        access(path, AccessFlags::R_OK).map_err(|error| unreadable(&error.desc()))?;
        let real_path = path.canonicalize().map_err(|error| unreadable(&error))?;
        if !real_path.is_file() {
            return Err(unreadable(&"it is not a file"));
        }
        let connection = connect(&real_path).map_err(|error| unreadable(&error))?;
        let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
        match number("application_id").and_then(|id| Ok((id, number("user_version")?))) {
            Ok((APPLICATION_ID, FORMAT)) => Self::load(connection).map_err(|error| unreadable(&error)),
            Ok((APPLICATION_ID, format)) => Err(unreadable(&format!("it has format {format}, of a later release"))),
            Ok(_) => Err(unreadable(&"it is not a negotiator's history")),
            Err(error) => Err(unreadable(&error)),
        }
    }

    fn load(connection: Connection) -> rusqlite::Result<Self> {
        connection.execute_batch("PRAGMA temp_store = MEMORY; BEGIN")?;
        let horizons = Horizons::read(&connection)?;
        let mut coverage: Vec<Range<i64>> = Vec::new();
        let mut select = connection.prepare("SELECT start, end FROM coverage ORDER BY start")?;
        for span in select.query_map([], |row| Ok(row.get(0)?..row.get(1)?))? {
            let span = span?;
            match coverage.last_mut().filter(|last| span.start <= last.end) {
                Some(last) => last.end = last.end.max(span.end),
                None => coverage.push(span),
            }
        }
        drop(select);
        Ok(Self { connection, horizons, coverage })
    }

    /// For queries on the tables that `docs/history.md` describes.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The part of `since..until` that the history has.
    pub fn period(&self, since: i64, until: i64, kept: Kept) -> Result<Period, Error> {
        let whole = self.whole(kept)?;
        if since > until {
            Err(Error::not_in_history(format!(
                "the period would begin at {}, after its end at {}",
                utc(since),
                utc(until)
            )))
        } else if until < whole.start {
            Err(outside(until, &whole))
        } else if since > whole.end + LONGEST_LAG {
            Err(outside(since, &whole))
        } else {
            Ok(self.within(since.clamp(whole.start, whole.end)..until.min(whole.end)))
        }
    }

    /// The moment from which a question about `time` is answered: itself, unless it is a little after the last commit.
    pub(super) fn moment(&self, time: i64, kept: Kept) -> Result<i64, Error> {
        let whole = self.whole(kept)?;
        if !(whole.start..=whole.end + LONGEST_LAG).contains(&time) {
            return Err(outside(time, &whole));
        }
        match self.within(whole.clone()).gaps.iter().find(|gap| gap.start < time && time < gap.end) {
            Some(gap) => Err(Error::not_in_history(format!(
                "{} is in a gap of the history, from {} to {}, when the negotiator was not running, did not see the \
                 pool or could not write",
                utc(time),
                utc(gap.start),
                utc(gap.end)
            ))),
            None => Ok(time.min(whole.end)),
        }
    }

    /// Whether a gap begins at this moment, so that the rows which end then have not ended for a cause.
    pub(super) fn is_last_moment(&self, time: i64) -> bool {
        self.coverage.iter().any(|span| span.end == time)
    }

    /// The minute that `time` lies in, or the hour if its minutes are gone.
    pub(super) fn around(&self, time: i64) -> Period {
        let time = time - i64::from(self.is_last_moment(time));
        let step = if time >= self.horizons.minutes { MINUTE } else { HOUR };
        self.within(floor(time, step)..floor(time, step) + step)
    }

    pub(super) fn whole(&self, kept: Kept) -> Result<Range<i64>, Error> {
        let horizon = match kept {
            Kept::Figures => self.horizons.hours,
            Kept::Details => self.horizons.details,
        };
        let ends = self.coverage.first().zip(self.coverage.last());
        let whole = ends.map(|(first, last)| first.start.max(horizon)..last.end).filter(|it| it.start <= it.end);
        whole.ok_or_else(|| Error::not_in_history("the history has no cycle yet".into()))
    }

    /// Any span, with what is not covered of it.
    pub(super) fn within(&self, span: Range<i64>) -> Period {
        let mut gaps = Vec::new();
        let mut start = span.start;
        for covered in self.coverage.iter().filter(|it| it.end > span.start && it.start < span.end) {
            gaps.push(Gap { start, end: covered.start });
            start = covered.end;
        }
        gaps.push(Gap { start, end: span.end });
        gaps.retain(|gap| gap.start < gap.end);
        Period { start: span.start, end: span.end, gaps }
    }

    /// Shows each row of the period once, with its span. Of a row that reaches beyond the period, a part is shown.
    ///
    /// Whole hours are read as such, unless the caller wants a `resolution` of fewer seconds and has minutes for it.
    pub fn visit_figures(
        &self,
        period: &Period,
        resolution: i64,
        mut visit: impl FnMut(&Series, Range<i64>, &Figures),
    ) -> Result<(), Error> {
        let Period { start, end, .. } = *period;
        let Horizons { minutes, rolled_up, .. } = self.horizons;
        let ceiling = |time| floor(time + HOUR - 1, HOUR);
        let first_hour = if floor(start, HOUR) >= minutes { ceiling(start) } else { floor(start, HOUR) };
        let last_hour = if floor(end, HOUR) >= minutes { floor(end, HOUR) } else { ceiling(end) };
        let last_hour = last_hour.min(if resolution < HOUR { minutes } else { rolled_up });
        let parts = match first_hour < last_hour {
            true => vec![(MINUTE, start..first_hour), (HOUR, first_hour..last_hour), (MINUTE, last_hour..end)],
            false => vec![(MINUTE, start..end)],
        };
        let series = self.series()?;
        for table in ["figures", "waits"] {
            let read = if table == "figures" { figures_of } else { waits_of };
            let sql = format!("SELECT * FROM {table} WHERE step = ? AND start >= ? AND start < ?");
            let mut select = self.connection.prepare(&sql)?;
            for (step, span) in parts.iter().filter(|(_, span)| !span.is_empty()) {
                let mut rows = select.query([*step, floor(span.start, *step), span.end])?;
                let mut edge: Option<(i64, f64)> = None;
                while let Some(row) = rows.next()? {
                    let Some(series) = series.get(&row.get::<_, i64>(2)?) else { continue };
                    let from: i64 = row.get(1)?;
                    let part = from.max(start)..(from + step).min(end);
                    let mut figures = read(row)?;
                    if part.end - part.start < *step {
                        edge.take_if(|(known, _)| *known != from);
                        figures =
                            figures * edge.get_or_insert_with(|| (from, self.fraction(&part, from..from + step))).1;
                    }
                    visit(series, part, &figures);
                }
            }
        }
        Ok(())
    }

    /// How much of what was recorded in `whole` lies in `part`.
    fn fraction(&self, part: &Range<i64>, whole: Range<i64>) -> f64 {
        self.within(part.clone()).recorded_seconds() as f64 / self.within(whole).recorded_seconds().max(1) as f64
    }

    /// By their ids.
    pub(super) fn series(&self) -> Result<HashMap<i64, Series>, Error> {
        let mut select = self.connection.prepare("SELECT id, subpool, kind, name, cause FROM series")?;
        let mut rows = select.query([])?;
        let mut all = HashMap::default();
        while let Some(row) = rows.next()? {
            let label: String = row.get(2)?;
            if let Some(kind) = SeriesKind::ALL.into_iter().find(|kind| kind.label() == label) {
                all.insert(row.get(0)?, Series { subpool: row.get(1)?, kind, name: row.get(3)?, cause: row.get(4)? });
            }
        }
        Ok(all)
    }
}

/// Without a log nobody is writing, and SQLite must then not make one: the folder may be read-only, or another's.
fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let escaped: String = path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let options = if beside(path, "-wal").exists() { "" } else { "?immutable=1" };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{escaped}{options}"), flags)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    Ok(connection)
}

fn outside(time: i64, whole: &Range<i64>) -> Error {
    let (side, limit) = if time < whole.start { ("begins", whole.start) } else { ("ends", whole.end) };
    Error::not_in_history(format!("{} is outside the history, which {side} at {}", utc(time), utc(limit)))
}

fn figures_of(row: &Row<'_>) -> rusqlite::Result<Figures> {
    let quantity = |first: usize| {
        Ok::<_, rusqlite::Error>(Quantity {
            cores: row.get(first)?,
            gpus: row.get(first + 1)?,
            weight: row.get(first + 2)?,
        })
    };
    Ok(Figures {
        usage: quantity(3)?,
        entitlement: quantity(6)?,
        demand: quantity(9)?,
        shortfall: quantity(12)?,
        started_jobs: row.get(15)?,
        waited: row.get(16)?,
        waiting: 0.0,
    })
}

fn waits_of(row: &Row<'_>) -> rusqlite::Result<Figures> {
    Ok(Figures { waiting: row.get(3)?, ..Figures::default() })
}
