// Findings: how a click changes them, and how they are written in words and in the address.

function seen(state, states) {
  return { weights: states.map((_, other) => Number(other === state)) };
}

function weightsOf(finding, { states }) {
  if (!finding) return states.map(() => 1);
  return "set" in finding ? seen(finding.set, states).weights : finding.weights;
}

function isKnown(finding) {
  return Boolean(finding) && ("set" in finding || finding.weights.filter(Boolean).length === 1);
}

function isLikelihood(finding) {
  return Boolean(finding.weights?.some((weight) => weight !== 0 && weight !== 1));
}

function areLikelihoods(weights) {
  return weights.every((weight) => Number.isFinite(weight) && weight >= 0) && weights.some(Boolean);
}

// The finding after a click on a state. Undefined is no finding.
function clicked(old, state, variable, { intervening, rulingOut }) {
  const weights = weightsOf(old, variable);
  if (rulingOut) {
    const rest = (old?.weights ?? weightsOf(undefined, variable)).map((weight, other) => other === state ? Number(!weight) : weight);
    return rest.some(Boolean) ? unlessEmpty(rest) : { weights: rest.map((_, other) => Number(other !== state)) };
  }
  if (isKnown(old) && weights[state] && ("set" in old) === intervening) return undefined;
  return intervening ? { set: state } : seen(state, variable.states);
}

function unlessEmpty(weights) {
  return weights.every((weight) => weight === 1) ? undefined : { weights };
}

function inWords(finding, { name, states }) {
  if ("set" in finding) return `do(${name} = ${states[finding.set]})`;
  if (isLikelihood(finding)) return `${name}: likelihoods ${finding.weights.join(" : ")}`;
  const kept = states.filter((_, state) => finding.weights[state]), out = states.filter((_, state) => !finding.weights[state]);
  return out.length && out.length < kept.length ? `${name} ≠ ${out.join(", ")}` : `${name} = ${kept.join(" or ")}`;
}

// "is.xray=yes&do.smoke=no&likelihood.dysp=0.8,0.3&target=lung&view=list"
function toAddress({ findings, target, view }, variables) {
  const address = new URLSearchParams();
  for (const [v, finding] of findings) {
    const { name, states } = variables[v];
    if ("set" in finding) address.append(`do.${name}`, states[finding.set]);
    else if (isLikelihood(finding)) address.append(`likelihood.${name}`, finding.weights.join(","));
    else states.forEach((state, i) => finding.weights[i] && address.append(`is.${name}`, state));
  }
  if (target !== null) address.append("target", variables[target].name);
  address.append("view", view);
  return `#${address}`;
}

// What the address says, and the parts of it that fit nothing in this network.
function fromAddress(hash, variables) {
  const read = { findings: new Map(), target: null, view: null, unread: [] };
  const numberOf = (name) => variables.findIndex((variable) => variable.name === name);
  for (const [key, value] of new URLSearchParams(hash.slice(1))) {
    const [, kind, name] = key.match(/^(is|do|likelihood)\.(.*)$/s) ?? [];
    const v = numberOf(name), states = variables[v]?.states ?? [], state = states.indexOf(value);
    const weights = value.split(",").map((text) => text.trim() ? Number(text) : NaN), old = read.findings.get(v);
    if (key === "target" && numberOf(value) >= 0) read.target = numberOf(value);
    else if (key === "view" && ["graph", "list"].includes(value)) read.view = value;
    else if (kind === "do" && state >= 0 && !old && !variables[v].linked) read.findings.set(v, { set: state });
    else if (kind === "is" && state >= 0 && !old) read.findings.set(v, seen(state, states));
    else if (kind === "is" && state >= 0 && old.weights && !isLikelihood(old)) old.weights[state] = 1;
    else if (kind === "likelihood" && weights.length === states.length && areLikelihoods(weights) && !old) read.findings.set(v, { weights });
    else read.unread.push(`${key}=${value}`);
  }
  return read;
}
