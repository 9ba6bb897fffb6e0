// Making elements and writing numbers. The files of this folder are joined into one module.
// Names come from users, so text only ever enters the page as a text node.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child !== null));
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** The Content-Security-Policy forbids a style attribute, but not this. */
function styled(element, property, value) {
  element.style.setProperty(property, value);
  return element;
}

const note = (text) => html("p", { class: "note" }, text);

/** Each entry is the class that gives the colour, then its words. */
function legend(entries) {
  const item = ([colour, ...words]) => html("li", {}, html("i", { class: colour }), ...words);
  return html("ul", { class: "legend" }, ...entries.map(item));
}

/** Replaces what an element holds. If that is the same, a selection stays; if not, the focus and the scrolling do. */
function show(id, ...children) {
  const old = byId(id);
  const fresh = filled(old.cloneNode(), {}, children);
  if (fresh.isEqualNode(old)) return;
  const focused = old.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
  const scrolled = old.querySelector("pre")?.scrollLeft ?? 0;
  old.replaceChildren(...fresh.childNodes);
  old.querySelector("pre")?.scrollTo({ left: scrolled });
  [...old.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused)?.focus({ preventScroll: true });
}

/** JSON has null for a number that is not finite. */
function amount(number) {
  if (number === null) return "?";
  const format = number >= 1e6 ? { notation: "compact" } : { maximumFractionDigits: number < 100 ? 1 : 0 };
  return number.toLocaleString("en", format);
}

const count = (number, one, many = `${one}s`) => `${amount(number)} ${number === 1 ? one : many}`;

function duration(seconds) {
  const [number, unit] = seconds < 1 ? [seconds * 1000, "ms"] : [seconds, "s"];
  const maximumFractionDigits = number < 1 ? 2 : number < 10 ? 1 : 0;
  return `${number.toLocaleString("en", { maximumFractionDigits })} ${unit}`;
}

function age(seconds) {
  if (seconds < 120) return `${Math.max(seconds, 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

const clock = (unixSeconds) => new Date(unixSeconds * 1000).toLocaleTimeString([], { hourCycle: "h23" });

function dateAndTime(unixSeconds) {
  return new Date(unixSeconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
}

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
