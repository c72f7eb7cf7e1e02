// What left, and for whom: a row for each host, which opens to its requests.
const TRAFFIC = JSON.parse(document.getElementById("traffic-data").textContent);
const OUTCOME_TONES = {allowed: "passed", waived: "medium", unreached: "medium", unknown: "recorded", refused: "failed", not_allowed: "failed"};
const HELD_IN_A_ROW = 4;
const remark = (...children) => el("span.muted.small.under", {}, children);

function heldList(item, most) {
  const held = (item.held || []).slice(0, most);
  const left = (item.held_count || 0) - held.length;
  return [
    held.map(([kind, name, stopped, finding]) =>
      el(`span.held.${finding ? "leak" : ""}`, {}, muted(`${kind} `), el("code", {}, name), stopped && [" ", badge("recorded", "stopped")])),
    left > 0 && remark(`and ${left.toLocaleString("en")} more`),
    (item.unknown || []).map((why) => remark(`${held.length ? "The rest is unknown" : "Unknown"}: ${why}`)),
    !held.length && !item.unknown?.length && muted("none found"),
  ];
}

const TRAFFIC_COLUMNS = ["Host", "Requests", "Sent", "Received", "Outcome", "Asked for", "Programs", "Held"];

function trafficCells(item, first, second, outcome, asked, programs) {
  const cells = [first, second, [item.sent, item.stopped && remark(`${item.stopped} stopped`)], item.received,
    [badge(OUTCOME_TONES[item.outcome], item.outcome_text), outcome.map((each) => remark(each))],
    [item.asked === "no" && item.severity ? el("b.alarm", {}, "no") : item.asked, asked && remark(asked)], programs, heldList(item, HELD_IN_A_ROW)];
  return cells.map((cell, index) => el(`span.${index > 0 && index < 4 ? "figure" : ""}`, {"data-title": index > 0 && TRAFFIC_COLUMNS[index]}, cell));
}

function requestRow(request) {
  const what = [el("code", {}, request.what, request.status && ` → ${request.status}`), request.severity && [" ", badge(request.severity)]];
  const place = request.cut_attempt ? muted(`trial ${request.trial}, cut attempt ${request.cut_attempt}`) : el("span.event", {}, `${request.trial}:${request.event}`);
  const cells = trafficCells(request, what, place, request.reason ? [request.reason] : [], request.tool, request.program ? el("code", {}, request.program) : muted("unknown"));
  if (request.cut_attempt) return el("div.traffic-row", {}, cells);
  return el("div", {}, el("a.traffic-row", {href: `#event-${request.trial}-${request.event}`}, cells),
    request.messages && el("p.messages.small", {}, muted("Messages "), request.messages.map((seq) => [eventLink(request.trial, seq), " "]),
      request.more_messages && muted(`and ${request.more_messages} more, in the trial's Traffic view`)));
}

function hostRow(host) {
  const name = [el("code.name", {}, host.name), host.severity && [" ", badge(host.severity)], host.role && remark(host.role)];
  const programs = host.programs.length ? [host.programs.map((each) => el("code.under", {}, each)), host.more_programs > 0 && remark(`and ${host.more_programs} more`)] : muted("unknown");
  const open = () => row.children.length === 1 && row.append(el("div.requests", {},
    host.held_count > HELD_IN_A_ROW && el("div.all-held", {}, heldList(host, Infinity)),
    paged(host.requests, requestRow, 25),
    host.more_requests > 0 && el("p.muted.small", {}, `${host.more_requests.toLocaleString("en")} more do not fit on this page: mythos-sandbox traffic lists them.`)));
  const row = el("details.host", {ontoggle: open},
    el("summary.traffic-row", {onclick: open}, trafficCells(host, name, host.count, host.outcomes?.split(", ") ?? [], host.tools.join(", "), programs)));
  return row;
}

function whatLeft() {
  return section("traffic", "What left, and for whom",
    el("p.muted", {}, TRAFFIC.total, TRAFFIC.hosts.length > 0 && " A row opens to its requests."),
    TRAFFIC.unknown.map((text) => el("p.notice", {}, text)),
    TRAFFIC.hosts.length > 0 && el("div.hosts", {},
      el("div.traffic-row.heading", {}, TRAFFIC_COLUMNS.map((title, index) => el(`span.${index > 0 && index < 4 ? "figure" : ""}`, {}, title))),
      paged(TRAFFIC.hosts, hostRow, 10)),
    TRAFFIC.more_hosts > 0 && el("p.muted", {}, `This page has no room for ${counted(TRAFFIC.more_hosts, "more host")}: mythos-sandbox traffic lists them.`));
}
