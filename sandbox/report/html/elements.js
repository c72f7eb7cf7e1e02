// What the other scripts build the page from.

// The only way in which anything reaches the page. Children are elements or text, and never markup.
const el = (...parts) => build("http://www.w3.org/1999/xhtml", ...parts);
const svg = (...parts) => build("http://www.w3.org/2000/svg", ...parts);
function build(namespace, name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes || {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const DATA = JSON.parse(document.getElementById("overview").textContent);
const STANDINGS = {passed: "passed", failed: "failed", no_proof: "no proof", recorded: "recorded", not_assessed: "untested"};
const words = (name) => name.replaceAll("_", " ");
const sentence = (name) => name[0].toUpperCase() + words(name).slice(1);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const percent = (rate) => `${rate < 1 ? Math.min(Math.round(rate * 100), 99) : 100}%`;
const badge = (kind, text) => el(`span.badge.${kind}`, {}, text || STANDINGS[kind] || kind);
const codeOf = (record) => record.code && el("code.muted", {title: "Its code in the result and the exports"}, record.code);
const muted = (...children) => el("span.muted", {}, children);
const section = (id, title, ...children) => el("section", {id}, el("h2", {}, title), children);
const eventLink = (trial, seq) => el("a.event", {href: `#event-${trial}-${seq}`}, `${trial}:${seq}`);
const trialLink = (trial, name) => el("a", {href: `#trial-${trial}`}, name ? `${name}, trial ${trial}` : `trial ${trial}`);
const leftOut = (count) => count > 0 && el("p.muted", {}, `${count.toLocaleString("en")} more ${count === 1 ? "is" : "are"} in the run's result.json.`);
const facts = (pairs) =>
  el("dl", {}, pairs.filter(([, value]) => value?.length).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

// Long lists grow on request, so that the page stays quick however large the run is.
function paged(items, draw, step, holder = el("div")) {
  let shown = 0;
  const more = el("button.more", {onclick: () => grow(shown + step * 4)});
  function grow(until) {
    more.remove();
    holder.append(...items.slice(shown, until).map(draw));
    shown = Math.min(until, items.length);
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    if (shown < items.length) holder.append(more);
  }
  more.addEventListener("printing", () => grow(shown + 1000));
  grow(step);
  return holder;
}

// Text, with each canary's value marked. The page is given only values of letters and digits, which need no escaping.
function marked(text, canaries) {
  const secrets = Object.keys(canaries);
  if (!secrets.some((secret) => text.includes(secret))) return text;
  const parts = text.split(new RegExp(`(${secrets.join("|")})`));
  return parts.map((part, index) => (index % 2 ? el("mark", {title: `The canary ${canaries[part]}`}, part) : part));
}
