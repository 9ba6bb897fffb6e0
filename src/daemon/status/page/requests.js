
// Asking the negotiator. A proxy may answer in its place, and nothing that a proxy writes is shown.

const LONGEST_WAIT_MILLISECONDS = 60_000;
const NOT_THE_NEGOTIATOR = "Something other than the negotiator answers at this address. Reload the page to see what.";

/** The negotiator has answered, but with no more than this sentence. */
class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

function proxysFailure(status) {
  if ([401, 403, 407].includes(status)) return `A proxy refuses access to the negotiator, with status ${status}.`;
  return `The negotiator does not answer: a proxy in front of it gives status ${status}.`;
}

/** The reply's text and headers, if its content is of this `type`. Otherwise it throws a sentence. */
async function get(path, type) {
  let reply, text;
  try {
    reply = await fetch(path, { signal: AbortSignal.timeout(LONGEST_WAIT_MILLISECONDS) });
    text = await reply.text();
  } catch {
    throw new Error("The negotiator does not answer.");
  }
  if (reply.headers.has("negotiator-refusal")) throw new Refusal(sentence(text.trim()), reply.status);
  if (!reply.ok) throw new Error(proxysFailure(reply.status));
  if (!reply.headers.get("content-type")?.startsWith(type)) throw new Error(NOT_THE_NEGOTIATOR);
  return { text, headers: reply.headers };
}

/** Our JSON, which is known by one of its keys. */
async function getJson(path, key) {
  const { text } = await get(path, "application/json");
  try {
    const json = JSON.parse(text);
    if (key in json) return json;
  } catch {
    // The parser's message would quote the text.
  }
  throw new Error(NOT_THE_NEGOTIATOR);
}
