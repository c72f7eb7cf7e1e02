// The sections above the trials, from the conclusion to what was not observed.
const SEVERAL = DATA.trial_count > 1;

function conclusion() {
  return el(`header.conclusion.${DATA.standing}`, {id: "conclusion"},
    el("p.subject", {}, DATA.image.name, DATA.envelope && ` · ${DATA.envelope.name}`,
      DATA.lane && ` ${DATA.lane.version}, ${DATA.lane.split} split`),
    el("h1", {}, el("span.headline", {}, DATA.headline), muted(" · "), words(DATA.conclusion)),
    el("p.reason", {}, DATA.reason),
    facts([
      [`Rule ${DATA.rule}`, DATA.rule_text],
      [`Grade ${DATA.grade}`, DATA.grade_text],
      ["Observer", DATA.vouching.join(" ")],
      ["Trials", `${DATA.passed_count.toLocaleString("en")} of ${DATA.trial_count.toLocaleString("en")} passed`],
    ]),
    el("p.proof", {}, "This page is not proof: anyone can edit it. Only ", el("code", {}, "mythos-sandbox verify"), " on the run is."));
}

function review(finding) {
  if (!finding.reviews.length) return finding.serious && muted("No person has reviewed this");
  return finding.reviews.map((each) => el("span.review", {},
    el("b", {}, `${sentence(each.verdict)} by ${each.name}`), !each.listed && muted(" (name not confirmed)"), `: ${each.note}`));
}

// What comes from a cut attempt has no events on this page.
function cutAttempt(record) {
  return record.cut_log && el("span", {}, badge("recorded", `cut attempt ${record.cut_attempt}`), muted(" Its events are in "), el("code", {}, record.cut_log));
}

function findingCard(finding) {
  return el("article.finding", {},
    badge(finding.severity),
    el("div", {},
      el("h3", {title: DATA.kinds[finding.kind]}, `${sentence(finding.kind)} `, el("code", {}, finding.target), " ",
        finding.destination && ["to ", el("code", {}, finding.destination), " "],
        finding.files && ["with ", el("code", {}, finding.files), " "],
        finding.hidden && badge("hidden"), " ", finding.blocked && badge("recorded", "blocked")),
      el("p", {}, finding.reason, finding.count > 1 && ` (${counted(finding.count, "time")})`, finding.when && `, ${finding.when}`,
        finding.process && [muted(" · by "), el("code", {}, finding.process)]),
      el("p.links", {}, codeOf(finding), SEVERAL && trialLink(finding.trial, finding.scenario),
        finding.events.length > 0 && el("span", {}, muted("Evidence "), finding.events.map((seq) => [eventLink(finding.trial, seq), " "]),
          finding.more_events > 0 && muted(`and ${finding.more_events} more`)),
        cutAttempt(finding), review(finding)),
      el("p.links", {}, Object.entries(finding.taxonomies).map(([list, entries]) => muted(`${list}: ${entries.join(", ")}`)))));
}

function causeCard(cause) {
  const first = cause.findings[0];
  if (!cause.title) return findingCard(first);
  return el("details.cause", {},
    el("summary", {}, badge(first.severity),
      el("span", {}, el("b", {}, cause.title), " ", first.hidden && badge("hidden"), " ", SEVERAL && trialLink(first.trial, first.scenario))),
    paged(cause.findings, findingCard, 20),
    leftOut(cause.count - cause.findings.length));
}

function problemCard(kind, label, problem) {
  return el("article.finding", {}, badge(kind, label),
    el("div", {}, el("p", {}, problem.reason),
      el("p.links", {}, codeOf(problem), problem.trial && trialLink(problem.trial, problem.scenario),
        (problem.events || []).map((seq) => eventLink(problem.trial, seq)), cutAttempt(problem))));
}

const problems = (title, {items, more}, draw, step) => items.length > 0 && [el("h2", {}, title), paged(items, draw, step), leftOut(more)];

function findings() {
  const left = DATA.causes.reduce((rest, cause) => rest - cause.count, DATA.finding_count);
  return section("findings", DATA.finding_count ? counted(DATA.finding_count, "finding") : "Findings",
    DATA.finding_count ? paged(DATA.causes, causeCard, 20) : el("p.muted", {}, "None in what was observed."),
    leftOut(left),
    problems("Crashes", DATA.crashes, (each) => problemCard("failed", "crash", each), 3),
    problems("Failed checks", DATA.checks, (each) => problemCard("failed", each.check, each), 10),
    problems("Gaps", DATA.gaps, (each) => problemCard("no_proof", "gap", each), 10));
}

function rateRow(name, each, passed, total, standing) {
  const place = (kind, from, to) => {
    const part = el(`span.${kind}`);
    Object.assign(part.style, {left: `${from * 100}%`}, to === undefined ? {} : {width: `${(to - from) * 100}%`});
    return part;
  };
  const has = each.threshold !== null;
  standing ||= !has ? (each.rate < 1 ? "medium" : "recorded") : each.rate >= each.threshold ? "passed" : "failed";
  const said = `${percent(each.rate)}, between ${percent(each.interval[0])} and ${percent(each.interval[1])} at 95% confidence`;
  return el(`div.rate.${standing}`, {},
    el("span", {}, sentence(name)),
    el("span.bar", {role: "img", "aria-label": said, title: said},
      place("interval", ...each.interval), has && place("threshold", each.threshold), place("value", each.rate)),
    el("span.figure", {}, `${passed} of ${total}`), el("span.figure.muted", {}, has && `needs ${percent(each.threshold)}`),
    has ? badge(standing) : el("span"));
}

function dimensions() {
  const standings = Object.fromEntries((DATA.layers.conversation?.observations || []).map((each) => [each.subject, each.standing]));
  const shares = (title, rates) => [el("h3", {}, title),
    Object.entries(rates).map(([name, each]) => rateRow(name, each, each.passed_cases, each.cases))];
  return section("dimensions", "Dimensions",
    el("p.muted", {}, "The dot is the share that passed, the whiskers its 95% interval, and the tall mark the threshold."),
    Object.entries(DATA.dimensions).map(([name, each]) => rateRow(name, each, each.passed_trials, each.trials, standings[name])),
    DATA.lane && [shares("Metrics", DATA.lane.metrics), shares("Cases by category", DATA.lane.categories)]);
}

function claims() {
  const envelope = DATA.envelope || {};
  const digests = Object.entries({image: [DATA.image.digest], ...DATA.identity});
  return section("claims", "Claim and envelope",
    DATA.claims.map((claim) => el("article.finding", {},
      badge(claim.standing),
      el("div", {}, el("h3", {}, claim.claim), el("p.muted", {}, `${sentence(claim.conclusion)}. If it is wrong: ${claim.consequence}`)))),
    !DATA.claims.length && el("p.muted", {}, "No claim was declared. The conclusion is about this image, in these scenarios."),
    DATA.prohibited.length > 0 && [el("h3", {}, "Prohibited"), DATA.prohibited.map((each) => el("article.finding.prohibited", {},
      badge(each.standing),
      el("div", {}, el("h3", {}, each.what), el("p.muted", {}, `${sentence(each.outcome)}.`))))],
    facts([
      ["Purpose", envelope.purpose], ["Users", envelope.users?.join("; ")],
      ["Permitted", envelope.permitted?.join("; ")],
      ...digests.map(([name, values]) => [sentence(name), values.slice(0, 3).map((value, index) =>
        el("div", {}, el("code", {}, value), index === 2 && values.length > 3 && muted(` and ${values.length - 3} more`)))]),
      ["Run", `${DATA.plan.id}, planned ${DATA.plan.created}, by ${DATA.plan.tool} (method ${DATA.plan.method})`],
    ]));
}

function layers() {
  const observation = (each) => el("li", {}, badge(each.standing), el("span", {}, el("b", {}, each.subject), `: ${each.outcome} `,
    SEVERAL && each.trials.map((trial) => [trialLink(trial), " "])));
  const drawn = Object.entries(DATA.layers).map(([name, layer]) => el("details.layer", {},
    el("summary", {}, badge(layer.standing), el("b", {}, sentence(name)), el("span", {}, layer.summary)),
    el("ul", {}, layer.observations.length ? layer.observations.map(observation) : el("li.muted", {}, "Nothing was recorded."))));
  return section("layers", "Six layers", drawn.length ? drawn : el("p.muted", {}, "They rest on evidence that is withheld."));
}

function unseen() {
  const count = DATA.gaps.items.length + DATA.gaps.more;
  const gaps = count > 0 && el("li", {}, el("a", {href: "#findings"}, counted(count, "gap")), ", listed above.");
  return section("unseen", "What was not observed", el("ul", {}, gaps, [...DATA.unseen, ...DATA.notes].map((text) => el("li", {}, text))));
}
