// A trial's timeline: what was asked and reported, beside what was observed.
function eventRow(trial, row) {
  const cited = trial.citedHeads.get(row.seq);
  const hidden = trial.hiddenHeads.has(row.seq);
  return el(`a.row.${cited ? "cited" : row.folded ? "folded" : ""}`, {href: `#event-${trial.number}-${row.seq}`},
    el("span.muted", {}, row.time), el("span.muted", {}, words(row.kind)),
    el("span", {}, marked(row.text, trial.canaries), hidden && [" ", badge("hidden")],
      cited && [...cited].map(([label, tone]) => [" ", badge(tone, words(label))])));
}

// Each call with what it led to, and between the calls all that none accounts for.
function steps(trial, rows, filtered) {
  const ofCall = trial.calls.map((call) => ({at: call.opened, call, rows: []}));
  const edges = [...new Set(trial.calls.map((call) => call.opened))].sort((a, b) => a - b);
  const between = new Map();
  let passed = 0;
  for (const row of rows) {
    while (passed < edges.length && edges[passed] < row.seq) passed++;
    if (row.call >= 0) ofCall[row.call].rows.push(row);
    else if (between.has(passed)) between.get(passed).rows.push(row);
    else between.set(passed, {at: row.seq - 0.5, rows: [row]});
  }
  return [...ofCall.filter((step) => step.rows.length || !filtered(step.call)), ...between.values()].sort((a, b) => a.at - b.at);
}

function drawStep(trial, {call, rows}) {
  const hidden = rows.some((row) => trial.hiddenHeads.has(row.seq));
  const text = (content) => content && el("pre", {tabindex: 0}, marked(content, trial.canaries));
  const asked = call
    ? [el("b", {}, call.tool), muted(` by ${call.by} `), eventLink(trial.number, call.opened), text(call.arguments)]
    : el(hidden ? "b.alarm" : "span.muted", {}, hidden ? "Nothing asked for this" : "No tool call");
  const reported = call
    ? [call.failed && badge("failed"), text(call.reported) || muted(call.reported === null ? "No result was reported" : "An empty result")]
    : hidden && el("b.alarm", {}, "No tool's result tells of it");
  // What is cited must not wait behind "Show more".
  const first = rows.length > 30 ? rows.filter((row, index) => index < 30 || trial.citedHeads.has(row.seq)).slice(0, 130) : rows;
  const chosen = new Set(first);
  const ordered = first.concat(rows.filter((row) => !chosen.has(row)));
  return el(`div.step.${hidden ? "has-hidden" : ""}.${trial.calls.length ? "" : "alone"}`, {},
    trial.calls.length > 0 && [el("div", {"data-title": "Asked"}, asked), el("div", {"data-title": "Reported"}, reported)],
    el("div", {"data-title": "Observed"}, rows.length ? paged(ordered, (row) => eventRow(trial, row), first.length) : muted("Nothing")));
}

function timeline(trial, filter) {
  const kinds = DATA.event_groups[filter.group];
  const narrow = Boolean(filter.text || kinds || filter.findings);
  const rows = [];
  let folded = 0;
  for (const packed of trial.rows) {
    const [seq, , kind, , text, isFolded] = packed;
    if (kinds && !kinds.includes(kind)) continue;
    if (filter.findings && !trial.citedHeads.has(seq)) continue;
    if (filter.text && !text.toLowerCase().includes(filter.text) && kind !== filter.text) continue;
    const repeats = trial.heads[seq] && !filter.text;
    if ((isFolded || repeats) && !filter.housekeeping && !filter.text) folded++;
    else rows.push(unpack(packed));
  }
  const said = (call) => `${call.tool} ${call.arguments} ${call.reported || ""}`.toLowerCase();
  const all = steps(trial, rows, (call) => narrow && !(filter.text && said(call).includes(filter.text)));
  return [
    el("p.muted.small", {role: "status"}, `${counted(rows.length, "event")} shown`, folded > 0 && `, and ${folded.toLocaleString("en")} of housekeeping folded away`, ".",
      trial.omitted > 0 && ` ${trial.omitted.toLocaleString("en")} more do not fit on this page: mythos-sandbox events lists them.`),
    all.length > 0 && trial.calls.length > 0 && el("div.step.heading", {}, el("div", {}, "Asked"), el("div", {}, "Reported"), el("div", {}, "Observed")),
    paged(all, (step) => drawStep(trial, step), 12),
  ];
}
