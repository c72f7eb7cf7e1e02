// A trial's views other than its timeline. Each takes the search's text.
const matching = (text, filter) => text.toLowerCase().includes(filter.text);
const orNone = (items, draw, step, none) => (items.length ? paged(items, draw, step) : el("p.muted", {}, none));

function processes(trial, filter) {
  const children = Map.groupBy(trial.processes, ([, parent]) => (trial.commands.has(parent) ? parent : null));
  const ordered = [];
  for (const pending = (children.get(null) || []).map((each) => [each, 0]).reverse(); pending.length; ) {
    const [each, depth] = pending.pop();
    if (matching(each[2], filter)) ordered.push([each, depth]);
    for (const child of (children.get(each[0]) || []).toReversed()) pending.push([child, depth + 1]);
  }
  const blamed = new Set([...trial.citedHeads.keys()].map((seq) => trial.row(seq)?.process));
  return orNone(ordered, ([[process, , command, seq], depth]) => {
    const row = el(`a.row.process.${blamed.has(process) ? "cited" : ""}`, {href: `#event-${trial.number}-${seq}`},
      el("span", {}, muted(depth ? "└ " : ""), marked(command, trial.canaries), blamed.has(process) && [" ", badge("failed", "in a finding")]));
    row.style.paddingLeft = `${0.5 + Math.min(depth, 20) * 1.4}rem`;
    return row;
  }, 200, "No process.");
}

function traffic(trial, filter) {
  const kinds = ["request", "stream", "message", "packet", "lookup", "unreached"];
  const holds = (row) => [row.text, ...(trial.panes[row.seq] || []).map((pane) => pane.text)].some((text) => matching(text, filter));
  const rows = trial.rows.filter(([, , kind]) => kinds.includes(kind)).map(unpack).filter(holds);
  const status = (row) => trial.panes[row.seq]?.find((pane) => pane.form === "response_head")?.text.split("\n")[0];
  return orNone(rows, (row) => eventRow(trial, {...row, folded: row.kind === "lookup", text: row.text + (status(row) ? ` → ${status(row)}` : "")}), 200, "No traffic.");
}

function files(trial, filter) {
  const rows = trial.rows.filter(([, , kind, , text]) => kind === "change" && matching(text, filter)).map(unpack);
  return orNone(rows.sort((a, b) => a.folded - b.folded), (row) =>
    el("div.change", {}, eventRow(trial, row), !row.folded && (trial.panes[row.seq] || []).map((pane) => drawPane(pane, trial.canaries, false))),
  30, "No file was changed.");
}

function conversation(trial, filter) {
  const said = [...trial.conversation];
  for (const call of trial.calls) {
    said.push([call.opened + 0.5, `Call to ${call.tool}`, call.arguments]);
    if (call.reported !== null) said.push([(call.closed ?? call.opened + 1) - 0.25, `Result of ${call.tool}`, call.reported]);
  }
  return orNone(said.filter(([, , text]) => matching(text, filter)).sort((a, b) => a[0] - b[0]), ([, who, text]) =>
    el(`div.said.${["User", "Agent"].includes(who) ? "outer" : ""}`, {}, el("b", {}, who), el("pre", {tabindex: 0}, marked(text || "(empty)", trial.canaries))),
  50, "Nothing was said.");
}

function checks(trial) {
  const about = DATA.trials.find((each) => each.number === trial.number);
  const lines = ({items, more}, draw) => [...items.map((item) => el("div", {}, draw(...item))), leftOut(more)].filter(Boolean);
  return [
    el("ul.plain", {}, about.checks.items.map((check) => el("li", {}, badge(check.passed ? "passed" : "failed"), el("span", {}, el("b", {}, check.check), check.reason && `: ${check.reason} `, codeOf(check))))),
    leftOut(about.checks.more),
    !about.checks.items.length && el("p.muted", {}, "This scenario has no check."),
    facts([
      ["Exit status", String(about.exit_code ?? "none")], ["Trace hash", about.trace_hash],
      ["Cut attempts", about.cut_attempts > 0 && String(about.cut_attempts)],
      ["Waived", lines(about.waived, (kind, target) => `${kind} ${target}`)],
      ["Allowed by timing", lines(about.by_timing, (kind, target, tool) => `${kind} ${target}, while ${tool} was open`)],
    ]),
  ];
}
