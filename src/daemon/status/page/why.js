
// The box that asks why. It shows the text of `negotiator why`.

let questionsAsked = 0;

async function ask() {
  const [kind, subject, answer] = [byId("kind").value, byId("subject").value.trim(), byId("answer")];
  const question = kind === "job" || subject === "" ? subject : `${kind} ${subject}`;
  const number = ++questionsAsked;
  answer.setAttribute("aria-busy", "true");
  const parts = await get(`why?${new URLSearchParams({ q: question })}`).then(answerParts, (error) => [
    html("p", { class: "bad" }, error.message),
  ]);
  if (number !== questionsAsked) return;
  show("answer", ...parts);
  answer.setAttribute("aria-busy", "false");
}

function answerParts(text) {
  const [first, ...lines] = text.split("\n");
  const evidence = lines.join("\n").replace(/^\n+/, "").trimEnd();
  // The rows of a table are indented, and must not wrap.
  const line = (text) => html("div", { class: /^ +[^ -]/.test(text) ? "row" : "prose" }, text);
  const box = html("pre", { tabindex: 0, role: "group", "aria-label": "Evidence" }, ...evidence.split("\n").map(line));
  return [html("p", { class: "sentence" }, first), evidence ? box : null];
}

function showHint() {
  byId("subject").placeholder = byId("kind").selectedOptions[0].dataset.hint;
}

/** A name that asks about itself. `key` tells it from its neighbours across a refresh. */
function askButton(kind, subject, label = subject, key = subject) {
  const attributes = { class: "link", title: `Ask why about ${subject}`, "data-key": key };
  const pieces = label.split(/(?=[.@])/).flatMap((piece) => [piece, html("wbr")]);
  const button = html("button", attributes, html("bdi", {}, ...pieces));
  button.addEventListener("click", async () => {
    byId("kind").value = kind;
    byId("subject").value = subject;
    showHint();
    await ask();
    byId("why").scrollIntoView({ block: "nearest" });
  });
  return button;
}

byId("kind").addEventListener("change", showHint);
byId("question").addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
showHint();
