// Everything around the graph: the findings, the messages, the target, the changes, and one variable's details.

const MOST_CHANGES = 6, MOST_RANKED = 8, MOST_TARGET_STATES = 8;

function say(element, text) {
  element.hidden = !text;
  (element.querySelector("span") ?? element).textContent = text;
}

function figure(value) {
  return value === 0 ? "0" : value < 0.001 ? value.toExponential(1).replace("-", "−") : value.toPrecision(3);
}

function showFindings(page) {
  const { findings, beliefs, variables } = page;
  const chips = [...findings].map(([v, finding]) => {
    const words = inWords(finding, variables[v]);
    const label = make("button", "", { textContent: words, title: words, onclick: () => page.goTo(v, weightsOf(finding, variables[v]).findIndex(Boolean)) });
    const remove = make("button", "remove", { textContent: "×", ariaLabel: `Withdraw ${words}`, onclick: () => {
      page.enter(v, undefined);
      byId("undo").focus();
    } });
    return make("li", `chip ${page.conflict.has(v) ? "conflict" : isSet(finding) ? "set" : ""}`, {}, label, remove);
  });
  const hint = `Click a state to ${page.intervening ? "force it" : "enter it as a finding"}${page.data.decisions.length ? ", or an option to choose it" : ""}.`;
  byId("chips").replaceChildren(...chips.length ? chips : [make("li", "small", { textContent: hint })]);
  byId("chips").scrollTop = byId("chips").scrollHeight;
  // Likelihoods have no scale, and one value of a continuous number has a density, so neither has a chance.
  const observed = [...findings].filter(([, finding]) => !isSet(finding));
  const hasChance = ([v, finding]) => finding.weights ? finding.weights.every((weight) => weight <= 1) : variables[v].number.whole || !isKnown(finding);
  let chance = "";
  if (beliefs && observed.length && observed.every(hasChance)) {
    const value = Math.exp(beliefs.log), range = beliefs.chance ? ` (${beliefs.chance.map(figure).join(" to ")})` : "";
    chance = `P(findings) = ${value ? figure(value) + range : `exp(${beliefs.log.toFixed(1)})`}`;
  }
  byId("chance").textContent = chance;
  byId("undo").ariaDisabled = !page.past.length;  // a disabled button would lose the focus
  Object.assign(byId("clear"), { ariaDisabled: !findings.size, textContent: findings.size ? `Clear (${findings.size})` : "Clear" });
}

function listed(chosen, variables) {
  const titles = chosen.map((v) => variables[v].title);
  return titles.slice(0, 5).join(", ") + (titles.length > 5 ? ` and ${titles.length - 5} more` : "");
}

function showMessages({ beliefs, conflict, findings, variables, engine }) {
  const named = [...conflict].map(([v, finding]) => inWords(finding, variables[v])), rare = engine.isSimulated ? ", or too rare to simulate" : "";
  let impossible = `These findings are impossible together${rare}: ${named.join("; ")}. Withdraw one of them.`;
  if (named.length === 1) impossible = `This finding is impossible${rare}: ${named[0]}. Withdraw it.`;
  if (!named.length) impossible = "None of the draws that this page holds allows these findings. Withdraw one of them.";
  const [early, open] = engine.diagram.tooEarly(findings)?.map((v) => variables[v].title) ?? [];
  if (early) impossible = `${early} follows from the decision ${open}, so it cannot be known while that is open. Click the option that was taken.`;
  say(byId("impossible"), beliefs ? "" : impossible);
  const isBeyond = ({ set, low = set, high = set }, law, at) => {
    const knots = law?.knots[at]?.map((knot) => law.logged[at] ? Math.exp(knot) : knot);
    return knots?.length > 3 && (high < knots[0] || low > knots.at(-1));
  };
  const beyond = [...findings.keys()].filter((v) => variables.some(({ law, parents }) => isBeyond(findings.get(v), law, parents.indexOf(v))));
  const rough = !beliefs ? [] : [
    beliefs.undefinedDraws && `The findings are impossible in ${beliefs.undefinedDraws} draws, which the intervals leave out.`,
    beliefs.effective < engine.thresholds.fewDraws && `The bars are rough: given these findings, they rest on the equal of ${Math.round(beliefs.effective)} draws.`,
    beliefs.isRough && "Few simulated cases fit these findings, so the bars are rough and the intervals too wide. Ask dirinet for these beliefs.",
    beyond.length && `${listed(beyond, variables)} lies beyond the curve that this page holds, which it continues in a straight line. Ask dirinet for these beliefs.`,
  ];
  say(byId("rough"), rough.filter(Boolean).join(" "));
  const { onPrior = [], widened = [], error } = beliefs ?? {};
  say(byId("on-prior"), onPrior.length
    ? `A case like this mostly falls in rows with no data in the table of ${listed(onPrior, variables)}. What depends on those rows rests on the prior alone.`
    : "");
  byId("error").textContent = error === undefined ? "" : `Simulation leaves the bars a standard error of up to ${Math.max(0.01, Number((100 * error).toPrecision(1))).toFixed(error < 1e-3 ? 2 : 1)} points`
    + (widened.length ? `, and widens the intervals of ${listed(widened, variables)} by over a tenth.` : ".");
}

// For each variable, the state that moved most; and of two that moved alike, the one that rose.
function showChanges(page) {
  const { beliefs, variables, engine, findings } = page, before = page.before();
  const changes = !beliefs || !before ? [] : variables.flatMap(({ title, labels, kind }, v) => {
    const rows = labels.map((state, i) => {
      const row = engine.starts[v] + i, moved = beliefs.forecast[row] - before.forecast[row];
      return { v, row, label: `${title} = ${state}`, size: Math.abs(moved) + (moved > 0 ? 1e-9 : 0) };
    });
    const largest = rows.reduce((a, b) => b.size > a.size ? b : a);
    return kind !== "chance" || isKnown(findings.get(v)) || largest.size < 0.0005 ? [] : [largest];
  });
  const rows = changes.sort((a, b) => b.size - a.size).slice(0, MOST_CHANGES).map(({ v, row, label }) => {
    const { element } = new Row(label).show(beliefs.forecast[row], beliefs.intervals[row], before.forecast[row]);
    return Object.assign(element, { onclick: () => page.goTo(v) });
  });
  byId("changes").replaceChildren(...rows.length ? rows : [make("p", "small", { textContent: "Nothing else has moved." })]);
  byId("moved").hidden = !beliefs || (!findings.size && !page.past.length);
}

// What the best policy is worth, and a line of advice for each open decision.
function showPolicy({ beliefs, variables, engine: { diagram } }) {
  byId("policy").hidden = !beliefs || !diagram.utilities.length;
  if (byId("policy").hidden) return;
  const { value, interval } = byId("worth").figures = diagram.worth(beliefs);
  byId("worth").textContent = `Expected utility: ${worthText(value)}${interval && interval[1] > interval[0] ? ` (${interval.map(worthText).join("\u00a0to\u00a0")})` : ""}`;
  byId("advice").replaceChildren(...[...beliefs.rules.keys()].reverse().map((d) => {
    const { title, labels } = variables[d], shares = diagram.shares(beliefs, d), taken = [...labels.keys()].filter((option) => shares[option] > 1e-9);
    let advice = `${taken.map((option) => labels[option]).join(" or ")}, which are equally good`;
    if (shares[taken[0]] < 1) advice = `it depends on what is known by then: ${taken.map((option) => `${labels[option]} for ${percent(shares[option])}%`).join(", ")} of cases`;
    else if (taken.length === 1) advice = labels[taken[0]] + (beliefs.chancesBest.has(d) ? `, which is best in ${Math.round(100 * beliefs.chancesBest.get(d)[taken[0]])}% of the draws` : "");
    return make("li", "", {}, make("strong", "", { textContent: title }), ` — ${advice}.`);
  }));
}

function showTarget(page) {
  const { target, beliefs, engine, findings } = page, before = page.before(), start = engine.starts[target];
  let states = target === null || !beliefs ? [] : page.variables[target].labels.map((state, i) => [state, start + i]);
  if (states.length > MOST_TARGET_STATES) states = states.sort((a, b) => beliefs.forecast[b[1]] - beliefs.forecast[a[1]]).slice(0, MOST_TARGET_STATES);
  byId("target").value = target ?? "";
  byId("target-beliefs").replaceChildren(...states.map(([state, row]) => new Row(state, "div").show(beliefs.forecast[row], beliefs.intervals[row], before?.forecast[row]).element));
  if (states.length && page.cards[target].summary) byId("target-beliefs").prepend(page.cards[target].summary.cloneNode(true));
  const unlisted = states.length && page.variables[target].states.length - states.length;
  if (unlisted) byId("target-beliefs").append(make("p", "small", { textContent: `and ${unlisted} less likely` }));
  const known = isKnown(findings.get(target)), working = states.length > 0 && !known;
  clearTimeout(page.rankingTimer);
  byId("ranking").ariaBusy = working;
  if (!working) {
    byId("ranking").replaceChildren();
    byId("ranking-guide").textContent = states.length ? "The target is known already." : "";
    return;
  }
  const work = engine.information(findings, target, beliefs);
  const goOn = () => {
    const { done, value } = work.next();
    if (done) showRanking(page, value);
    else page.rankingTimer = setTimeout(goOn);
  };
  page.rankingTimer = setTimeout(goOn, 30);  // the bars are painted first
}

function showRanking(page, { entropy, ranking }) {
  const useful = ranking.filter(({ bits, interval }) => Math.max(bits, interval?.[1] ?? 0) > (page.engine.isSimulated ? 0.0005 : 0));
  const hasDraws = page.engine.draws.length > 0, lacksData = page.beliefs.onPrior.length > 0;
  const longest = 1.01 * Math.max(...useful.map(({ bits, interval }) => Math.max(bits, interval?.[1] ?? 0)));
  const bitsText = (bits) => bits > 0 && bits < 0.0005 ? "<0.001" : bits.toFixed(3);
  const rows = useful.map(({ v, bits, interval, best }) => {
    const row = new Row(page.variables[v].title).draw(bits, interval, bitsText, longest);
    row.change.textContent = best >= 0.005 ? `best ${Math.round(100 * best)}%` : "";
    row.element.figures.best = best;
    return Object.assign(row.element, { title: `${row.label}: ${bitsText(bits)} bits ${row.range.textContent}`, onclick: () => page.goTo(v) });
  });
  const more = make("button", "more", { textContent: `Show all ${rows.length}`, onclick: () => {
    more.replaceWith(...rows.slice(MOST_RANKED));
    rows[MOST_RANKED].focus();
  } });
  byId("ranking").replaceChildren(...rows.slice(0, MOST_RANKED), ...rows.length > MOST_RANKED ? [more] : []);
  byId("ranking").ariaBusy = false;
  const guide = `Bits that each finding would tell, of the ${bitsText(entropy)} that are unknown${hasDraws ? ", and how often it is best across the draws" : ""}:`;
  byId("ranking-guide").textContent = (lacksData ? "There is no data for a case like this, so what a finding would tell is largely unknown. " : "")
    + (useful.length ? guide : lacksData ? "" : "No other finding would tell anything about it.");
}

function openDetails(page, v) {
  const { beliefs, variables, engine } = page, variable = variables[v], dialog = byId("details"), finding = page.findings.get(v);
  if (variable.kind !== "chance") return;
  const precise = (p) => p === 0 || p === 1 ? percent(p) : p > 0.99995 ? ">99.99" : p >= 0.01 ? (100 * p).toFixed(2) : figure(100 * p);
  const old = weightsOf(finding?.weights && finding, variable);
  const inputs = old.map((weight, state) => make("input", "", {
    type: "number", min: 0, step: "any", value: weight, ariaLabel: `Likelihood of ${variable.labels[state]}`,
    onkeydown: (event) => { if (event.key === "Enter") { event.preventDefault(); byId("details-enter").click(); } },
  }));
  dialog.querySelector("tbody").replaceChildren(...variable.labels.map((label, i) => {
    const row = engine.starts[v] + i;
    const cells = [["", label], ["", beliefs ? precise(beliefs.forecast[row]) : "–"], ["drawn", rangeText(beliefs?.intervals[row], precise)], ["likelihood", inputs[i]]];
    return make("tr", "", {}, ...cells.map(([className, content]) => make("td", className, {}, content)));
  }));
  const children = variables.filter(({ parents }) => parents.includes(v)), parents = variable.parents.map((parent) => variables[parent]);
  const family = {
    Parents: variable.linked ? [] : parents,
    Children: children.filter(({ linked }) => !linked),
    "Goes with": [...variable.linked ? parents : [], ...children.filter(({ linked }) => linked)],
  };
  byId("details-name").textContent = variable.title === variable.name ? variable.name : `${variable.title} (${variable.name})`;
  byId("details-family").textContent = Object.entries(family).flatMap(([kind, members]) => members.length ? `${kind}: ${members.map(({ title }) => title).join(", ")}.` : []).join(" ");
  dialog.classList.toggle("figures-only", Boolean(variable.number));
  say(byId("details-fault"), "");
  byId("details-close").onclick = () => dialog.close();
  byId("details-enter").onclick = () => {
    const weights = inputs.map((input) => input.valueAsNumber);
    if (!areLikelihoods(weights)) return say(byId("details-fault"), "Each likelihood must be a number of 0 or more, and one at least above 0.");
    dialog.close();
    if (weights.some((weight, state) => weight !== old[state])) page.enter(v, unlessEmpty({ weights }));
  };
  dialog.showModal();
}
