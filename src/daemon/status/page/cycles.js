
// Cycle time by phase: one stacked bar for each cycle. Pointing at one shows it; a click or a key chooses it.

const MARGIN = { left: 52, top: 8, bottom: 22 };
const NARROWEST_BAR = 4;
const WIDEST_BAR = 24;

/** `chosen` and `pointedAt` are null, or cycles that may have left the plot. `step` and `shown` are as last drawn. */
const plot = { phases: [], cycles: [], chosen: null, pointedAt: null, step: 1, shown: [] };

/** -1 if the cycle is not in the plot. A negotiator that restarts counts from 1 again. */
const placeOf = (cycle) => plot.shown.findIndex((each) => each.number === cycle.number && each.end === cycle.end);

const describedCycle = () => plot.pointedAt ?? plot.chosen ?? plot.shown.at(-1);

/** The least of 1, 2, 5, 10, 20 and so on that is at least `number`. */
function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number));
  return [1, 2, 5, 10].map((factor) => factor * power).find((round) => round >= number);
}

function drawCycles() {
  const chart = byId("cycles");
  byId("no-cycles").hidden = plot.cycles.length > 0;
  chart.setAttribute("display", plot.cycles.length > 0 ? "block" : "none");
  if (plot.cycles.length === 0) return show("cycle");

  const { width, height } = chart.getBoundingClientRect();
  const room = Math.max(width - MARGIN.left, NARROWEST_BAR);
  const cycles = plot.cycles.slice(-Math.floor(room / NARROWEST_BAR));
  plot.shown = cycles;
  plot.step = Math.min(WIDEST_BAR, room / cycles.length);

  const longest = Math.max(0.001, ...cycles.map((cycle) => sum(cycle.seconds)));
  const tick = roundUp(longest / 4);
  const ticks = Array.from({ length: Math.ceil(longest / tick) + 1 }, (_, number) => number * tick);
  const floor = height - MARGIN.bottom;
  const x = (place) => MARGIN.left + place * plot.step;
  const y = (seconds) => floor - (seconds / ticks.at(-1)) * (floor - MARGIN.top);

  const place = placeOf(describedCycle());
  const time = (cycle, x, anchor) => svg("text", { x, y: height - 5, "text-anchor": anchor }, clock(cycle.end));
  const highlight = svg("rect", { class: "chosen", x: x(place), y: 0, width: plot.step, height: floor + 4 });
  chart.replaceChildren(
    ...(place >= 0 && (plot.pointedAt ?? plot.chosen) !== null ? [highlight] : []),
    ...ticks.flatMap((seconds) => [
      svg("line", { x1: MARGIN.left, x2: width, y1: y(seconds), y2: y(seconds) }),
      svg("text", { x: MARGIN.left - 6, y: y(seconds) + 4, "text-anchor": "end" }, seconds ? duration(seconds) : "0"),
    ]),
    ...cycles.flatMap((cycle, place) => stack(cycle, x(place), y)),
    time(cycles[0], x(0), "start"),
    ...(cycles.length * plot.step > 130 ? [time(cycles.at(-1), x(cycles.length), "end")] : []),
  );
  describeCycle(describedCycle(), place);
}

function stack(cycle, left, y) {
  const across = { x: left + plot.step * 0.12, width: plot.step * 0.76 };
  if (cycle.is_aborted) return [svg("rect", { class: "aborted", ...across, y: y(0) - 8, height: 8 })];
  return plot.phases.map((phase, number) => {
    const [below, above] = [number, number + 1].map((end) => y(sum(cycle.seconds.slice(0, end))));
    return svg("rect", { class: phase, ...across, y: above, height: below - above });
  });
}

function describeCycle(cycle, place) {
  const results = `${count(cycle.matches, "match", "matches")} and ${count(cycle.rejections, "rejection")}`;
  const outcome = cycle.is_aborted ? "was aborted" : `took ${duration(sum(cycle.seconds))}, with ${results}`;
  const text = `The cycle of ${clock(cycle.end)} ${outcome}.`;
  const times = cycle.seconds.map((seconds) => html("b", {}, duration(seconds)));
  const phases = plot.phases.map((phase, number) => [phase, `${phase} `, times[number]]);
  const latest = html("button", { class: "link", "data-key": "latest" }, "Follow the latest");
  latest.addEventListener("click", () => chooseCycle(null));
  show(
    "cycle",
    html("p", {}, text),
    legend(cycle.is_aborted ? [["aborted", "aborted"]] : phases),
    plot.chosen === null ? null : latest,
  );
  const position = { "aria-valuemax": plot.shown.length, "aria-valuenow": Math.max(place, 0) + 1 };
  filled(byId("cycles"), { ...position, "aria-valuetext": text }, []);
}

const cycleAt = (place) => plot.shown[Math.max(0, Math.min(place, plot.shown.length - 1))];

function cycleUnder(event) {
  const across = event.clientX - byId("cycles").getBoundingClientRect().left - MARGIN.left;
  return cycleAt(Math.floor(across / plot.step));
}

/** With null, the latest is shown. */
function chooseCycle(chosen) {
  Object.assign(plot, { chosen, pointedAt: null });
  drawCycles();
}

function pointAtCycle(cycle) {
  if (cycle === plot.pointedAt) return;
  plot.pointedAt = cycle;
  drawCycles();
}

byId("cycles").addEventListener("pointermove", (event) => pointAtCycle(cycleUnder(event)));
byId("cycles").addEventListener("pointerleave", () => pointAtCycle(null));
byId("cycles").addEventListener("click", (event) => chooseCycle(plot.pointedAt ?? cycleUnder(event)));
byId("cycles").addEventListener("keydown", (event) => {
  const place = placeOf(describedCycle());
  const choices = { ArrowLeft: cycleAt(place - 1), ArrowRight: cycleAt(place + 1), Home: cycleAt(0), End: null };
  const chosen = choices[event.key];
  if (chosen === undefined || event.altKey) return;
  event.preventDefault();
  chooseCycle(chosen);
});
addEventListener("resize", drawCycles);
