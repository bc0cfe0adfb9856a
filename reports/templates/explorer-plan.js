// Runs the plan that engine/plan.py wrote, at one set of tables after another.
// `work` holds the tables, some constants, a factor for each variable's finding, and then the plan's blocks and messages.

const FIRST_INPUT = 0, SETTINGS = 1, STATES = 2, BLOCK = 3, STEP = 5;
const IS_MESSAGE = 0, SOURCE = 1, MAP = 2, INPUT = 3;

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

class Elimination {
  constructor({ variables, thresholds }, { program, logMean, constants }, starts) {
    Object.assign(this, { variables, thresholds, starts, constants, nCells: logMean.length + constants.length, rules: new Map() });
    this.plan = new Plan(program, this.nCells + starts.at(-1));
  }

  // log P(findings) at one set of tables. Near underflow it is done again in logarithms.
  logEvidence(point, findings) {
    const { work } = this.plan;
    let logScale = 0;
    const load = (tables, scale) => {
      work.set(tables);
      work.set(this.constants.map(scale), tables.length);
      for (const [v, rule] of this.rules) work.set(rule.map(scale), this.variables[v].cut[0]);
      work.fill(scale(1), this.nCells, this.nCells + this.starts.at(-1));
      logScale = 0;
      for (const [v, finding] of findings) {
        const weights = weightsOf(finding, this.variables[v]), top = Math.max(...weights);
        work.set(weights.map((weight) => scale(weight / top)), this.nCells + this.starts[v]);
        logScale += Math.log(top);
        if (isSet(finding)) work.fill(scale(1), ...this.variables[v].cut);
      }
    };
    load(point.theta, (weight) => weight);
    const value = this.plan.forward();
    if (value > this.thresholds.tiny) return Math.log(value) + logScale;
    load(point.log, Math.log);
    return this.plan.forwardInLogs() + logScale;
  }

  // After `logEvidence`, the share of the value that passes through each of some cells.
  shares(start, stop) {
    this.plan.backward(start);
    return this.plan.work.slice(start, stop);
  }

  at(point, findings) {
    const log = this.logEvidence(point, findings), { starts } = this;
    const beliefs = this.shares(this.nCells, this.nCells + starts.at(-1));
    for (let v = 0; v < this.variables.length; v++) {
      let total = 0;
      for (let i = starts[v]; i < starts[v + 1]; i++) total += beliefs[i];
      for (let i = starts[v]; i < starts[v + 1]; i++) beliefs[i] /= total || 1;
    }
    return { log, beliefs };
  }

  // For each variable, the chance that a case reads a marked row of its table.
  chancesOfReading(point, findings, marks) {
    this.logEvidence(point, findings);
    const shares = this.shares(0, marks.length).map((share, cell) => share * marks[cell]);
    return this.variables.map(({ table }) => sum(shares.subarray(...table)));
  }
}
