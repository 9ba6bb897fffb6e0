
// The tables of bars: idle jobs by cause, and usage against share for users and groups.

/** A longer table has a button that shows the rest. */
const FIRST_ROWS = 12;
const expanded = new Set();

const percent = (number, whole) => `${whole > 0 ? (100 * number) / whole : 0}%`;
const part = (colour, number, whole) => styled(html("div", { class: colour }), "width", percent(number, whole));

function usageBar(usage, allowed, whole) {
  const mark = styled(html("div", { class: "mark" }), "left", percent(allowed, whole));
  const [within, beyond] = [Math.min(usage, allowed), Math.max(usage - allowed, 0)];
  return html("div", { class: "bar" }, part("within", within, whole), part("beyond", beyond, whole), mark);
}

/** A row has a name, a bar and numbers. A narrow screen shows only the first two numbers. */
function barTable([subject, ...columns], rows) {
  const classes = (number) => (number < 2 ? "number" : "number optional");
  const headings = columns.map((text, number) => html("th", { scope: "col", class: classes(number) }, text));
  const line = ({ name, depth = 0, bar, numbers }) =>
    html(
      "tr",
      {},
      styled(html("th", { scope: "row" }, ...name), "--depth", Math.min(depth, 6)),
      html("td", { "aria-hidden": true }, bar),
      ...numbers.map((each, number) => html("td", { class: classes(number) }, amount(each))),
    );
  const plot = html("th", { class: "plot", "aria-hidden": true });
  const head = html("thead", {}, html("tr", {}, html("th", { scope: "col" }, subject), plot, ...headings));
  return html("table", {}, head, html("tbody", {}, ...rows.map(line)));
}

/** Each row's first two numbers are its usage and what it is allowed. */
function drawUsage(id, headings, rows, omitted) {
  const whole = Math.max(...rows.flatMap((row) => row.numbers.slice(0, 2)));
  const shown = expanded.has(id) ? rows : rows.slice(0, FIRST_ROWS);
  const label = expanded.has(id) ? "Show fewer" : `Show all ${rows.length}`;
  const more = html("button", { class: "link", "data-key": " more" }, label);
  more.addEventListener("click", () => {
    if (!expanded.delete(id)) expanded.add(id);
    drawPool(lastStatus.pool);
  });
  const allowed = headings[2].toLowerCase();
  show(
    id,
    barTable(headings, shown.map((row) => ({ ...row, bar: usageBar(row.numbers[0], row.numbers[1], whole) }))),
    rows.length > FIRST_ROWS ? more : null,
    legend([["within", "slot weight held"], ["beyond", `beyond the ${allowed}`], ["mark", allowed]]),
    omitted > 0 ? note(`${amount(omitted)} more are not listed, but can be asked about.`) : null,
  );
}

/** The `@domain` in which all the names end, or else nothing. */
function commonDomain(names) {
  const domains = new Set(names.map((name) => /.(@[^@]*)$/.exec(name)?.[1] ?? ""));
  return domains.size === 1 ? [...domains][0] : "";
}

function drawUsers({ submitters, omitted_submitters }) {
  if (submitters.length + omitted_submitters === 0) return show("users", note("Nobody has jobs or holds a slot."));
  const domain = commonDomain(submitters.map((each) => each.name));
  const row = ({ name, usage, share, idle_jobs, priority }) => ({
    name: [askButton("user", name, name.slice(0, name.length - domain.length))],
    numbers: [usage, share, idle_jobs, priority],
  });
  const headings = [`User ${domain}`, "Usage", "Share", "Idle", "Priority"];
  drawUsage("users", headings, submitters.map(row), omitted_submitters);
}

function drawGroups({ groups, omitted_groups }) {
  if (groups.length === 0) return show("groups", note("The pool has no groups: GROUP_NAMES is not set."));
  const row = ({ name, depth, subtree }) => ({
    name: [askButton("group", name, name.split(".").at(-1))],
    depth,
    numbers: [subtree.usage, subtree.quota, subtree.demand],
  });
  drawUsage("groups", ["Group, with its subgroups", "Usage", "Quota", "Demand"], groups.map(row), omitted_groups);
}

function drawPool(pool) {
  if (pool === null) {
    for (const id of ["causes", "users", "groups"]) show(id, note("No cycle has finished yet."));
  } else {
    drawUsers(pool);
    drawGroups(pool);
  }
}

function drawCauses({ sentence, idle, holds, omitted_holds }) {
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
  const lines = omitted_holds > 0 ? [...holds, `${amount(omitted_holds)} more`] : holds;
  const kept = [note("Kept back:"), html("ul", {}, ...lines.map((line) => html("li", {}, line)))];
  show("causes", html("p", { class: "sentence" }, sentence), table, ...(holds.length > 0 ? kept : []));
}
