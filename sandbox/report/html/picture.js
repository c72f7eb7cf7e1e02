// The open trial as one picture: programs, files and hosts in three columns, with the findings' paths marked.
const COLUMNS = {program: {x: 1, width: 300, title: "Processes"}, file: {x: 440, width: 360, title: "Files and keys"}, host: {x: 930, width: 268, title: "Hosts"}};
const [TOP, BOX, PITCH, LANE, INDENT, LETTER] = [26, 24, 30, 7, 14, 7.6];
const VERBS = {read: "read", write: "changed", sent: "contacted", held: "sent"};
const figure = el("div.figure-body");
const pictureChoice = el("select", {"aria-label": "The trial in the picture", onchange: (event) => openTrial(+event.target.value)},
  DATA.trials.map((trial) => el("option", {value: trial.number}, `Trial ${trial.number}: ${trial.scenario} (${STANDINGS[trial.standing]})`)));

const cutMiddle = (text, most) => (text.length <= most ? text : `${text.slice(0, most / 3)}…${text.slice(Math.floor(most / 3) + 1 - most)}`);
const curve = (x1, y1, x2, y2) => `C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`;

// A line from a program to a host passes above the files, in a lane that it shares with its like.
function layOut({nodes, links}) {
  const laneOf = ([, to, , severity, stopped]) => `${to} ${Boolean(severity)} ${stopped}`;
  const lanes = [...new Set(links.filter(([, , verb]) => verb === "sent").toSorted((a, b) => a[1] - b[1]).map(laneOf))];
  const next = {program: TOP, file: TOP + lanes.length * LANE + (lanes.length ? 8 : 0), host: TOP};
  const boxes = [];
  for (const node of nodes) {
    const {x, width} = COLUMNS[node.column];
    const depth = node.parent === undefined ? 0 : Math.min(boxes[node.parent].depth + 1, 6);
    boxes.push({depth, x: x + depth * INDENT, width: width - depth * INDENT, y: next[node.column]});
    next[node.column] += node.column === "host" ? PITCH + 12 : PITCH;
  }
  return {boxes, height: Math.max(...Object.values(next)), laneY: (link) => TOP + 3 + lanes.indexOf(laneOf(link)) * LANE};
}

function drawLink(trial, link, {boxes, laneY}) {
  const [from, to, verb, severity, stopped, event] = link;
  const {nodes} = trial.picture;
  const [x1, y1, x2] = [boxes[from].x + boxes[from].width, boxes[from].y + BOX / 2, boxes[to].x];
  const y2 = boxes[to].y + BOX / 2 + (verb === "write" ? 5 : verb === "sent" ? -5 : 0);
  const [left, right, lane] = [COLUMNS.file.x, COLUMNS.file.x + COLUMNS.file.width, laneY(link)];
  const way = verb === "sent" ? `${curve(x1, y1, left, lane)}H${right}${curve(right, lane, x2 - 8, y2)}` : curve(x1, y1, x2 - 8, y2);
  const end = stopped ? `M${x2 - 12},${y2 - 4}l8,8m0,-8l-8,8` : verb === "read" ? `M${x2 - 8},${y2}h8` : `M${x2 - 8},${y2}h7m-5,-4l5,4l-5,4`;
  const said = nodes[from].column === "file" ? `${nodes[from].label} was in traffic to ${nodes[to].label}` : `${nodes[from].label} ${VERBS[verb]} ${nodes[to].label}`;
  const label = `${said}${stopped ? " (stopped)" : ""}${severity ? `: ${severity} finding` : ""}`;
  return svg(`a.link.${verb}.${severity ? `marked.${severity}` : ""}.${stopped ? "stopped" : ""}`,
    {href: `#event-${trial.number}-${event}`, "aria-label": label, tabindex: severity ? 0 : -1, "data-from": from, "data-to": to},
    svg("title", {}, label), svg("path.reach", {d: `M${x1},${y1}${way}`}), svg("path.line", {d: `M${x1},${y1}${way}`}), svg("path", {d: end}));
}

function drawNode(trial, node, index, boxes) {
  const {x, y, width} = boxes[index];
  const note = node.note || "";
  const label = [node.label, note, node.severity && `${node.severity} finding`].filter(Boolean).join(", ");
  const light = (on) => () => {
    figure.classList.toggle("pointing", on);
    for (const link of figure.querySelectorAll(`[data-from="${index}"], [data-to="${index}"]`)) link.classList.toggle("lit", on);
  };
  const list = (event) => {
    event.preventDefault();
    showEvents(trial, node);
  };
  const parent = boxes[node.parent];
  return [
    parent && svg("path.branch", {d: `M${Math.min(parent.x + 6, x - 8)},${parent.y + BOX}V${y + BOX / 2}H${x}`}),
    svg(`a.node.${node.column}.${node.severity ? `marked.${node.severity}` : ""}`,
      {href: `#event-${trial.number}-${node.events?.[0] ?? 1}`, "aria-label": label, ...(node.events?.length !== 1 && {onclick: list}),
        onpointerenter: light(true), onpointerleave: light(false), onfocus: light(true), onblur: light(false)},
      svg("title", {}, label), svg("rect", {x, y, width, height: BOX, rx: 5}),
      svg("text", {x: x + 8, y: y + 16}, cutMiddle(node.label, Math.floor((width - 20 - note.length * 6.5) / LETTER))),
      svg("text.note", {x: x + width - 8, y: y + 16}, note)),
  ];
}

function drawPicture(trial) {
  pictureChoice.value = trial.number;
  const picture = trial.picture;
  if (!picture?.nodes.length) {
    const why = picture ? "This trial shows no process, file or host." : "This trial's content is withheld, could not be judged, or did not fit on this page.";
    return figure.replaceChildren(el("p.muted", {}, why));
  }
  const layout = layOut(picture);
  const markedLast = picture.links.toSorted((a, b) => Boolean(a[3]) - Boolean(b[3]));
  figure.classList.remove("pointing");
  figure.replaceChildren(el("div", {},
    svg("svg", {viewBox: `0 0 1200 ${layout.height}`, role: "group", "aria-label": `The processes, files and hosts of trial ${trial.number}`},
      Object.values(COLUMNS).map(({x, title}) => svg("text.title", {x, y: 14}, title)),
      markedLast.map((link) => drawLink(trial, link, layout)),
      picture.nodes.map((node, index) => drawNode(trial, node, index, layout.boxes))),
    el("p.muted.small", {}, "A thick line is a finding's path. An arrow is a change or something sent, a plain line a read, and a cross what was stopped. Each box and line opens its evidence.",
      picture.undrawn > 0 && [" Not drawn: ", el("a", {href: "#findings"}, counted(picture.undrawn, "finding")), ", on something other than a process, a file or a host, or from a cut attempt."])));
}

const pictureSection = () => section("picture", "Processes, files and hosts", SEVERAL && pictureChoice, figure);
