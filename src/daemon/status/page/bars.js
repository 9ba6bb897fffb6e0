
// The tables of bars: idle jobs by cause, and usage against share for users and groups.

/** A longer table has a button that shows the rest. */
const FIRST_ROWS = 12;
/** A smaller weight is the error of rounding. */
const LEAST_SHOWN = 0.001;
const expanded = new Set();

const percent = (number, whole) => `${whole > 0 ? (100 * number) / whole : 0}%`;
const part = (colour, number, whole) => styled(html("div", { class: colour }), "width", percent(number, whole));

function usageBar(usage, allowed, whole) {
  const mark = styled(html("div", { class: "mark" }), "left", percent(allowed, whole));
  const [within, beyond] = [Math.min(usage, allowed), Math.max(usage - allowed, 0)];
  return html("div", { class: "bar" }, part("within", within, whole), part("beyond", beyond, whole), mark);
}

/** A row has a name, perhaps a bar, and numbers. `totals` are further rows, for the table's foot. */
function barTable([subject, ...columns], rows, totals = []) {
  const headings = columns.map((text) => html("th", { scope: "col", class: "number" }, text));
  const line = ({ name, depth = 0, bar = null, numbers }) =>
    html(
      "tr",
      {},
      styled(html("th", { scope: "row" }, ...name), "--depth", Math.min(depth, 6)),
      html("td", { "aria-hidden": true }, bar),
      ...columns.map((_, column) => html("td", { class: "number" }, column in numbers ? amount(numbers[column]) : "")),
    );
  const plot = html("th", { class: "plot", "aria-hidden": true });
  const head = html("thead", {}, html("tr", {}, html("th", { scope: "col" }, subject), plot, ...headings));
  const foot = totals.length > 0 ? html("tfoot", {}, ...totals.map(line)) : null;
  return styled(html("table", {}, head, html("tbody", {}, ...rows.map(line)), foot), "--numbers", columns.length);
}

/**
 * Each row's first two numbers are its usage and what it is allowed. One that `staysShown` is never folded away.
 * `totals` gives the foot for the rows that are shown.
 */
function drawUsage(id, { headings, rows, omitted, totals }) {
  const whole = Math.max(...rows.flatMap((row) => row.numbers.slice(0, 2)));
  const folded = rows.filter((row, number) => number < FIRST_ROWS || row.staysShown);
  const shown = expanded.has(id) ? rows : folded;
  const label = expanded.has(id) ? "Show fewer" : `Show all ${rows.length}`;
  const more = html("button", { class: "link", "data-key": " more" }, label);
  more.addEventListener("click", () => {
    if (!expanded.delete(id)) expanded.add(id);
    drawPool(lastStatus.pool);
  });
  const allowed = headings[2].toLowerCase();
  const withBar = (row) => ({ ...row, bar: usageBar(row.numbers[0], row.numbers[1], whole) });
  show(
    id,
    barTable(headings, shown.map(withBar), totals(shown)),
    rows.length > folded.length ? more : null,
    legend([["within", "slot weight held"], ["beyond", `beyond the ${allowed}`], ["mark", allowed]]),
    omitted > 0 ? note(`${amount(omitted)} more are not listed, but can be asked about.`) : null,
  );
}

/** What `rows` leave of `total` in one column. */
const rest = (total, rows, column) => Math.max(total - sum(rows.map((row) => row.numbers[column])), 0);

/** The `@domain` in which all the names end, or else nothing. */
function commonDomain(names) {
  const domains = new Set(names.map((name) => /.(@[^@]*)$/.exec(name)?.[1] ?? ""));
  return domains.size === 1 ? [...domains][0] : "";
}

function drawUsers(pool) {
  const { submitters, omitted_submitters: omitted } = pool;
  if (submitters.length + omitted === 0) return show("users", note("Nobody has jobs or holds a slot."));
  const domain = commonDomain(submitters.map((each) => each.name));
  const row = ({ name, usage, share, idle_jobs, priority }) => ({
    name: [askButton("user", name, name.slice(0, name.length - domain.length))],
    numbers: [usage, share, idle_jobs, priority],
  });
  const totals = (shown) => {
    const others = submitters.length + omitted - shown.length;
    const numbers = [rest(pool.usage, shown, 0), rest(pool.share, shown, 1)];
    const ofNobody = { name: ["Groups without jobs"], numbers: [0, pool.weight - pool.share] };
    return [
      ...(others > 0 ? [{ name: [count(others, "more user")], numbers }] : []),
      ...(pool.groups.length > 0 && pool.weight - pool.share > LEAST_SHOWN ? [ofNobody] : []),
      { name: ["The pool"], numbers: [pool.usage, pool.weight] },
    ];
  };
  const headings = [`User ${domain}`, "Usage", "Share", "Idle", "Priority"];
  drawUsage("users", { headings, rows: submitters.map(row), omitted, totals });
}

function drawGroups(pool) {
  const { groups, omitted_groups: omitted } = pool;
  if (groups.length === 0) return show("groups", note("The pool has no groups: GROUP_NAMES is not set."));
  const overQuota = groups.filter(({ subtree }) => subtree.usage > subtree.quota + LEAST_SHOWN);
  const lineage = (name) => name.toLowerCase().split(".").map((_, last, parts) => parts.slice(0, last + 1).join("."));
  const leadingThere = new Set(overQuota.flatMap((each) => lineage(each.name)));
  const row = ({ name, depth, subtree }) => ({
    name: [askButton("group", name, name.split(".").at(-1))],
    depth,
    numbers: [subtree.usage, subtree.quota, subtree.share, subtree.demand],
    staysShown: leadingThere.has(name.toLowerCase()),
  });
  const totals = (shown) => {
    const top = shown.filter((each) => each.depth === 0);
    const ofOthers = { name: ["Other groups"], numbers: { 0: rest(pool.usage, top, 0), 2: rest(pool.weight, top, 2) } };
    const hasOthers = Object.values(ofOthers.numbers).some((number) => number > LEAST_SHOWN);
    const hidesSome = shown.length < groups.length + omitted;
    const ofPool = { name: ["The pool"], numbers: { 0: pool.usage, 2: pool.weight } };
    return hidesSome && hasOthers ? [ofOthers, ofPool] : [ofPool];
  };
  const headings = ["Group, with its subgroups", "Usage", "Quota", "Share", "Demand"];
  drawUsage("groups", { headings, rows: groups.map(row), omitted, totals });
}

function drawPool(pool) {
  if (pool === null) {
    for (const id of ["causes", "users", "groups"]) show(id, note("No cycle has finished yet."));
  } else {
    drawUsers(pool);
    drawGroups(pool);
    drawSubpools(pool);
  }
}

function drawCauses({ sentence, idle, holds, omitted_holds, overstays, omitted_overstays }) {
  const most = Math.max(...idle.map((each) => each.jobs));
  const row = ({ cause, words, jobs, submitter, example }) => {
    const job = example === null ? [] : [askButton("job", example, example, `${cause} job`), " of "];
    const user = askButton("user", submitter, submitter, `${cause} user`);
    return {
      name: [words, html("span", { class: "example note" }, "for example ", ...job, user)],
      bar: html("div", { class: "bar" }, part("idle", jobs, most)),
      numbers: [jobs],
    };
  };
  const table = idle.length > 0 ? barTable(["They stay idle because", "Jobs"], idle.map(row)) : null;
  const list = (heading, named, omitted) => {
    const lines = omitted > 0 ? [...named, `${amount(omitted)} more`] : named;
    return lines.length > 0 ? [note(heading), html("ul", {}, ...lines.map((line) => html("li", {}, line)))] : [];
  };
  const lists = [...list("Kept back:", holds, omitted_holds), ...list("Overstaying:", overstays, omitted_overstays)];
  show("causes", html("p", { class: "sentence" }, sentence), table, ...lists);
}
