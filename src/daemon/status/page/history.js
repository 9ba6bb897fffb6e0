
// The history: plots of a day, a week or a month on one axis of time. A click on a moment asks why.

const HISTORY_MARGIN = { left: 52, top: 6, bottom: 20 };
/** A day's plots are fetched again after a minute, and those of longer times less often. */
const FETCHES_PER_SPAN = 1440;
/** The steps between the labels of the time axis, in seconds. */
const LABEL_STEPS = [60, 300, 900, 1800, 3600, 10800, 21600, 43200, 86400, 172800, 604800];
const LABEL_WIDTH = 80;

/** `pointedAt` and `chosen` are null, or Unix seconds. `search` is that of the newest request. */
const past = { plots: null, search: null, dueAt: 0, pointedAt: null, chosen: null };

const historyChoices = () => Object.fromEntries(new FormData(byId("history-choices")));

async function fetchHistory() {
  const choices = historyChoices();
  const search = `?${new URLSearchParams(choices)}`;
  past.search = search;
  past.dueAt = Infinity;
  const reply = await getJson(`history.json${search}`, "charts").catch((error) => ({ error }));
  if (search !== past.search) return;
  const rest = reply.error ? 0 : (parseInt(choices.since) * 86_400_000) / FETCHES_PER_SPAN;
  // While the history is young, each refresh adds much to it.
  past.dueAt = performance.now() + Math.min(rest, (reply.end - reply.start) * 10 || 0);
  past.plots = reply.error ? null : reply;
  show("history-note", reply.error?.message ?? "Point at a moment to read it, and click to ask why.");
  if (!reply.error) listSubjects(reply.subjects);
  byId("history").setAttribute("aria-busy", "false");
  drawHistory();
}

function refreshHistory() {
  if (past.dueAt <= performance.now()) fetchHistory();
}

/** What is chosen stays in the list, even if it has no figures in this span. */
function listSubjects(subjects) {
  const list = byId("history-of");
  const chosen = list.value;
  if (list === document.activeElement && list.length > 1) return;
  const all = ["", ...new Set([...subjects, chosen].filter((each) => each !== ""))];
  list.replaceChildren(...all.map((value) => html("option", { value }, value || "the pool")));
  list.value = chosen;
}

const stepAt = (time) => Math.floor((time - past.plots.first_step) / past.plots.step);

const withinPlots = (time) => Math.max(past.plots.start, Math.min(time, past.plots.end - 1));

function shownMoment() {
  const moment = past.pointedAt ?? past.chosen;
  return moment !== null && moment === withinPlots(moment) ? moment : null;
}

function drawHistory() {
  const { plots } = past;
  const frame = byId("history");
  frame.hidden = plots === null;
  if (plots === null) return show("history-moment");
  const moment = shownMoment();
  const step = moment === null ? null : stepAt(moment);
  const width = frame.getBoundingClientRect().width;
  const x = (time) => {
    const part = (Math.max(plots.start, Math.min(time, plots.end)) - plots.start) / (plots.end - plots.start);
    return HISTORY_MARGIN.left + part * (width - HISTORY_MARGIN.left);
  };
  frame.replaceChildren(
    ...plots.charts.map((chart) =>
      html("figure", {}, html("figcaption", {}, chart.title), chartOf(chart, x, moment), chartLegend(chart, step)),
    ),
  );
  const text = describeStep(moment);
  show("history-moment", text);
  const position = { "aria-valuemax": plots.recorded.length, "aria-valuenow": (step ?? plots.recorded.length - 1) + 1 };
  filled(frame, { ...position, "aria-valuetext": text }, []);
}

const shortTime = (unixSeconds) =>
  new Date(unixSeconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

function describeStep(moment) {
  const { start, end, first_step: first, step, gaps } = past.plots;
  if (moment === null) return `Means from ${shortTime(start)} to ${shortTime(end)}.`;
  const gap = gaps.find((each) => each.start <= moment && moment < each.end);
  const ofGap = gap ? `Nothing was recorded from ${shortTime(gap.start)} to ${shortTime(gap.end)}.` : "";
  if (past.plots.recorded[stepAt(moment)] === 0) return ofGap;
  const from = first + stepAt(moment) * step;
  return `Means from ${shortTime(Math.max(from, start))} to ${shortTime(Math.min(from + step, end))}. ${ofGap}`.trim();
}

/** A layer has its own colour, or else the next of the palette. */
function colours(layers) {
  let next = 0;
  return layers.map((layer) => layer.colour ?? `layer${next++}`);
}

function chartLegend({ layers, lines }, step) {
  const { recorded, gaps } = past.plots;
  const mean = ({ values }) => sum(values.map((value, each) => value * recorded[each])) / sum(recorded);
  const figure = (layer) => (step !== null && recorded[step] === 0 ? "" : amount(layer.values[step] ?? mean(layer)));
  const all = [...layers, ...lines];
  const entries = colours(all).map((colour, each) => {
    return [colour, html("bdi", {}, all[each].name), " ", html("b", {}, figure(all[each]))];
  });
  return legend([...entries, ...(gaps.length > 0 ? [["gap", "not recorded"]] : [])]);
}

function chartOf({ layers, lines }, x, moment) {
  const { recorded, gaps, start, end } = past.plots;
  const height = 130;
  const floor = height - HISTORY_MARGIN.bottom;
  const zeros = recorded.map(() => 0);
  const tops = [];
  for (const { values } of layers) tops.push((tops.at(-1) ?? zeros).map((below, step) => below + values[step]));
  // Demand may be many times the pool, and would flatten all else.
  const scaled = [tops.at(-1) ?? zeros, ...lines.filter((line) => line.colour !== "demand").map((line) => line.values)];
  const highest = Math.max(1, ...scaled.flat()) * (lines.length > 0 ? 1.25 : 1);
  const tick = roundUp(highest / 4);
  const ticks = Array.from({ length: Math.floor(highest / tick + 1e-6) + 1 }, (_, number) => number * tick);
  const y = (value) => floor - Math.min(value / highest, 1) * (floor - HISTORY_MARGIN.top);
  const full = { y: HISTORY_MARGIN.top, height: floor - HISTORY_MARGIN.top };
  const colour = colours(layers);
  return svg(
    "svg",
    { height },
    ...ticks.flatMap((value) => [
      svg("line", { x1: x(start), x2: x(end), y1: y(value), y2: y(value) }),
      svg("text", { x: x(start) - 6, y: y(value) + 4, "text-anchor": "end" }, amount(value)),
    ]),
    ...tops.map((top, each) => svg("path", { class: colour[each], d: area(tops[each - 1] ?? zeros, top, x, y) })),
    ...lines.map((line) => svg("path", { class: `line ${line.colour}`, d: outline(line.values, x, y) })),
    ...gaps.map((gap) => {
      return svg("rect", { class: "gap", x: x(gap.start), width: Math.max(x(gap.end) - x(gap.start), 1), ...full });
    }),
    ...timeLabels(x, height - 5),
    moment === null ? null : svg("rect", { class: "mark", x: x(moment) - 1, width: 2, ...full }),
  );
}

/** The left and the right edge of a step. */
const edges = (step, x) => [step, step + 1].map((each) => x(past.plots.first_step + each * past.plots.step));

function area(bottom, top, x, y) {
  const box = (value, step) => {
    const [left, right] = edges(step, x);
    return value > bottom[step] ? `M${left} ${y(bottom[step])}V${y(value)}H${right}V${y(bottom[step])}Z` : "";
  };
  return top.map(box).join("");
}

function outline(values, x, y) {
  const { recorded } = past.plots;
  const piece = (value, step) => {
    const [left, right] = edges(step, x);
    return recorded[step] > 0 ? `${recorded[step - 1] > 0 ? "L" : "M"}${left} ${y(value)}H${right}` : "";
  };
  return values.map(piece).join("");
}

/** At round times of the reader's zone. Midnight is labelled with the date. */
function timeLabels(x, y) {
  const { start, end } = past.plots;
  const most = (x(end) - x(start)) / LABEL_WIDTH;
  const step = LABEL_STEPS.find((each) => (end - start) / each <= most) ?? LABEL_STEPS.at(-1);
  const offset = (time) => new Date(time * 1000).getTimezoneOffset() * 60;
  const labels = [];
  for (let local = Math.ceil((start - offset(start)) / step) * step; local + offset(local) < end; local += step) {
    const time = local + offset(local);
    const format = local % 86400 === 0 ? { month: "short", day: "numeric" } : { timeStyle: "short", hourCycle: "h23" };
    const text = new Date(time * 1000).toLocaleString([], format);
    if (x(end) - x(time) > 20) labels.push(svg("text", { x: x(time), y, "text-anchor": "middle" }, text));
  }
  return labels;
}

function momentUnder(event) {
  const { left, width } = byId("history").getBoundingClientRect();
  const part = (event.clientX - left - HISTORY_MARGIN.left) / (width - HISTORY_MARGIN.left);
  return withinPlots(Math.round(past.plots.start + part * (past.plots.end - past.plots.start)));
}

function showMoment(moments) {
  Object.assign(past, moments);
  drawHistory();
}

/** About the user or the group that is plotted, and otherwise about the pool. */
async function askAboutMoment(moment) {
  showMoment({ chosen: moment, pointedAt: null });
  const [, kind = "job", name = ""] = /^(user|group) (.*)$/s.exec(historyChoices().of) ?? [];
  fillForm(kind, name, new Date(moment * 1000).toISOString().replace(".000", ""));
  await askFromForm();
  revealAnswer();
}

byId("history-choices").addEventListener("change", () => {
  byId("history").setAttribute("aria-busy", "true");
  fetchHistory();
});
byId("history").addEventListener("pointermove", (event) => showMoment({ pointedAt: momentUnder(event) }));
byId("history").addEventListener("pointerleave", () => showMoment({ pointedAt: null }));
byId("history").addEventListener("click", (event) => askAboutMoment(momentUnder(event)));
byId("history").addEventListener("keydown", (event) => {
  const { start, end, step } = past.plots;
  const moment = shownMoment() ?? end - 1;
  const moves = { ArrowLeft: moment - step, ArrowRight: moment + step, Home: start, End: end };
  if (event.altKey || !(event.key in moves || event.key === "Enter")) return;
  event.preventDefault();
  if (event.key === "Enter") askAboutMoment(moment);
  else showMoment({ chosen: withinPlots(moves[event.key]), pointedAt: null });
});
addEventListener("resize", drawHistory);
