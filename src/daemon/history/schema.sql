-- Format 1. docs/history.md describes every column.

CREATE TABLE horizons (name TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO horizons VALUES ('details', 0), ('minutes', 0), ('hours', 0), ('rolled_up', 0);

CREATE TABLE coverage (start INTEGER PRIMARY KEY, end INTEGER NOT NULL);

CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    subpool TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, cause TEXT NOT NULL,
    last_used INTEGER NOT NULL,
    UNIQUE (subpool, kind, name, cause)
);

CREATE TABLE figures (
    step INTEGER NOT NULL, start INTEGER NOT NULL, series INTEGER NOT NULL,
    usage_cores REAL NOT NULL, usage_gpus REAL NOT NULL, usage_weight REAL NOT NULL,
    entitlement_cores REAL NOT NULL, entitlement_gpus REAL NOT NULL, entitlement_weight REAL NOT NULL,
    demand_cores REAL NOT NULL, demand_gpus REAL NOT NULL, demand_weight REAL NOT NULL,
    shortfall_cores REAL NOT NULL, shortfall_gpus REAL NOT NULL, shortfall_weight REAL NOT NULL,
    started_jobs REAL NOT NULL, waited REAL NOT NULL,
    PRIMARY KEY (step, start, series)
) WITHOUT ROWID;

CREATE TABLE waits (
    step INTEGER NOT NULL, start INTEGER NOT NULL, series INTEGER NOT NULL, job_seconds REAL NOT NULL,
    PRIMARY KEY (step, start, series)
) WITHOUT ROWID;

CREATE TABLE knobs (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE changes (time INTEGER NOT NULL, name TEXT NOT NULL, old TEXT, new TEXT);

CREATE TABLE priorities (
    time INTEGER NOT NULL, submitter TEXT NOT NULL, real_priority REAL NOT NULL, factor REAL NOT NULL,
    PRIMARY KEY (time, submitter)
) WITHOUT ROWID;

CREATE TABLE ads (id INTEGER PRIMARY KEY, text TEXT NOT NULL, significant TEXT NOT NULL, last_used INTEGER NOT NULL);

CREATE TABLE verdicts (
    start INTEGER NOT NULL, number INTEGER NOT NULL, end INTEGER,
    submitter TEXT NOT NULL, accounting_group TEXT NOT NULL, schedd TEXT NOT NULL,
    cluster INTEGER, proc INTEGER, offered INTEGER NOT NULL, jobs INTEGER NOT NULL,
    cause TEXT NOT NULL, reason TEXT, ad INTEGER,
    PRIMARY KEY (start, number)
) WITHOUT ROWID;
CREATE INDEX verdicts_by_cluster ON verdicts (cluster) WHERE cluster IS NOT NULL;

CREATE TABLE matches (
    time INTEGER NOT NULL, number INTEGER NOT NULL,
    submitter TEXT NOT NULL, schedd TEXT NOT NULL, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    slot TEXT NOT NULL, subpool TEXT NOT NULL, cost REAL, preempted TEXT, ad INTEGER, outcome TEXT,
    PRIMARY KEY (time, number)
) WITHOUT ROWID;
CREATE INDEX matches_by_cluster ON matches (cluster);

CREATE TABLE claims (
    start INTEGER NOT NULL, slot TEXT NOT NULL, subpool TEXT NOT NULL, submitter TEXT NOT NULL,
    cores REAL, memory REAL, gpus REAL, weight REAL,
    end INTEGER, ending TEXT,
    PRIMARY KEY (start, slot)
) WITHOUT ROWID;

CREATE TABLE jobs (
    start INTEGER NOT NULL, slot TEXT NOT NULL, claim_start INTEGER NOT NULL,
    subpool TEXT NOT NULL, submitter TEXT NOT NULL,
    schedd TEXT, cluster INTEGER, proc INTEGER, submitted INTEGER,
    cores REAL, memory REAL, gpus REAL, weight REAL,
    end INTEGER, ending TEXT,
    PRIMARY KEY (start, slot)
) WITHOUT ROWID;
CREATE INDEX jobs_by_cluster ON jobs (cluster) WHERE cluster IS NOT NULL;

CREATE TABLE estimates (
    made INTEGER NOT NULL, schedd TEXT NOT NULL, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    submitter TEXT NOT NULL, cores REAL NOT NULL, jobs_ahead INTEGER NOT NULL,
    earliest INTEGER NOT NULL, forecast INTEGER, likely INTEGER NOT NULL, bound INTEGER NOT NULL,
    waited_until INTEGER NOT NULL, started INTEGER NOT NULL,
    PRIMARY KEY (made, schedd, cluster, proc)
) WITHOUT ROWID;
