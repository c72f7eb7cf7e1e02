// Loading a trial, and the controls that choose and filter its view.
const VIEWS = {Timeline: timeline, Processes: processes, Traffic: traffic, Files: files, Conversation: conversation, Checks: checks};
const filter = {text: "", group: "", findings: false, housekeeping: false};
const current = {trial: null, view: "Timeline"};
const unpack = ([seq, ms, kind, process, text, folded, call]) => ({seq, time: `${(ms / 1000).toFixed(2)}s`, kind, process, text, folded, call});

async function loadTrial(number) {
  const stored = document.getElementById(`detail-${number}`);
  if (!stored) return {number, absent: true};
  const binary = atob(stored.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const trial = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const head = (seq) => trial.heads[seq] || +seq;
  // For each row, the label and the tone of all that cites it or another event of its exchange.
  const citedHeads = new Map();
  for (const [seq, badges] of Object.entries(trial.cited)) {
    if (!citedHeads.has(head(seq))) citedHeads.set(head(seq), new Map());
    for (const [tone, label] of badges) citedHeads.get(head(seq)).set(label, tone);
  }
  return Object.assign(trial, {
    number, citedHeads, hidden: new Set(trial.hidden), hiddenHeads: new Set(trial.hidden.map(head)),
    commands: new Map(trial.processes.map(([process, , command]) => [process, command])),
    row(seq) {
      let [low, high] = [0, trial.rows.length];
      while (low < high) {
        const middle = (low + high) >> 1;
        if (trial.rows[middle][0] < seq) low = middle + 1;
        else high = middle;
      }
      return trial.rows[low]?.[0] === seq ? unpack(trial.rows[low]) : null;
    },
  });
}

const view = el("div", {id: "view", role: "tabpanel"});
const trialTitle = el("h3.trial");
const tabs = el("div.tabs", {role: "tablist"}, Object.keys(VIEWS).map((name) => el("button", {role: "tab", onclick: () => chooseView(name)}, name)));
const setting = (key, value) => (event) => { filter[key] = value(event.target); drawTrial(); };
const search = el("input", {type: "search", placeholder: "Search this trial  ( / )", "aria-label": "Search this trial", oninput: setting("text", (box) => box.value.trim().toLowerCase())});
const ofTimeline = el("span.filters", {},
  el("select", {"aria-label": "Kind of event", onchange: setting("group", (list) => list.value)},
    el("option", {value: ""}, "All kinds"), Object.keys(DATA.event_groups).map((name) => el("option", {}, name))),
  el("label", {}, el("input", {type: "checkbox", onchange: setting("findings", (box) => box.checked)}), "Findings only"),
  el("label", {}, el("input", {type: "checkbox", onchange: setting("housekeeping", (box) => box.checked)}), "Housekeeping"));

function chooseView(name) {
  current.view = name;
  drawTrial();
}

function drawTrial() {
  const trial = current.trial;
  if (!trial) return;
  const about = DATA.trials.find((each) => each.number === trial.number);
  trialTitle.replaceChildren(`Trial ${trial.number}: ${about?.scenario ?? ""} `, about ? badge(about.standing) : "");
  for (const tab of tabs.children) tab.setAttribute("aria-selected", tab.textContent === current.view);
  for (const chip of document.querySelectorAll("a.chip")) chip.setAttribute("aria-current", chip.hash === `#trial-${trial.number}`);
  ofTimeline.hidden = current.view !== "Timeline";
  const missing = trial.absent && !(about && current.view === "Checks");
  view.replaceChildren(el("div", {},
    trial.lacks_bodies && el("p.notice", {}, "Some of this trial's content is withheld, so its calls and conversation can't be shown."),
    missing
      ? el("p.notice", {}, "This trial's events are withheld, or did not fit on this page. Try: ", el("code", {}, `mythos-sandbox events RUN --trial ${trial.number}`))
      : VIEWS[current.view](trial, filter)));
}

let wanted = null;
async function openTrial(number) {
  wanted = number;
  const trial = current.trial?.number === number ? current.trial : await loadTrial(number);
  if (wanted !== number) return null;
  if (trial !== current.trial) {
    current.trial = trial;
    drawTrial();
    drawPicture(trial);
  }
  return trial;
}

function trials() {
  const signs = {passed: "✓", failed: "✕", no_proof: "?"};
  const chip = (trial) => el(`a.chip.${trial.standing}`, {href: `#trial-${trial.number}`, title: STANDINGS[trial.standing]},
    el("b", {}, signs[trial.standing]), ` ${trial.number} `, muted(trial.scenario));
  return section("trials", SEVERAL ? "Trials" : "The trial",
    SEVERAL && paged(DATA.trials, chip, 60, el("div.chips")),
    DATA.trials.length < DATA.trial_count && el("p.muted", {}, `The worst ${DATA.trials.length} are listed.`),
    trialTitle, el("div.controls", {}, tabs, search, ofTimeline), view);
}
