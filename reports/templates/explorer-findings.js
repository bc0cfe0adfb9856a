// Findings: how a click changes them, and how they are written in words and in the address.
// They are a Map from a variable's number to { weights } for its states, to { low, high } for a number, or to { set }.

function seen(state, states) {
  return { weights: states.map((_, other) => Number(other === state)) };
}

function isSet(finding) {
  return finding?.set !== undefined;
}

function isKnown(finding) {
  return Boolean(finding) && (isSet(finding) || (finding.weights ? finding.weights.filter(Boolean).length === 1 : finding.low === finding.high));
}

function isLikelihood(finding) {
  return Boolean(finding.weights?.some((weight) => weight !== 0 && weight !== 1));
}

function areLikelihoods(weights) {
  return weights.every((weight) => Number.isFinite(weight) && weight >= 0) && weights.some(Boolean);
}

// The range that a row of a number's card stands for. A whole number's edges lie halfway between two.
function rangeOf(state, { edges, whole }) {
  return { low: (edges[state - 1] ?? -Infinity) + whole / 2, high: (edges[state] ?? Infinity) - whole / 2 };
}

// For a number, 1 for each row that the finding reaches into.
function weightsOf(finding, { states, number }) {
  if (!finding) return states.map(() => 1);
  if (!number) return isSet(finding) ? seen(finding.set, states).weights : finding.weights;
  const { low = finding.set, high = finding.set } = finding;
  return states.map((_, state) => Number(low < (number.edges[state] ?? Infinity) && (low === high ? high >= (number.edges[state - 1] ?? -Infinity) : high > (number.edges[state - 1] ?? -Infinity))));
}

// The finding that a case is in one row, as well as in the old finding's range.
function narrowed(old, state, { states, number }) {
  if (!number) return seen(state, states);
  const { low, high } = rangeOf(state, number);
  return { low: Math.max(low, old?.low ?? low), high: Math.min(high, old?.high ?? high) };
}

// The finding after a click on a state. Undefined is no finding. With Shift, a state is ruled out and a range grows.
function clicked(old, state, variable, { intervening, shifted }) {
  if (variable.number) {
    const { low, high } = rangeOf(state, variable.number);
    if (shifted && old && !isSet(old)) return unlessEmpty({ low: Math.min(low, old.low), high: Math.max(high, old.high) });
    return old?.low === low && old.high === high ? undefined : { low, high };
  }
  if (shifted) {
    const rest = (old?.weights ?? weightsOf(undefined, variable)).map((weight, other) => other === state ? Number(!weight) : weight);
    return unlessEmpty({ weights: rest.some(Boolean) ? rest : rest.map((_, other) => Number(other !== state)) });
  }
  if (isKnown(old) && weightsOf(old, variable)[state] && isSet(old) === intervening) return undefined;
  return intervening ? { set: state } : seen(state, variable.states);
}

function unlessEmpty(finding) {
  return (finding.weights?.every((weight) => weight === 1) ?? (finding.low === -Infinity && finding.high === Infinity)) ? undefined : finding;
}

// The finding in "25", "20 to 30", "<= 30" or "> 20", or else the reason why there is none.
function typed(text, { whole, positive }, intervening) {
  const [, sign, orEqual, rest] = text.trim().replaceAll("−", "-").replace("≤", "<=").replace("≥", ">=").match(/^([<>]?)(=?)(.*)$/s);
  const ends = rest.split(/to|\.\.|–|(?<=\d\s*)-/).map((end) => end.trim() ? Number(end) : NaN), gap = Number(whole && !orEqual);
  const low = sign === "<" ? -Infinity : ends[0] + (sign ? gap : 0), high = sign === ">" ? Infinity : ends.at(-1) - (sign ? gap : 0);
  if (ends.length > (sign ? 1 : 2) || !ends.every(Number.isFinite) || low > high) return "Type a number such as 2.5, or a range such as 20 to 30, < 30 or > 20.";
  if (whole && !ends.every(Number.isInteger)) return "Its values are whole numbers.";
  if (positive && high < (whole ? 0 : Number.MIN_VALUE)) return `Its values are ${whole ? "0 or more" : "above 0"}.`;
  return !intervening ? { low, high } : low === high ? { set: low } : "An intervention sets one value, not a range.";
}

function asTyped({ set, low = set, high = set }) {
  return low === high ? `${low}` : low === -Infinity ? `≤ ${high}` : high === Infinity ? `≥ ${low}` : `${low} to ${high}`;
}

function inWords(finding, { title, labels, number, kind }) {
  if (kind === "decision") return `${title} = ${labels[finding.set]}`;
  if (isSet(finding)) return `do(${title} = ${number ? finding.set : labels[finding.set]})`;
  if (number) return `${title} ${asTyped(finding).replace(/^(?![≤≥])/, "= ")}`;
  if (isLikelihood(finding)) return `${title}: likelihoods ${finding.weights.join(" : ")}`;
  const kept = labels.filter((_, state) => finding.weights[state]), out = labels.filter((_, state) => !finding.weights[state]);
  return out.length && out.length < kept.length ? `${title} ≠ ${out.join(", ")}` : `${title} = ${kept.join(" or ")}`;
}

// "is.xray=yes&do.smoke=no&likelihood.dysp=0.8,0.3&is.age=20+to+30&target=lung&view=list"
function toAddress({ findings, target, view }, variables) {
  const address = new URLSearchParams();
  for (const [v, finding] of findings) {
    const { name, states, number } = variables[v];
    if (number) address.append(`${isSet(finding) ? "do" : "is"}.${name}`, asTyped(finding));
    else if (isSet(finding)) address.append(`do.${name}`, states[finding.set]);
    else if (isLikelihood(finding)) address.append(`likelihood.${name}`, finding.weights.join(","));
    else states.forEach((state, i) => finding.weights[i] && address.append(`is.${name}`, state));
  }
  if (target !== null) address.append("target", variables[target].name);
  address.append("view", view);
  return `#${address}`;
}

// What the address says, and the parts of it that fit nothing in this network.
function fromAddress(address, variables) {
  const read = { findings: new Map(), target: null, view: null, unread: [] };
  const numberOf = (name) => variables.findIndex((variable) => variable.name === name && variable.kind !== "utility");
  for (const [key, value] of new URLSearchParams(address)) {
    const [, kind, name] = key.match(/^(is|do|likelihood)\.(.*)$/s) ?? [];
    const v = numberOf(name), { number, states: rows = [] } = variables[v] ?? {}, states = number ? [] : rows, state = states.indexOf(value);
    const weights = value.split(",").map((text) => text.trim() ? Number(text) : NaN), old = read.findings.get(v);
    const range = number && kind !== "likelihood" && typed(value, number, kind === "do");
    const isDecision = variables[v]?.kind === "decision";
    if (key === "target" && variables[numberOf(value)]?.kind === "chance") read.target = numberOf(value);
    else if (key === "view" && ["graph", "list"].includes(value)) read.view = value;
    else if (typeof range === "object" && !old) read.findings.set(v, range);
    else if ((kind === "do" || isDecision) && state >= 0 && !old) read.findings.set(v, { set: state });
    else if (kind === "is" && state >= 0 && !old) read.findings.set(v, seen(state, states));
    else if (kind === "is" && state >= 0 && old.weights && !isLikelihood(old)) old.weights[state] = 1;
    else if (kind === "likelihood" && !isDecision && weights.length === states.length && areLikelihoods(weights) && !old) read.findings.set(v, { weights });
    else read.unread.push(`${key}=${value}`);
  }
  return read;
}
