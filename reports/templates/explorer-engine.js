"use strict";
// Runs the plan that engine/plan.py wrote, at one set of tables after another.
// `work` holds the tables, a factor for each variable's finding, and then the plan's blocks and messages.

const FIRST_INPUT = 0, SETTINGS = 1, STATES = 2, BLOCK = 3, STEP = 5;
const IS_MESSAGE = 0, SOURCE = 1, MAP = 2, INPUT = 3;

async function unpacked(text, Kind) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new ReadableStream({ start(sink) { sink.enqueue(bytes); sink.close(); } });
  return new Kind(await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}

class Plan {
  constructor(program, nInputs) {
    const part = (i) => new Int32Array(program.subarray(program[i], program[i + 1]));
    const steps = part(1), inputs = part(2), maps = part(3), bases = part(6);
    this.work = new Float64Array(nInputs + program[8]);
    this.steps = [];
    for (let at = 0; at + STEP < steps.length; at += STEP) {
      const states = steps[at + STATES], size = steps[at + SETTINGS] * states, operands = [];
      for (let i = INPUT * steps[at + FIRST_INPUT]; i < INPUT * steps[at + STEP + FIRST_INPUT]; i += INPUT) {
        const place = inputs[i + IS_MESSAGE] ? nInputs + inputs[i + SOURCE] : bases[inputs[i + SOURCE]];
        operands.push({ place, map: maps.subarray(inputs[i + MAP], inputs[i + MAP] + size) });
      }
      const block = nInputs + steps[at + BLOCK];
      this.steps.push({ states, size, block, message: block + size, operands });
    }
    this.last = this.steps.at(-1).message;
  }

  // The value of the plan.
  forward() {
    const work = this.work;
    for (const { states, size, block, message, operands } of this.steps) {
      for (let cell = block; cell < message; cell++) work[cell] = 1;
      for (const { place, map } of operands) {
        for (let cell = 0; cell < size; cell++) work[block + cell] *= work[place + map[cell]];
      }
      for (let cell = block, to = message; cell < message; to++) {
        let total = 0;
        for (const end = cell + states; cell < end; cell++) total += work[cell];
        work[to] = total;
      }
    }
    return work[this.last];
  }

  // The same on logarithms. It leaves each setting's cells relative to their largest, as `backward` needs.
  forwardInLogs() {
    const work = this.work;
    for (const { states, size, block, message, operands } of this.steps) {
      for (let cell = block; cell < message; cell++) work[cell] = 0;
      for (const { place, map } of operands) {
        for (let cell = 0; cell < size; cell++) work[block + cell] += work[place + map[cell]];
      }
      for (let start = block, to = message; start < message; start += states, to++) {
        let top = -Infinity, total = 0;
        for (let cell = start; cell < start + states; cell++) top = Math.max(top, work[cell]);
        for (let cell = start; cell < start + states; cell++) {
          total += work[cell] = top > -Infinity ? Math.exp(work[cell] - top) : 0;
        }
        work[to] = top + Math.log(total);
      }
    }
    return work[this.last];
  }

  // Replace everything from the place `from` on by its share of the value.
  backward(from) {
    const work = this.work;
    work[this.last] = 1;
    for (let i = this.steps.length - 1; i >= 0; i--) {
      const { states, size, block, message, operands } = this.steps[i];
      for (let start = block, to = message; start < message; start += states, to++) {
        let total = 0;
        for (let cell = start; cell < start + states; cell++) total += work[cell];
        const scale = total > 0 ? work[to] / total : 0;
        for (let cell = start; cell < start + states; cell++) work[cell] *= scale;
      }
      for (const { place, map } of operands) {
        if (place < from) continue;
        for (let cell = place + map[size - 1]; cell >= place; cell--) work[cell] = 0;
        for (let cell = 0; cell < size; cell++) work[place + map[cell]] += work[block + cell];
      }
    }
  }
}

// Findings are a Map from a variable's number to { weights } for its states, or to { set: state }.
class Engine {
  static async of(data) {
    const kinds = { program: Uint32Array, logMean: Float64Array, withoutData: Uint8Array, logTerms: Float64Array, logDraws: Float32Array };
    const arrays = {};
    for (const [name, Kind] of Object.entries(kinds)) arrays[name] = await unpacked(data[name], Kind);
    return new Engine(data, arrays);
  }

  constructor({ variables, termWeights, thresholds, prob }, { program, logMean, withoutData, logTerms, logDraws }) {
    const nCells = logMean.length;
    const points = (logs) => Array.from({ length: logs.length / nCells }, (_, i) => {
      const log = logs.subarray(i * nCells, (i + 1) * nCells);
      return { log, theta: new Float64Array(log).map(Math.exp) };
    });
    Object.assign(this, { variables, termWeights, thresholds, nCells, withoutData });
    this.tails = [(1 - prob) / 2, (1 + prob) / 2];
    this.starts = variables.map((variable) => variable.finding - nCells);
    this.nStates = variables.reduce((n, variable) => n + variable.states.length, 0);
    this.plan = new Plan(program, nCells + this.nStates);
    [[this.mean], this.terms, this.draws] = [logMean, logTerms, logDraws].map(points);
  }

  // What findings change: the weight of each state, scaled to at most 1, and the tables that are cut out.
  entered(findings) {
    const weights = new Float64Array(this.nStates).fill(1), cut = [];
    let logScale = 0;
    for (const [v, finding] of findings) {
      const own = weightsOf(finding, this.variables[v]), top = Math.max(...own);
      own.forEach((weight, state) => { weights[this.starts[v] + state] = weight / top; });
      logScale += Math.log(top);
      if ("set" in finding) cut.push(this.variables[v].table);
    }
    return { weights, cut, logScale };
  }

  // log P(findings) at one set of tables. Near underflow it is done again in logarithms.
  logEvidence(point, { weights, cut, logScale }) {
    const load = (tables, findings, one) => {
      this.plan.work.set(tables);
      this.plan.work.set(findings, this.nCells);
      for (const [start, stop] of cut) this.plan.work.fill(one, start, stop);
    };
    load(point.theta, weights, 1);
    const value = this.plan.forward();
    if (value > this.thresholds.tiny) return Math.log(value) + logScale;
    load(point.log, weights.map(Math.log), 0);
    return this.plan.forwardInLogs() + logScale;
  }

  isPossible(findings) {
    return this.logEvidence(this.mean, this.entered(findings)) > -Infinity;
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

  at(point, entered) {
    const log = this.logEvidence(point, entered);
    this.plan.backward(this.nCells);
    const beliefs = this.plan.work.slice(this.nCells, this.nCells + this.nStates);
    this.variables.forEach(({ states }, v) => {
      const start = this.starts[v], stop = start + states.length;
      let total = 0;
      for (let i = start; i < stop; i++) total += beliefs[i];
      for (let i = start; i < stop; i++) beliefs[i] /= total || 1;
    });
    return { log, beliefs };
  }

  // The forecast E[P(state, findings)] / E[P(findings)], and the beliefs in each draw.
  propagated(findings) {
    const entered = this.entered(findings), draws = this.draws.map((point) => this.at(point, entered));
    const points = this.terms.length ? this.terms.map((point) => this.at(point, entered)) : draws;
    const logs = points.map(({ log }, i) => log + Math.log(this.termWeights[i] ?? 1 / points.length));
    const top = Math.max(...logs), weights = logs.map((log) => top > -Infinity ? Math.exp(log - top) : 0);
    const total = sum(weights), forecast = new Float64Array(this.nStates);
    points.forEach(({ beliefs }, i) => beliefs.forEach((p, row) => { forecast[row] += weights[i] * p; }));
    const effective = this.terms.length ? Infinity : total ** 2 / sum(weights.map((weight) => weight ** 2));
    return { forecast: forecast.map((p) => p / (total || 1)), log: top + Math.log(total), draws, effective };
  }

  // Null if no draw allows the findings.
  beliefs(findings) {
    const found = this.propagated(findings), defined = found.draws.filter(({ log }) => log > -Infinity);
    if (found.log === -Infinity || (this.draws.length && !defined.length)) return null;
    const values = new Float64Array(defined.length);
    const intervals = Array.from(found.forecast, (_, row) => {
      for (let i = 0; i < values.length; i++) values[i] = defined[i].beliefs[row];
      return this.interval(values);
    });
    const chance = this.interval(Float64Array.from(found.draws, ({ log }) => Math.exp(log)));
    return { ...found, intervals, chance, undefinedDraws: found.draws.length - defined.length, onPrior: this.onPrior(findings) };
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
    this.logEvidence(this.mean, this.entered(findings));
    this.plan.backward(0);
    return this.variables.flatMap(({ table: [start, stop], parents }, v) => {
      if ("set" in (findings.get(v) ?? {}) || [v, ...parents].every((member) => isKnown(findings.get(member)))) return [];
      let share = 0;
      for (let cell = start; cell < stop; cell++) share += this.withoutData[cell] * this.plan.work[cell];
      return share > this.thresholds.mostly ? [v] : [];
    });
  }

  // I(T; X) = H(X) − Σ P(t) H(X | t) for every X, best first. It yields after each state t, so that the page can answer.
  * information(findings, target, base) {
    const columns = ({ forecast, draws }) => [forecast, ...draws.map(({ beliefs }) => beliefs)];
    const surprise = (p) => p > 0 ? -p * Math.log2(p) : 0;
    const chances = columns(base), states = this.variables[target].states, first = this.starts[target];
    const mixed = chances.map(() => new Float64Array(this.nStates)), within = chances.map(() => new Float64Array(this.nStates));
    for (let state = 0; state < states.length; state++) {
      if (!base.forecast[first + state]) continue;
      columns(this.propagated(new Map(findings).set(target, seen(state, states)))).forEach((beliefs, i) => {
        const chance = chances[i][first + state];
        beliefs.forEach((p, row) => { mixed[i][row] += chance * p; within[i][row] += chance * surprise(p); });
      });
      yield;
    }
    const ranking = this.variables.flatMap((variable, v) => {
      if (v === target || variable.hidden || isKnown(findings.get(v))) return [];
      const [bits, ...draws] = mixed.map((row, i) => {
        const total = sum(variable.states.map((_, state) => surprise(row[this.starts[v] + state]) - within[i][this.starts[v] + state]));
        return total < this.thresholds.rounding ? 0 : total;
      });
      return [{ v, bits, draws: draws.filter((_, i) => base.draws[i].log > -Infinity), best: 0 }];
    });
    ranking[0]?.draws.forEach((_, i) => {
      const top = Math.max(...ranking.map(({ draws }) => draws[i]));
      const winners = ranking.filter(({ draws }) => draws[i] >= top - this.thresholds.rounding);
      for (const winner of winners) winner.best += 1 / winners.length / winner.draws.length;
    });
    for (const entry of ranking) entry.interval = this.interval(new Float64Array(entry.draws));
    const entropy = sum(states.map((_, state) => surprise(base.forecast[first + state])));
    return { entropy, ranking: ranking.sort((a, b) => b.bits - a.bits) };
  }
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}
