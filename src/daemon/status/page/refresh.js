
// Fetching the status again and again, and the figures at the top.

const REFRESH_MILLISECONDS = 5000;

let lastStatus = null;

/** `tone` is good, warning or bad. */
function drawHealth(tone, word, problem) {
  byId("health").className = tone;
  show("health", word);
  Object.assign(byId("problem"), { className: `problem ${tone}`, hidden: problem === null });
  show("problem", problem);
}

function drawFigures({ now, last_cycle: last, pool }) {
  if (last === null || pool === null) return show("figures");
  const figure = (title, number, detail) => {
    const values = [html("dd", { class: "figure" }, number), html("dd", { class: "note" }, detail)];
    return html("div", {}, html("dt", {}, title), ...values);
  };
  const used = pool.weight > 0 ? `${Math.round((100 * pool.usage) / pool.weight)}%` : "no slots";
  const waiting = pool.submitters.filter((each) => each.idle_jobs > 0).length;
  const atLeast = pool.omitted_submitters > 0 ? "at least " : "";
  show(
    "figures",
    figure("Last cycle", duration(sum(last.seconds)), `${age(now - last.end)} ago`),
    figure("Matches in it", amount(last.matches), `and ${count(last.rejections, "rejection")}`),
    figure("Jobs left idle", amount(sum(pool.idle.map((each) => each.jobs))), `of ${atLeast}${count(waiting, "user")}`),
    figure("Weight in use", used, `${amount(pool.usage)} of ${amount(pool.weight)}, in ${count(pool.slots, "slot")}`),
  );
}

function drawStatus(status) {
  const { is_healthy, cause } = status.health;
  lastStatus = status;
  document.title = `${is_healthy ? "" : "Unhealthy: "}negotiator ${status.name}`;
  show("name", status.name);
  show("version", `negotiator ${status.version}`);
  if (cause === null) drawHealth("good", status.last_cycle === null ? "Starting" : "Healthy", null);
  else drawHealth(is_healthy ? "warning" : "bad", is_healthy ? "Retrying" : "Unhealthy", sentence(cause));
  drawFigures(status);
  drawPool(status.pool);
  Object.assign(plot, { phases: status.phases, cycles: status.cycles });
  drawCycles();
}

async function refreshStatus() {
  try {
    drawStatus(JSON.parse(await get("status.json")));
  } catch (error) {
    const since = lastStatus === null ? "" : ` What is shown is from ${clock(lastStatus.now)}.`;
    document.title = "No answer: negotiator";
    drawHealth("bad", "No answer", error.message + since);
    return;
  }
  // Causes take evaluating and may wait behind questions, so the next status does not wait for them.
  if (lastStatus.pool !== null) refreshCauses();
}

/** Makes a function that does nothing while an earlier call of it is under way. */
function oneAtATime(work) {
  let running = null;
  return () => (running ??= work().finally(() => (running = null)));
}

const refreshCauses = oneAtATime(async () => {
  if (!byId("causes").hasChildNodes()) show("causes", note("Working out the causes."));
  try {
    drawCauses(JSON.parse(await get("idle.json")));
  } catch (error) {
    show("causes", note(error.message));
  }
});

const refresh = oneAtATime(refreshStatus);

function refreshIfWanted() {
  if (byId("live").checked && !document.hidden) refresh();
}

setInterval(refreshIfWanted, REFRESH_MILLISECONDS);
byId("live").addEventListener("change", refreshIfWanted);
document.addEventListener("visibilitychange", refreshIfWanted);
refresh();
