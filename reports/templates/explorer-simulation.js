// Likelihood weighting, for a network with numbers or with a family too large for a table.
// Each variable has a *law* from questions/diagnosis/laws.py: a sum of small tables, and the scale that it is on.

const CUMULATIVE = { logit: (x) => 1 / (1 + Math.exp(-x)), log: Math.exp, loglog: (x) => Math.exp(-Math.exp(x)) };
const FARTHEST = 8, FINENESS = 128;
const NORMAL = new Float64Array(2 * FARTHEST * FINENESS + 1);  // Φ, from −FARTHEST to FARTHEST
for (let i = 1; i < NORMAL.length; i++) NORMAL[i] = NORMAL[i - 1] + Math.exp(-(((i - 0.5) / FINENESS - FARTHEST) ** 2) / 2);
NORMAL.set(NORMAL.map((area) => area / NORMAL.at(-1)));

// The place of x among ascending knots: i + the share of the way to the next. Past the ends it goes on in a line.
function placeAmong(knots, x) {
  let low = 0, high = knots.length - 1;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (knots[middle] <= x) low = middle;
    else high = middle;
  }
  return low + (x - knots[low]) / (knots[high] - knots[low]);
}

function knotBelow(place, nKnots) {
  return place < 1 ? 0 : place >= nKnots - 2 ? nKnots - 2 : place | 0;
}

function valueAt(values, place) {
  const below = knotBelow(place, values.length);
  return values[below] + (place - below) * (values[below + 1] - values[below]);
}

function scoreOf(uniform) {
  return placeAmong(NORMAL, uniform) / FINENESS - FARTHEST;
}

// A category's distribution in one case at a time.
class StateLaw {
  constructor({ law, states }) {
    Object.assign(this, { law, chances: new Float64Array(states.length), inverse: CUMULATIVE[law.scale] });
  }

  load(sums, at) {
    const { chances, inverse } = this, n = chances.length;
    let total = 0, top = -Infinity;
    if (inverse) {
      for (let i = 0; i < n; i++) total += chances[this.law.order[i]] = Math.max(0, (i < n - 1 ? Math.min(1, inverse(sums[at + i])) : 1) - total);
      return;
    }
    for (let i = 0; i < n; i++) top = Math.max(top, sums[at + i]);
    for (let i = 0; i < n; i++) total += chances[i] = Math.exp(sums[at + i] - top);
    for (let i = 0; i < n; i++) chances[i] /= total;
  }

  // A state that agrees with the finding. It leaves the finding's chance as `logChance`.
  draw(uniform, finding) {
    const { chances } = this;
    let left = uniform, state = 0;
    if (finding) {
      let total = 0;
      for (let i = 0; i < chances.length; i++) total += chances[i] *= finding.weights[i];
      this.logChance = Math.log(total);
      left *= total;
    }
    while (state < chances.length - 1 && (left -= chances[state]) >= 0) state++;
    return state;
  }

  addChances(tally, start, weight) {
    for (let i = 0; i < this.chances.length; i++) tally[start + i] += weight * this.chances[i];
  }

  addValue(tally, start, weight, state) {
    tally[start + state] += weight;
  }
}

// A number's. Its `scores` are Φ⁻¹ of its distribution function, at knots of the standardised value.
class NumberLaw {
  constructor({ law, number }) {
    const [locations, excesses, knots] = law.shapeKnots.map((each) => Float64Array.from(each));
    Object.assign(this, { number, locations, excesses, knots, shape: Float64Array.from(law.shape), isLog: law.scale === "log" });
    Object.assign(this, { scores: new Float64Array(knots.length), location: 0.5, mean: 0.5, variance: 0.5, unit: 0.5, logChance: 0.5 });
  }

  load(sums, at) {
    const { locations, excesses, scores, shape } = this, location = this.location = sums[at], excess = Math.max(0, sums[at + 1]);
    const mean = this.mean = this.isLog ? Math.exp(location) : location;
    this.variance = this.isLog ? excess * mean * mean + (this.number.whole ? mean : 0) : excess;
    this.unit = Math.sqrt(this.isLog ? Math.log1p(this.variance / (mean * mean)) : excess);
    const a = Math.max(0, Math.min(locations.length - 1, placeAmong(locations, location))), i = knotBelow(a, locations.length);
    const b = Math.max(0, Math.min(excesses.length - 1, placeAmong(excesses, excess))), j = knotBelow(b, excesses.length);
    const n = scores.length, next = excesses.length * n;
    for (let k = 0, cell = i * next + j * n; k < n; k++, cell++) {
      const near = shape[cell] + (b - j) * (shape[cell + n] - shape[cell]);
      scores[k] = near + (a - i) * (shape[cell + next] + (b - j) * (shape[cell + next + n] - shape[cell + next]) - near);
    }
  }

  placeOf(value) {
    return placeAmong(this.knots, ((this.isLog ? Math.log(value) : value) - this.location) / this.unit);
  }

  below(value) {
    if (value === Infinity || value <= (this.isLog ? 0 : -Infinity)) return Number(value === Infinity);
    const score = valueAt(this.scores, this.placeOf(value));
    return score <= -FARTHEST ? 0 : score >= FARTHEST ? 1 : valueAt(NORMAL, (score + FARTHEST) * FINENESS);
  }

  logDensity(value) {
    if (this.isLog && value <= 0) return -Infinity;
    const { knots, scores } = this, place = this.placeOf(value), k = knotBelow(place, knots.length);
    const slope = (scores[k + 1] - scores[k]) / (knots[k + 1] - knots[k]) / this.unit / (this.isLog ? value : 1);
    return Math.log(slope / Math.sqrt(2 * Math.PI)) - valueAt(scores, place) ** 2 / 2;
  }

  draw(uniform, finding) {
    const { whole } = this.number;
    if (finding && finding.low === finding.high && !whole) {
      this.logChance = this.logDensity(finding.low);
      return finding.low;
    }
    if (finding) {
      const lower = this.below(finding.low - whole / 2), inside = Math.max(0, this.below(finding.high + whole / 2) - lower);
      this.logChance = Math.log(inside);
      uniform = Math.min(lower + uniform * inside, 1 - 1e-13);
    }
    const scaled = this.location + this.unit * valueAt(this.knots, placeAmong(this.scores, scoreOf(uniform)));
    const exact = this.isLog ? Math.exp(scaled) : scaled, value = whole ? Math.round(exact) : exact;
    return finding ? Math.max(finding.low, Math.min(finding.high, value)) : value;
  }

  // A number's beliefs are those of its ranges, and then its first two moments about the first edge.
  addChances(tally, start, weight) {
    const { edges } = this.number, n = edges.length;
    for (let i = 0, lower = 0; i <= n; i++) {
      const upper = i < n ? this.below(edges[i]) : 1;
      tally[start + i] += weight * Math.min(1 - 1e-12, Math.max(1e-12, upper - lower));  // no range is certain
      lower = upper;
    }
    tally[start + n + 1] += weight * (this.mean - edges[0]);
    tally[start + n + 2] += weight * ((this.mean - edges[0]) ** 2 + this.variance);
  }

  addValue(tally, start, weight, value) {
    const { edges } = this.number, n = edges.length;
    let range = 0;
    while (range < n && value >= edges[range]) range++;
    tally[start + range] += weight;
    tally[start + n + 1] += weight * (value - edges[0]);
    tally[start + n + 2] += weight * (value - edges[0]) ** 2;
  }
}

class Simulation {
  // `uniforms` is a Sobol' sequence, one run of 16-bit numbers for each variable, and then for each effect of a new group.
  constructor({ variables }, { uniforms }, starts) {
    this.nRuns = variables.length;
    this.effects = variables.map(({ law }) => (law.groupEffects ?? []).map((outputs) => ({ outputs, run: this.nRuns++ })));
    const n = uniforms.length / this.nRuns, column = () => new Float64Array(n);
    Object.assign(this, { variables, order: parentsFirst(variables), uniforms, starts, n, weights: column(), shares: column(), cells: new Int32Array(n) });
    this.laws = variables.map((variable) => new (variable.number ? NumberLaw : StateLaw)(variable));
    [this.natural, this.forced] = [variables.map(column), variables.map(column)];
    this.sums = new Float64Array(n * Math.max(...variables.map(({ law }) => law.width)));
    this.places = Array.from({ length: Math.max(...variables.map(({ parents }) => parents.length)) }, column);
    this.blocks = FEWEST_BLOCKS;
  }

  // A link is no cause, so it reads the value that its source would have had without an intervention.
  valuesOf(v, findings, isLink) {
    return !isLink && isSet(findings.get(v)) ? this.forced[v].fill(findings.get(v).set) : this.natural[v];
  }

  // Fill `sums` with the sum of a variable's tables in each case, interpolated between the knots of numbers.
  addUp({ law: { terms, knots, logged, width }, parents, linked }, tables, findings) {
    const { n, sums, cells, shares } = this;
    const places = parents.map((parent, at) => {
      const values = this.valuesOf(parent, findings, linked), own = this.places[at], among = knots[at];
      if (among) for (let i = 0; i < n; i++) own[i] = placeAmong(among, logged[at] ? Math.log(values[i]) : values[i]);
      return among ? own : values;
    });
    sums.fill(0, 0, n * width);
    for (const [start, members] of terms) {
      for (let corner = 0; corner < 2 ** members.filter((at) => knots[at]).length; corner++) {
        let bits = corner;
        cells.fill(0);
        shares.fill(1);
        for (const at of members) {
          const own = places[at], size = (knots[at] ?? this.variables[parents[at]].states).length, up = bits & 1;
          if (!knots[at]) {
            for (let i = 0; i < n; i++) cells[i] = cells[i] * size + own[i];
            continue;
          }
          for (let i = 0; i < n; i++) {
            const below = knotBelow(own[i], size);
            cells[i] = cells[i] * size + below + up;
            shares[i] *= up ? own[i] - below : below + 1 - own[i];
          }
          bits >>= 1;
        }
        for (let k = 0; k < width; k++) for (let i = 0; i < n; i++) sums[i * width + k] += shares[i] * tables[start + cells[i] * width + k];
      }
    }
  }

  uniformsOf(run, stream) {
    const shift = scrambled(stream * this.nRuns + run);
    return (i) => (((this.uniforms[run * this.n + i] << 16 ^ shift) >>> 0) + 0.5) / 2 ** 32;
  }

  // Each case is from a group of its own. The last of the `sums` is the variance of that group's effect.
  addGroups(v, stream) {
    const { n, sums } = this, { width } = this.variables[v].law, effects = this.effects[v];
    for (const { outputs, run } of effects) {
      const uniform = this.uniformsOf(run, stream);
      for (let i = 0; i < n; i++) {
        const effect = scoreOf(uniform(i)) * Math.sqrt(Math.max(0, sums[i * width + width - 1]) / Math.min(effects.length, 2));
        for (const output of outputs) sums[i * width + output] += effect;
      }
    }
  }

  // One block of cases. The findings and their ancestors come first, and fix the weights. Each other variable
  // then adds its whole distribution in each case, which is more precise than adding the value that is drawn.
  block(point, findings, stream) {
    const { n, variables, weights, starts, sums } = this, beliefs = new Float64Array(starts.at(-1));
    const first = new Set([...findings.keys()].filter((v) => !isSet(findings.get(v))));
    for (const v of first) variables[v].parents.forEach((parent) => first.add(parent));
    const visit = (v, adds) => {
      const law = this.laws[v], { width } = variables[v].law, values = this.natural[v], uniform = this.uniformsOf(v, stream);
      const finding = isSet(findings.get(v)) ? undefined : findings.get(v), isRead = !adds || variables.some(({ parents }) => parents.includes(v));
      this.addUp(variables[v], point.log, findings);
      this.addGroups(v, stream);
      for (let i = 0; i < n; i++) {
        law.load(sums, i * width);
        if (adds) law.addChances(beliefs, starts[v], weights[i]);
        if (isRead) values[i] = law.draw(uniform(i), finding);
        if (finding) weights[i] += law.logChance;
      }
    };
    weights.fill(0);
    for (const v of this.order) if (first.has(v)) visit(v, false);
    const log = normalise(weights) - Math.log(n);
    if (log === -Infinity) return { log, beliefs, cases: 0 };
    for (const v of this.order) {
      const isDrawn = first.has(v) || findings.has(v), values = this.valuesOf(v, findings);
      if (!first.has(v)) visit(v, !isDrawn);
      if (isDrawn) for (let i = 0; i < n; i++) this.laws[v].addValue(beliefs, starts[v], weights[i], values[i]);
    }
    return { log, beliefs, cases: 1 / sum(weights.map((weight) => weight ** 2)) };
  }

  // With the variance of each belief's error, from the spread of the blocks, and the effective number of cases.
  at(point, findings, stream = 0) {
    const blocks = Array.from({ length: this.blocks }, (_, i) => this.block(point, findings, stream * this.blocks + i));
    const { log, beliefs, weights } = mixture(blocks);
    const noise = beliefs.map((p, row) => sum(blocks.map((block, i) => (weights[i] * (block.beliefs[row] - p)) ** 2)) * this.blocks / (this.blocks - 1));
    return { log, beliefs, noise, cases: 1 / sum(blocks.map(({ cases }, i) => cases ? weights[i] ** 2 / cases : 0)) };
  }

  logEvidence(point, findings) {
    return this.at(point, findings).log;
  }

  // For each variable, the chance that a case reads a marked row of its table.
  chancesOfReading(point, findings, marks) {
    this.block(point, findings, 0);
    return this.variables.map((variable) => {
      this.addUp(variable, marks, findings);
      return sum(this.weights.map((weight, i) => weight * this.sums[i * variable.law.width]));
    });
  }
}

// 32 bits that look random.
function scrambled(seed) {
  let bits = seed + 0x9e3779b9;
  for (const factor of [0x21f0aaad, 0x735a2d97]) bits = Math.imul(bits ^ bits >>> 15, factor);
  return bits ^ bits >>> 15;
}
