
// Fetching the status again and again, and the figures at the top.

const REFRESH_MILLISECONDS = 5000;
/** After so long without a reply the page says so, and goes on waiting. */
const SILENCE_MILLISECONDS = 5000;

let lastStatus = null;

/** `tone` is good, warning, bad, or note for none of them. */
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
  const word = is_healthy ? "Warning" : "Unhealthy";
  document.title = `${cause === null ? "" : `${word}: `}negotiator ${status.name}`;
  show("name", status.name);
  show("version", `negotiator ${status.version}`);
  if (cause === null) drawHealth("good", status.last_cycle === null ? "Starting" : "Healthy", null);
  else drawHealth(is_healthy ? "warning" : "bad", word, sentence(cause));
  drawFigures(status);
  drawReservations(status.pool);
  drawPool(status.pool);
  Object.assign(plot, { phases: status.phases, cycles: status.cycles });
  drawCycles();
}

const shownSince = () => (lastStatus === null ? "" : ` What is shown is from ${clock(lastStatus.now)}.`);

function drawSilence(problem) {
  document.title = "No answer: negotiator";
  drawHealth("bad", "No answer", problem + shownSince());
}

/** Gives whether the negotiator has answered. */
async function refreshStatus() {
  const silence = setTimeout(drawSilence, SILENCE_MILLISECONDS, "The negotiator does not answer.");
  try {
    drawStatus(await getJson("status.json", "health"));
    return true;
  } catch (error) {
    drawSilence(error.message);
    return false;
  } finally {
    clearTimeout(silence);
  }
}

/** Makes a function that does nothing while an earlier call of it is under way. */
function oneAtATime(work) {
  let running = null;
  return () => (running ??= work().finally(() => (running = null)));
}

const refreshCauses = oneAtATime(async () => {
  if (!byId("causes").hasChildNodes()) show("causes", note("Working out the causes."));
  try {
    drawCauses(await getJson("idle.json", "idle"));
  } catch (error) {
    show("causes", note(error.message));
  }
});

const refresh = oneAtATime(async () => {
  const hasAnswered = await refreshStatus();
  if (!byId("live").checked) drawPaused();
  if (!hasAnswered) return;
  // These take evaluating and may wait behind other questions, so the next status does not wait for them.
  refreshAnswer();
  refreshHistory();
  if (lastStatus.pool !== null) await Promise.race([refreshCauses(), pause(SILENCE_MILLISECONDS / 2)]);
});

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Without refreshing, the page cannot vouch for the daemon's health. */
const drawPaused = () => drawHealth("note", "Paused", `Refreshing is off.${shownSince()}`);

function refreshIfWanted() {
  if (!byId("live").checked) drawPaused();
  else if (!document.hidden) refresh();
}

setInterval(refreshIfWanted, REFRESH_MILLISECONDS);
byId("live").addEventListener("change", refreshIfWanted);
document.addEventListener("visibilitychange", refreshIfWanted);
// The plots above an answer push it down, so it is brought into view when they are drawn.
Promise.all([askFromAddress(), refresh()]).then(() => asked !== null && revealAnswer());
