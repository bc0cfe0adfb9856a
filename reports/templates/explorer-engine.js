"use strict";
// Beliefs with their intervals, from a solver that answers at one set of tables: an Elimination or a Simulation.

const FEWEST_BLOCKS = 2, MOST_BLOCKS = 8, FEW_CASES = 50, SLIGHT = 0.002;

async function unpacked(text, Kind) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new ReadableStream({ start(sink) { sink.enqueue(bytes); sink.close(); } });
  return new Kind(await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}

class Engine {
  static async of(data) {
    const kinds = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array }, arrays = {};
    for (const [name, [kind, text]] of Object.entries(data.arrays)) arrays[name] = await unpacked(text, kinds[kind]);
    return new Engine(data, arrays);
  }

  constructor(data, arrays) {
    const { variables, termWeights, thresholds, prob } = data, { logMean, logTerms, logDraws, withoutData } = arrays;
    const points = (logs, length = logs.length / logMean.length || 0) => Array.from({ length }, (_, i) => {
      const log = new Float64Array(logs.subarray(i * logMean.length, (i + 1) * logMean.length));
      return { log, theta: log.map(Math.exp) };
    });
    Object.assign(this, { variables, termWeights, thresholds, withoutData, isSimulated: "uniforms" in arrays });
    [[this.mean], this.terms, this.draws] = [points(logMean, 1), points(logTerms, termWeights.length), points(logDraws)];
    this.tails = [(1 - prob) / 2, (1 + prob) / 2];
    this.starts = [0];  // of each variable's rows among the beliefs. A number has two more, for its moments
    for (const { states, number } of variables) this.starts.push(this.starts.at(-1) + states.length + (number ? 2 : 0));
    this.solver = new (this.isSimulated ? Simulation : Elimination)(data, arrays, this.starts);
    this.diagram = new Diagram(this, data.decisions);
  }

  isPossible(findings) {
    this.solver.rules = new Map();
    return this.solver.logEvidence(this.mean, findings) > -Infinity;
  }

  // Of impossible findings, a part that is still impossible and from which none can be dropped.
  conflict(findings) {
    let kept = findings;
    for (const v of findings.keys()) {
      const rest = new Map([...kept].filter(([other]) => other !== v));
      if (!this.isPossible(rest)) kept = rest;
    }
    return kept;
  }

  // The forecast E[P(state, findings)] / E[P(findings)], and the beliefs in each draw.
  propagated(findings) {
    const [terms, draws] = [this.terms, this.draws].map((points) => points.map((point, i) => this.solver.at(point, findings, i)));
    const points = terms.length ? terms : draws, { log, beliefs, weights } = mixture(points, this.termWeights);
    const effective = terms.length ? Infinity : 1 / sum(weights.map((weight) => weight ** 2));
    return { forecast: beliefs, log, draws, points, weights, effective };
  }

  // Null if no draw allows the findings.
  beliefs(findings) {
    const options = this.diagram.options(findings), chancesBest = this.diagram.chancesBest(findings);
    const rules = this.diagram.decisions.length ? this.diagram.solve(findings) : new Map();
    let found;
    for (const blocks of [FEWEST_BLOCKS, MOST_BLOCKS]) {
      this.solver.blocks = blocks;
      found = this.propagated(findings);
      if (!this.isSimulated || !Object.assign(found, this.errors(found)).isRough) break;
    }
    this.solver.blocks = FEWEST_BLOCKS;
    const defined = found.draws.filter(({ log }) => log > -Infinity);
    if (found.log === -Infinity || (this.draws.length && !defined.length)) return null;
    const knownRows = this.variables.map((_, v) => this.rowsOf(v).filter((row) => found.forecast[row])).filter(({ length }) => length === 1).flat();
    for (const beliefs of [found.forecast, ...defined.map((draw) => draw.beliefs)]) {
      for (const row of knownRows) beliefs[row] = Math.round(beliefs[row]);  // sums of weights miss 1 a little
    }
    const intervals = Array.from(found.forecast, (_, row) => this.interval(column(defined, row)));
    const chance = this.interval(Float64Array.from(found.draws, ({ log }) => Math.exp(log)));
    const onPrior = this.onPrior(findings);
    return { ...found, intervals, chance, undefinedDraws: found.draws.length - defined.length, onPrior, options, chancesBest, rules };
  }

  // Of a simulation: the largest standard error of a bar, and the variables whose intervals it widens by over a tenth.
  errors({ points, weights, draws }) {
    const weighted = (values) => sum(values.map((value, i) => weights[i] ? weights[i] * value : 0));
    const noise = (row) => weighted(points.map(({ noise }) => noise[row]));
    const error = Math.sqrt(Math.max(...this.variables.flatMap((_, v) => this.rowsOf(v).map(noise))) * weighted(weights));
    const widened = !draws.length ? [] : this.where((row) => noise(row) > Math.max(SLIGHT ** 2, variance(column(draws, row)) / 4));
    return { error, widened, isRough: weighted(points.map(({ cases }) => cases)) < FEW_CASES };
  }

  rowsOf(v) {
    return this.variables[v].states.map((_, state) => this.starts[v] + state);
  }

  // The chance variables with a state whose row passes a test.
  where(test) {
    return [...this.variables.keys()].filter((v) => this.variables[v].kind === "chance" && this.rowsOf(v).some(test));
  }

  // Of a number: its mean with that mean's interval, and its standard deviation from case to case.
  moments({ forecast, intervals }, v) {
    const row = this.starts[v + 1] - 2, [origin] = this.variables[v].number.edges;
    const sd = Math.sqrt(Math.max(0, forecast[row + 1] - forecast[row] ** 2));
    return { mean: origin + forecast[row], interval: intervals[row]?.map((end) => origin + end), sd };
  }

  // Sorts the values, a typed array.
  interval(values) {
    if (!values.length) return null;
    const sorted = values.sort();
    return this.tails.map((tail) => {
      const at = tail * (sorted.length - 1), below = Math.floor(at);
      return sorted[below] + (at - below) * (sorted[Math.ceil(at)] - sorted[below]);
    });
  }

  // The variables whose tables vary with the case, and are mostly read in rows with no data.
  onPrior(findings) {
    const varies = (v) => !isSet(findings.get(v)) && ![v, ...this.variables[v].parents].every((member) => isKnown(findings.get(member)));
    return this.solver.chancesOfReading(this.mean, findings, this.withoutData).flatMap((share, v) => share > this.thresholds.mostly && varies(v) ? [v] : []);
  }

  // I(T; X) = H(X) − Σ P(t) H(X | t) for every X, best first. It yields after each state t, so that the page can answer.
  * information(findings, target, base) {
    this.solver.rules = base.rules;
    const columns = ({ forecast, draws }) => [forecast, ...draws.map(({ beliefs }) => beliefs)];
    const surprise = (p) => p > 0 ? -p * Math.log2(p) : 0;
    const chances = columns(base), { states } = this.variables[target], first = this.starts[target];
    const mixed = chances.map(() => new Float64Array(this.starts.at(-1))), within = chances.map(() => new Float64Array(this.starts.at(-1)));
    for (let state = 0; state < states.length; state++) {
      if (!base.forecast[first + state]) continue;
      columns(this.propagated(new Map(findings).set(target, narrowed(findings.get(target), state, this.variables[target])))).forEach((beliefs, i) => {
        const chance = chances[i][first + state];
        beliefs.forEach((p, row) => { mixed[i][row] += chance * p; within[i][row] += chance * surprise(p); });
      });
      yield;
    }
    const ranking = this.variables.flatMap((variable, v) => {
      if (v === target || variable.hidden || variable.kind !== "chance" || isKnown(findings.get(v))) return [];
      const [bits, ...draws] = mixed.map((row, i) => {
        const total = sum(variable.states.map((_, state) => surprise(row[this.starts[v] + state]) - within[i][this.starts[v] + state]));
        return total < this.thresholds.rounding ? 0 : total;
      });
      return [{ v, bits, draws: draws.filter((_, i) => base.draws[i].log > -Infinity) }];
    });
    shareWins(ranking, this.thresholds.rounding);
    for (const entry of ranking) entry.interval = this.interval(new Float64Array(entry.draws));
    const entropy = sum(states.map((_, state) => surprise(base.forecast[first + state])));
    return { entropy, ranking: ranking.sort((a, b) => b.bits - a.bits) };
  }
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

// Give each entry `best`, the share of the draws in which it is highest. Ties share a draw.
function shareWins(entries, rounding) {
  for (const entry of entries) entry.best = 0;
  entries[0]?.draws.forEach((_, i) => {
    const top = Math.max(...entries.map(({ draws }) => draws[i]));
    const winners = entries.filter(({ draws }) => draws[i] >= top - rounding);
    for (const winner of winners) winner.best += 1 / winners.length / winner.draws.length;
  });
}

function parentsFirst(variables) {
  const order = new Set(), add = (v) => {
    if (!order.has(v)) variables[v].parents.forEach(add);
    order.add(v);
  };
  variables.forEach((_, v) => add(v));
  return [...order];
}

function variance(values) {
  const mean = sum(values) / values.length;
  return sum(values.map((value) => (value - mean) ** 2)) / values.length;
}

function column(points, row) {
  const values = new Float64Array(points.length);
  for (let i = 0; i < values.length; i++) values[i] = points[i].beliefs[row];
  return values;
}

// Turn logarithms into shares, in place, and give the logarithm of their total.
function normalise(logs) {
  const top = logs.reduce((a, b) => Math.max(a, b));
  let total = 0;
  for (let i = 0; i < logs.length; i++) total += logs[i] = top > -Infinity ? Math.exp(logs[i] - top) : 0;
  for (let i = 0; i < logs.length; i++) logs[i] /= total || 1;
  return top + Math.log(total);
}

// The average of some results, each weighted by its share (by default the same) times its chance of the findings.
function mixture(results, shares = []) {
  const weights = results.map(({ log }, i) => log + Math.log(shares[i] ?? 1 / results.length)), log = normalise(weights);
  const beliefs = new Float64Array(results[0].beliefs.length);
  results.forEach((result, i) => result.beliefs.forEach((p, row) => { beliefs[row] += weights[i] * p; }));
  return { log, beliefs, weights };
}
