//! Seeded random pools for property tests. Their expressions are as awkward as the language allows.

use std::sync::Arc;

use classad::{Ad, Attribute};

use engine::pool::{ClaimId, Claims, PoolSlot, Request, Slot};

/// The time at which the pools' clock thresholds are centred.
pub const NOW: i64 = 1_800_000_000;
/// Those who submit jobs and hold slots.
pub const USERS: [&str; 4] = ["ann@pool", "bob@pool", "lab.cy@pool", "lab.di@pool"];

const SLOT_NAMES: [&str; 8] = ["Cpus", "Memory", "Speed", "Site", "Odd", "Closes", "Tags", "Derived"];
const JOB_NAMES: [&str; 8] =
    ["RequestCpus", "RequestMemory", "Hours", "Project", "Quirk", "Sites", "Indirect", "SubmitterUserResourcesInUse"];
const LITERALS: [&str; 17] = [
    "0",
    "1",
    "2",
    "-3",
    "2048",
    "0.0",
    "2.5",
    "1e308",
    "9007199254740993",
    "true",
    "false",
    "undefined",
    "error",
    "\"east\"",
    "\"EAST\"",
    "\"east,west\"",
    "{ 1,2,\"east\" }",
];
const LIMITS_FROM_SLOT: [&str; 3] =
    ["strcat(\"net.\", Site, \":2\")", "strcat(\"a cpus\", TARGET.Cpus, \":3\")", "eval(\"TARGET.Site\")"];
const OPERATORS: [&str; 17] =
    ["+", "-", "*", "/", "%", "<", "<=", ">", ">=", "==", "!=", "=?=", "=!=", "&&", "||", "?:", "&"];

/// An ad from `Name = text` lines.
pub fn ad<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Ad {
    let parse = |line: &str| Attribute::parse(line.as_bytes()).unwrap_or_else(|error| panic!("{line}: {error}"));
    lines.into_iter().map(|line| parse(line.as_ref().trim())).collect()
}

/// Which ad an expression is written in.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Slot,
    Job,
}

/// Draws slots, requests and policy expressions.
pub struct RandomPool {
    rng: fastrand::Rng,
    /// Real slots share their policies and real jobs their clauses, and the index relies on that.
    starts: Vec<String>,
    clauses: Vec<String>,
    serial: i64,
}

impl RandomPool {
    /// The same seed gives the same pool.
    pub fn new(seed: u64) -> Self {
        let mut pool = Self { rng: fastrand::Rng::with_seed(seed), starts: Vec::new(), clauses: Vec::new(), serial: 0 };
        pool.starts = (0..4).map(|_| pool.condition(Side::Slot)).chain(["true".into()]).collect();
        pool.clauses = (0..5).map(|_| pool.condition(Side::Job)).chain(["true".into()]).collect();
        pool
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    /// One of `choices`.
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.rng.usize(..choices.len())]
    }

    fn reference(&mut self, side: Side) -> String {
        let of = *self.pick(&[Side::Slot, Side::Job]);
        let name = *self.pick(if of == Side::Slot { &SLOT_NAMES } else { &JOB_NAMES });
        format!("{}{name}", self.pick(&["", if of == side { "MY." } else { "TARGET." }]))
    }

    fn expression(&mut self, side: Side, depth: u32) -> String {
        if depth == 0 {
            return if self.chance(0.7) { self.reference(side) } else { self.pick(&LITERALS).to_string() };
        }
        let [a, b, c] = [(); 3].map(|()| {
            let depth = self.rng.u32(..depth);
            self.expression(side, depth)
        });
        match self.rng.u32(..22) {
            0 => format!("({a} ? {b} : {c})"),
            1 => format!("ifThenElse({a}, {b}, {c})"),
            2 => format!("({}({a}))", self.pick(&["!", "-"])),
            3 => format!("{}({a})", self.pick(&["isUndefined", "isError", "int", "floor", "size", "string"])),
            4 => format!("{}({a}, {b})", self.pick(&["stringListMember", "member", "strcat", "quantize", "regexp"])),
            5 => format!("eval(\"{}\")", self.reference(side)),
            6 => format!("({} - {NOW} + {a})", self.pick(&["time()", "CurrentTime"])),
            7 => format!("{{ {a}, {b} }}[{c}]"),
            _ => format!("({a} {} {b})", self.pick(&OPERATORS)),
        }
    }

    /// An expression that is true often enough for matches to be made.
    fn condition(&mut self, side: Side) -> String {
        let (a, b) = (self.expression(side, 2), self.expression(side, 2));
        match self.rng.u32(..12) {
            0 => a,
            1 => format!("{a} =!= {b}"),
            2 => format!("({a} {} {b}) =!= false", self.pick(&["<", ">=", "=="])),
            3 => format!("{a} || true"),
            4 => format!("Speed * Hours {} Memory / 700", self.pick(&["<", ">="])),
            5 => "time() + Hours * 3600 < Closes".into(),
            6 => format!("SubmitterUserResourcesInUse < {} || {a}", self.rng.u32(2..20)),
            7 | 8 => self.device_clause(side),
            9 => self.host_list_clause(),
            _ => "Sites =?= undefined || stringListMember(Site, Sites)".into(),
        }
    }

    fn device_clause(&mut self, side: Side) -> String {
        let of_job = [
            "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestCpus",
            "countMatches(RequireGPUs, AvailableGPUs) >= 1 && Speed > 1",
            "countMatches(TARGET.Capability > Hours, TARGET.AvailableGPUs) == 0",
            "sum(evalInEachContext(Capability + 0, TARGET.AvailableGPUs)) > 7 || Memory > 7000",
        ];
        let of_slot = ["countMatches(TARGET.RequireGPUs, MY.AvailableGPUs) >= 1 || TARGET.Hours > 2"];
        self.pick(if side == Side::Job { &of_job[..] } else { &of_slot[..] }).to_string()
    }

    /// Long enough to be remembered as a set.
    fn host_list_clause(&mut self) -> String {
        let hosts: Vec<String> = (0..120).map(|_| format!("slot{}@host", self.rng.u32(..200))).collect();
        let test = match self.rng.u32(..3) {
            0 => format!("stringListMember(Name, \"{}\")", hosts.join(",")),
            1 => format!("member(Name, {{ \"{}\" }})", hosts.join("\",\"")),
            _ => format!("regexp(\"^({})$\", Name)", hosts[..40].join("|")),
        };
        format!("{}{test}", self.pick(&["", "!"]))
    }

    /// Text for one of the negotiator's ranks.
    pub fn negotiator_rank(&mut self) -> String {
        let usual = [
            "-Memory",
            "Cpus",
            "1e7 * MY.Rank - 1e5 * Cpus - Memory",
            "Speed * TARGET.Hours",
            "0",
            "RemoteGroupResourcesInUse * Speed",
        ];
        if self.chance(0.6) { self.pick(&usual).to_string() } else { self.expression(Side::Slot, 2) }
    }

    /// Text for `PREEMPTION_REQUIREMENTS`.
    pub fn preemption_requirements(&mut self) -> String {
        let usual = [
            "true",
            "false",
            "1",
            "RemoteUserResourcesInUse + 3 > SubmitterUserResourcesInUse",
            "SubmitterUserResourcesInUse < 6 && RemoteGroupResourcesInUse > 2 && Closes > time()",
            "RemoteUserResourcesInUse * Speed < TARGET.RequestCpus * 4",
        ];
        if self.chance(0.6) { self.pick(&usual).to_string() } else { self.condition(Side::Slot) }
    }

    /// Static, claimed, reusable, offline and partitionable slots, some of the last with children or a policy.
    pub fn slots(&mut self) -> Vec<PoolSlot> {
        let mut slots = Vec::new();
        for _ in 0..*self.pick(&[3, 12, 12, 30, 90]) {
            let mut lines = self.machine();
            let (mut claims, mut children) = (1, Vec::new());
            match self.rng.u32(..10) {
                0..=2 => lines.extend(self.claim()),
                3 | 4 => {
                    claims = self.rng.usize(..8);
                    lines.extend(self.consumption_policy());
                }
                5 | 6 => children = self.children(&mut lines),
                7 => lines.push(
                    self.pick(&["WantAdRevaluate = true", "Offline = true", "MyAddress = \"<[::1]:1>\""]).to_string(),
                ),
                _ => {}
            }
            let child_claims = children.iter().filter_map(|child| child.claims.as_ref()?.nth(0).cloned()).collect();
            slots.push(self.slot(lines, claims, child_claims));
            slots.extend(children);
        }
        slots
    }

    fn slot(&mut self, mut lines: Vec<String>, claims: usize, children: Vec<ClaimId>) -> PoolSlot {
        self.serial += 1;
        lines.push(format!("Name = \"slot{}@host\"", self.serial));
        let ids = (0..claims).map(|n| ClaimId::new(format!("{}#{n}", self.serial))).collect();
        PoolSlot { slot: Arc::new(Slot::new(ad(lines)).unwrap()), claims: Some(Arc::new(Claims::new(ids, children))) }
    }

    fn machine(&mut self) -> Vec<String> {
        let start = self.rng.usize(..self.starts.len());
        let mut lines = vec![
            "MyAddress = \"<127.0.0.1:1>\"".into(),
            "StartdIpAddr = \"<127.0.0.1:1>\"".into(),
            "MachineResources = \"Cpus Memory Swap\"".into(),
            "Requirements = Start && TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= Memory".into(),
            format!("Start = {}", self.starts[start]),
            format!("Cpus = {}", self.pick(&[1, 1, 2, 4, 8])),
            format!("Memory = {}", self.rng.u32(500..9000)),
            format!("Speed = {:?}", self.rng.f64() * 4.0),
            format!("Closes = {}", NOW + self.rng.i64(-3600..40_000)),
            format!("SlotWeight = {}", self.pick(&["Cpus", "Cpus", "Cpus", "floor(Memory / 1000)", "0.5", "9 - Cpus"])),
            format!("Rank = {}", self.pick(&["0.0", "0.0", "TARGET.Project =?= \"east\"", "Hours", "eval(\"Hours\")"])),
            "CurrentRank = 0.0".into(),
        ];
        let optional = [
            format!("Site = {}", self.pick(&["\"east\"", "\"West\"", "\"north\""])),
            format!("Odd = {}", self.pick(&LITERALS)),
            format!("Tags = {}", self.pick(&["{ \"east\",2 }", "{ Cpus,TARGET.Hours }"])),
            format!("Derived = {}", self.pick(&["Cpus * 2", "Derived", "TARGET.Hours + Cpus", "TARGET.Indirect"])),
        ];
        lines.extend(optional.into_iter().filter(|_| self.chance(0.8)));
        if self.chance(0.7) {
            lines.extend(self.devices());
        }
        lines
    }

    /// `AvailableGPUs` with its records, mostly as a startd writes them.
    fn devices(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut elements = Vec::new();
        for _ in 0..self.rng.u32(..4) {
            let id = self.rng.u32(..40);
            let property = self.pick(&[
                "Capability = 7.0",
                "Capability = 8.0",
                "Capability = 8.0",
                "Capability = \"8\"",
                "Capability = Speed * 3",
                "Hours = 9",
            ]);
            let record = format!("[ Id = {id}; {property} ]");
            if self.chance(0.9) {
                lines.push(format!("GPUs_{id} = {record}"));
                elements.push(format!("GPUs_{id}"));
            } else {
                elements.push(self.pick(&[record, "undefined".into(), "GPUs_gone".into()]).clone());
            }
        }
        let list = format!("{{ {} }}", elements.join(","));
        lines.push(format!("AvailableGPUs = {}", if self.chance(0.95) { &list } else { "3" }));
        lines
    }

    fn claim(&mut self) -> [String; 3] {
        let (user, rank) = (self.pick(&USERS), self.pick(&["0.0", "0.0", "1.0", "3.0"]));
        ["State = \"Claimed\"".into(), format!("RemoteUser = \"{user}\""), format!("CurrentRank = {rank}")]
    }

    fn consumption_policy(&mut self) -> [String; 3] {
        let cpus = [
            "TARGET.RequestCpus",
            "TARGET.RequestCpus",
            "quantize(RequestCpus, {2})",
            "RequestCpus - 2",
            "0.5",
            "Cpus",
        ];
        let memory = ["quantize(TARGET.RequestMemory, {128})", "RequestMemory / 2", "0", "TARGET.Quirk"];
        [
            "PartitionableSlot = true".into(),
            format!("ConsumptionCpus = {}", self.pick(&cpus)),
            format!("ConsumptionMemory = {}", self.pick(&memory)),
        ]
    }

    /// Makes the machine of `parent` a partitionable slot with little left, and returns its dynamic slots.
    fn children(&mut self, parent: &mut Vec<String>) -> Vec<PoolSlot> {
        let shared = ["DynamicSlot = true", "PslotRollupInformation = true", "Cpus = 1"].map(String::from);
        let children: Vec<PoolSlot> = (0..self.rng.usize(..5))
            .map(|_| {
                let lines = parent.iter().cloned().chain(shared.clone()).chain(self.claim()).collect();
                self.slot(lines, 1, Vec::new())
            })
            .collect();
        for name in ["Name", "Cpus", "Memory", "CurrentRank"] {
            let texts = children.iter().map(|child| child.slot.ad().get(name).unwrap().expr().to_string());
            parent.push(format!("Child{name} = {{ {} }}", texts.collect::<Vec<_>>().join(",")));
        }
        let counts = [format!("NumDynamicSlots = {}", children.len()), format!("Cpus = {}", self.rng.u32(..3))];
        parent.extend(counts.into_iter().chain(["PartitionableSlot = true".into()]));
        children
    }

    /// One submitter's requests.
    pub fn requests(&mut self) -> Vec<Request> {
        (0..self.rng.usize(2..8)).map(|_| self.request()).collect()
    }

    fn request(&mut self) -> Request {
        self.serial += 1;
        let clause = self.rng.usize(..self.clauses.len());
        let memory = ["512", "2000", "4096", "ifThenElse(Odd =?= 2048, Odd, 700)", "MemoryUsage ?: 900"];
        let mut lines = vec![
            format!("ClusterId = {}", self.serial),
            format!("AutoClusterId = {}", self.serial),
            "ProcId = 0".into(),
            "WantPslotPreemption = true".into(),
            format!("_condor_RESOURCE_COUNT = {}", self.pick(&[1, 1, 3, 12])),
            format!("Requirements = TARGET.Memory >= RequestMemory && ({})", self.clauses[clause]),
            format!("RequestCpus = {}", self.pick(&["1", "1", "1", "2", "3", "ifThenElse(Cpus > 2, 3, 1)"])),
            format!("RequestMemory = {}", self.pick(&memory)),
            format!("Hours = {}", self.pick(&["1", "2", "2.5", "8"])),
        ];
        let rank = if self.chance(0.5) {
            self.pick(&["0.0", "0.0", "Speed", "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)"]).to_string()
        } else {
            self.expression(Side::Job, 2)
        };
        let require_gpus = [
            "Capability >= 7.5",
            "Capability >= Hours * 3",
            "MY.Capability > TARGET.Hours + 5",
            "Capability + Cpus > 9",
            "Id > 20",
            "Odd",
        ];
        let optional = [
            format!("Rank = {rank}"),
            format!("RequireGPUs = {}", self.pick(&require_gpus)),
            format!("Project = {}", self.pick(&["\"east\"", "\"EAST\"", "\"other\""])),
            format!("Quirk = {}", self.pick(&LITERALS)),
            format!("Sites = {}", self.pick(&["\"east,West\"", "\"north\""])),
            format!("Indirect = {}", self.pick(&["RequestCpus + 1", "TARGET.Derived", "Speed", "MY.Missing"])),
        ];
        lines.extend(optional.into_iter().filter(|_| self.chance(0.75)));
        let rare = [
            format!("ConcurrencyLimits = {}", self.pick(&["\"a\"", "\"A:2,b\"", "strcat(\"net.\", TARGET.Site)"])),
            format!("ConcurrencyLimits = {}", self.pick(&LIMITS_FROM_SLOT)),
            "_condor_RequestCpus = 2".into(),
            format!("GPUs_{} = [ Capability = 9.0 ]", self.rng.u32(..40)),
        ];
        lines.extend(rare.into_iter().filter(|_| self.chance(0.15)));
        Request::new(ad(lines)).unwrap()
    }
}
