// Puts the sections on the page, and follows the address and the keys.
async function follow() {
  const [, kind, number, seq] = location.hash.match(/^#(trial|event)-(\d+)(?:-(\d+))?$/) || [];
  if (kind !== "event") panel.hidden = true;
  const trial = kind || !current.trial ? await openTrial(kind ? +number : DATA.first) : null;
  if (trial && kind === "event" && !trial.absent) showEvidence(trial, +seq);
  else if (trial && kind) trialTitle.scrollIntoView();
  document.body.dataset.ready = "";
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

function step(by) {
  const from = panel.hidden ? document.activeElement : beforePanel;
  const links = [...document.querySelectorAll("#traffic [open] a.traffic-row, #findings a.event, #view a.row")];
  const next = links[Math.max(links.indexOf(from) + by, 0)];
  next?.focus();
  if (next && !panel.hidden) next.click();
}

function nextTrial(by) {
  const next = DATA.trials[DATA.trials.findIndex((each) => each.number === current.trial?.number) + by];
  if (next) location.hash = `trial-${next.number}`;
}

const KEYS = {
  "/": () => search.focus(), j: () => step(1), k: () => step(-1), "]": () => nextTrial(1), "[": () => nextTrial(-1),
  ...Object.fromEntries(Object.keys(VIEWS).map((name, index) => [index + 1, () => chooseView(name)])),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return panel.hidden ? search.blur() : closeEvidence();
  if (event.target.matches("input[type=search], select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("hashchange", follow);
addEventListener("beforeprint", () => {
  for (const more of document.querySelectorAll("#findings button.more, #traffic button.more")) more.dispatchEvent(new Event("printing"));
});

const PLACES = {conclusion: "Conclusion", traffic: "What left", picture: "Picture", findings: "Findings", dimensions: "Dimensions", claims: "Claim", layers: "Layers", unseen: "Not observed", trials: "Trials"};
document.body.append(
  el("nav", {}, el("b", {}, "mythos-sandbox"), Object.entries(PLACES).map(([id, name]) => el("a", {href: `#${id}`}, name)),
    el("button", {onclick: switchTheme}, "Light / dark")),
  el("main", {}, conclusion(), whatLeft(), pictureSection(), findings(), dimensions(), claims(), layers(), unseen(), trials(),
    el("footer.muted.small", {}, "Keys: j and k move through events, Enter opens one, Esc closes it, / searches, 1 to 6 choose a view, [ and ] a trial.")),
  panel);
follow();
