// An influence diagram: the best rule for each open decision, and what each option is worth.
// A rule is the decision's table in the plan. Its rows are the settings of all that is known by then.

class Diagram {
  // `decisions` are in the order that they are made.
  constructor(engine, decisions) {
    const utilities = [...engine.variables.keys()].filter((v) => engine.variables[v].span);
    Object.assign(this, { engine, decisions, utilities });
  }

  // An observed variable that follows from the decision, if there is one.
  seenAfter(decision, findings) {
    const { variables } = this.engine, effects = new Set([decision]);
    for (const v of effects) {
      if (v !== decision && findings.has(v)) return v;
      variables.forEach(({ parents, kind }, child) => kind === "chance" && parents.includes(v) && !isSet(findings.get(child)) && effects.add(child));
    }
  }

  // A finding that cannot be known yet, and the open decision that it follows from.
  tooEarly(findings) {
    return this.decisions.filter((d) => !findings.has(d)).map((d) => [this.seenAfter(d, findings), d]).find(([v]) => v !== undefined);
  }

  // Backward induction for the next case. While a rule is all ones, the share of a utility's loss that passes
  // through a cell is what that option loses in that situation. It leaves the rules in the solver.
  solve(findings, points = this.engine.terms.length ? this.engine.terms : this.engine.draws) {
    const { solver, variables, termWeights, mean } = this.engine;
    const rules = solver.rules = new Map(), reference = solver.logEvidence(mean, findings);
    for (const d of this.decisions.filter((d) => !findings.has(d)).reverse()) {
      const { cut: [start, stop], states: { length } } = variables[d], losses = new Float64Array(stop - start), rule = new Float64Array(stop - start);
      for (const u of this.utilities) {
        const [worst, best] = variables[u].span, lost = new Map(findings).set(u, { weights: [1, 0] });
        points.forEach((point, i) => {
          const weight = (termWeights[i] ?? 1) * (best - worst) * Math.exp(solver.logEvidence(point, lost) - reference);
          if (weight) solver.shares(start, stop).forEach((share, cell) => { losses[cell] += weight * share; });
        });
      }
      for (let row = 0; row < rule.length; row += length) {
        const own = losses.subarray(row, row + length), least = Math.min(...own);
        rule[row + own.findIndex((loss) => loss <= least * (1 + 1e-12))] = 1;
      }
      rules.set(d, rule);
    }
    return rules;
  }

  // The expected sum of some utilities: its forecast, its draws and their interval.
  worth({ forecast, draws }, utilities = this.utilities) {
    const { variables, starts } = this.engine;
    const total = (beliefs) => sum(utilities.map((u) => variables[u].span[1] - beliefs[starts[u]] * (variables[u].span[1] - variables[u].span[0])));
    const values = draws.filter(({ log }) => log > -Infinity).map(({ beliefs }) => total(beliefs));
    return { value: total(forecast), draws: values, interval: this.engine.interval(Float64Array.from(values)) };
  }

  // The share of cases in which the best policy takes each option; 1 for all that are as good as one that it always takes.
  shares({ forecast, options }, d) {
    const shares = this.engine.rowsOf(d).map((row) => forecast[row]), always = options.get(d)[shares.findIndex((share) => share > 1 - 1e-9)];
    return always ? options.get(d).map(({ value }) => Number(always.value - value <= 1e-9 * Math.abs(value))) : shares;
  }

  // By decision, the worth of each option if the other open ones are made well.
  // What is seen after a decision tells nothing of the options that were not taken, so those are then left out.
  options(findings) {
    return new Map(this.decisions.map((d) => [d, this.engine.variables[d].states.map((_, set) => {
      const chosen = new Map(findings).set(d, { set });
      if (set !== findings.get(d)?.set && this.seenAfter(d, findings) !== undefined) return undefined;
      this.solve(chosen);
      return this.worth(this.engine.propagated(chosen));
    })]));
  }

  // For the next decision, if all that it waits for is known: the share of the draws in which each option is the best.
  chancesBest(findings) {
    const { solver, variables, draws } = this.engine, next = this.decisions.findIndex((d) => !findings.has(d)), d = this.decisions[next];
    const waits = this.decisions.slice(0, next + 1).some((each) => variables[each].parents.some((v) => !isKnown(findings.get(v))));
    if (next < 0 || waits || !draws.length) return new Map();
    const options = variables[d].states.map((_, set) => {
      const chosen = new Map(findings).set(d, { set });
      const informed = draws.map((draw) => {
        this.solve(chosen, [draw]);
        return solver.at(draw, chosen);
      });
      return this.worth({ forecast: [], draws: informed });
    });
    shareWins(options, 1e-9 * Math.min(...options.map(({ interval }) => Math.max(...interval?.map(Math.abs) ?? [0]))));
    return new Map([[d, options.map(({ best }) => best)]]);
  }
}
