// One event, with its bytes, in a panel beside the page.
const panel = el("aside", {id: "evidence", hidden: "", tabindex: -1, "aria-label": "Evidence"});
let beforePanel = null;

function paneText(pane, canaries) {
  if (pane.form !== "diff") return marked(pane.text, canaries);
  const kinds = {"+": "added", "-": "removed", "@": "muted"};
  return pane.text.split("\n").map((line) => el(`span.line.${kinds[line[0]] || ""}`, {}, marked(line, canaries), "\n"));
}

function drawPane(pane, canaries, titled = true) {
  return [titled && el("h3", {}, pane.title), pane.remark && el("p.muted.small", {}, pane.remark),
    pane.text && el("pre", {tabindex: 0}, paneText(pane, canaries))];
}

function showEvidence(trial, seq) {
  const head = trial.heads[seq] || seq;
  const row = trial.row(head);
  const cited = [...(trial.citedHeads.get(head) || [])];
  const command = row && trial.commands.get(row.process);
  const call = row && trial.calls[row.call];
  openPanel(
    el("h2", {}, `Event ${trial.number}:${seq}`, row && muted(` · ${words(row.kind)} at ${row.time}`)),
    row ? el("p", {}, el("code", {}, marked(row.text, trial.canaries))) : el("p", {}, "This event is not on this page."),
    facts([
      ["Cited by", cited.map(([label, tone]) => [badge(tone, words(label)), " "])],
      ["Process", command && [el("code", {}, command)]],
      ["Asked for", call ? `In the call to ${call.tool}` : trial.hidden.has(seq) && [badge("hidden"), " No tool call accounts for this"]],
    ]),
    (trial.panes[head] || []).map((pane) => drawPane(pane, trial.canaries)),
    el("p.muted.small", {}, "From the evidence itself: ", el("code", {}, `mythos-sandbox events RUN ${trial.number}:${seq}`)));
}

// The events behind a box of the picture.
function showEvents(trial, node) {
  const seqs = node.events || [];
  const rows = seqs.map((seq) => trial.row(seq)).filter(Boolean);
  const left = seqs.length - rows.length + (node.more || 0);
  history.replaceState(null, "", "#picture");
  openPanel(el("h2", {}, el("code", {}, node.label), node.note && muted(` · ${node.note}`)), rows.map((row) => eventRow(trial, row)),
    left > 0 && el("p.muted.small", {}, `${left.toLocaleString("en")} more are not listed here: mythos-sandbox events has them.`));
}

function openPanel(...content) {
  if (!panel.contains(document.activeElement)) beforePanel = document.activeElement;
  panel.replaceChildren(el("div", {}, el("button.close", {onclick: closeEvidence}, "Close"), content));
  panel.hidden = false;
  panel.scrollTop = 0;
  panel.focus({preventScroll: true});
  const mark = panel.querySelector("mark");
  if (mark) panel.scrollTop = Math.max(mark.offsetTop - panel.clientHeight + 120, 0);
}

function closeEvidence() {
  if (panel.hidden) return;
  panel.hidden = true;
  history.replaceState(null, "", "#trials");
  beforePanel?.focus({preventScroll: true});
}
