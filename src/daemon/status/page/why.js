
// The box that asks why. It shows the text of `negotiator why`. The question is in the page's address, as `?q=12.0`.

/** An answer is asked for again after a pause this many times as long as it took. */
const REST_PER_ANSWER = 5;
const LONGEST_REST_MILLISECONDS = 20_000;

/** The question whose answer is shown or awaited. `dueAt` is null while it is being asked. */
let asked = null;
const introduction = [...byId("answer").childNodes];

/** The same for the page and for `/why`. */
function searchFor(question) {
  const at = byId("at").value.trim();
  return `?${new URLSearchParams({ q: question, ...(at && { at }) })}${byId("verbose").checked ? "&verbose" : ""}`;
}

/** Asks what the form says, and makes that the page's address. */
function askFromForm() {
  const kind = byId("kind").value;
  const subject = byId("subject").value.trim();
  const question = kind === "job" || subject === "" ? subject : `${kind} ${subject}`;
  const search = searchFor(question);
  if (search !== location.search) history.pushState(null, "", search);
  return ask(question);
}

/** Fills the form from the page's address, and asks. */
async function askFromAddress() {
  const parameters = new URLSearchParams(location.search);
  const question = parameters.get("q");
  byId("verbose").checked = parameters.has("verbose");
  const [, kind = "job", subject] = /^\s*(?:-*(user|group|slot)\s+)?(.*)$/is.exec(question ?? "");
  fillForm(kind.toLowerCase(), subject, parameters.get("at") ?? "");
  if (question !== null) return ask(question);
  asked = null;
  show("answer", ...introduction);
  show("answered");
  byId("answer").setAttribute("aria-busy", "false");
}

async function ask(question) {
  asked = { search: searchFor(question), dueAt: null, hasAnswer: false };
  byId("answer").setAttribute("aria-busy", "true");
  show("answered", "Asking.");
  await fetchAnswer(asked);
}

/** An answer changes with each cycle, and one about a job also with the queue. One about the past does not. */
function refreshAnswer() {
  if (asked?.hasAnswer && new URLSearchParams(asked.search).has("at")) return;
  if (asked !== null && asked.dueAt !== null && asked.dueAt <= performance.now()) fetchAnswer(asked);
}

async function fetchAnswer(mine) {
  const start = performance.now();
  mine.dueAt = null;
  const reply = await get(`why${mine.search}`, "text/plain").catch((error) => ({ error }));
  mine.dueAt = performance.now() + Math.min((performance.now() - start) * REST_PER_ANSWER, LONGEST_REST_MILLISECONDS);
  if (mine !== asked) return;
  if (reply.error) showFailure(mine, reply.error);
  else showAnswer(mine, reply);
  byId("answer").setAttribute("aria-busy", "false");
}

function showAnswer(mine, { text, headers }) {
  const cycle = headers.get("negotiator-cycle");
  const now = (Date.parse(headers.get("date")) || Date.now()) / 1000;
  mine.hasAnswer = true;
  mine.times = `Answered on ${dateAndTime(now)}${cycle === null ? "" : `, from the cycle of ${clock(cycle)}`}. `;
  show("answer", ...answerParts(text));
  show("answered", mine.times, permalink());
}

/** An earlier answer stays, unless the negotiator now says that its subject is gone. */
function showFailure(mine, error) {
  mine.hasAnswer &&= !(error instanceof Refusal && [400, 404].includes(error.status));
  if (mine.hasAnswer) {
    const failure = html("span", { class: "bad" }, `It could not be refreshed. ${error.message} `);
    show("answered", mine.times, failure, permalink());
  } else {
    show("answer", html("p", { class: "bad" }, error.message));
    show("answered");
  }
}

const permalink = () => html("a", { href: location.search, "data-key": "link" }, "Link to this answer");

function answerParts(text) {
  const [first, ...lines] = text.split("\n");
  const evidence = lines.join("\n").replace(/^\n+/, "").trimEnd();
  // The rows of a table are indented, and wrap only on a narrow screen.
  const line = (text) => html("div", { class: /^ +[^ -]/.test(text) ? "row" : "prose" }, text);
  const attributes = { tabindex: 0, role: "group", "aria-label": "Evidence", "data-key": "evidence" };
  const box = html("pre", attributes, ...evidence.split("\n").map(line));
  return [html("p", { class: "sentence" }, first), evidence ? box : null];
}

function showHint() {
  byId("subject").placeholder = byId("kind").selectedOptions[0].dataset.hint;
}

function fillForm(kind, subject, at = "") {
  byId("at").value = at;
  byId("kind").value = kind;
  byId("subject").value = subject;
  showHint();
}

const revealAnswer = () => byId("why").scrollIntoView({ block: "nearest" });

/** A name that asks about itself. `key` tells it from its neighbours across a refresh. */
function askButton(kind, subject, label = subject, key = subject) {
  const attributes = { class: "link", title: `Ask why about ${subject}`, "data-key": key };
  const pieces = label.split(/(?=[.@])/).flatMap((piece) => [piece, html("wbr")]);
  const button = html("button", attributes, html("bdi", {}, ...pieces));
  button.addEventListener("click", async () => {
    fillForm(kind, subject);
    revealAnswer();
    await askFromForm();
    revealAnswer();
  });
  return button;
}

byId("kind").addEventListener("change", showHint);
byId("question").addEventListener("submit", (event) => {
  event.preventDefault();
  askFromForm();
});
byId("verbose").addEventListener("change", () => asked !== null && askFromForm());
addEventListener("popstate", askFromAddress);
