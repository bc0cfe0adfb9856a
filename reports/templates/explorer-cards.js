// A card for each variable, with a row for each state. Names are only ever set as text.

const byId = (id) => document.getElementById(id);

function make(tag, className, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), { className }, properties);
  if (tag === "button") element.type = "button";
  element.append(...children);
  return element;
}

// Only what is certain reads 0 or 100.
function percent(p) {
  if (p === 0 || p === 1) return String(100 * p);
  return p < 0.0005 ? "<0.1" : p >= 0.9995 ? ">99.9" : (100 * p).toFixed(1);
}

function rangeText(interval, format = percent) {
  return interval ? interval.map((end) => format(end)).join(interval[0] < 0 ? " to " : "–") : "";
}

// An amount with its interval, to about a hundredth of `unit`.
function amountText(value, interval, unit) {
  const format = amountFormat(unit);
  return format(value) + (interval && interval[1] - interval[0] > 1e-9 * unit ? ` (${interval.map(format).join(" to ")})` : "");
}

function amountFormat(unit) {
  const digits = Math.max(0, Math.min(12, 2 - Math.floor(Math.log10(unit))));
  return (value) => value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" }).replace("-", "−");
}

// To four significant figures, or to the unit.
function worthText(value) {
  return Math.abs(value) < 1e-12 ? "0" : value.toLocaleString("en", { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" }).replace("-", "−");
}

function meanText({ number: { edges } }, { mean, interval, sd }) {
  const unit = Math.max(sd, edges[1] - edges[0] || 0) || 1;
  return `mean ${amountText(mean, interval, unit)}, sd ${amountFormat(unit)(sd)}`;
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// A label, a bar with its interval, and a figure.
class Row {
  constructor(label, tag = "button") {
    const marks = [this.bar, this.before, this.interval] = ["bar", "before", "interval"].map((name) => make("i", name));
    const figures = [this.change, this.value, this.range] = ["change", "value", "range"].map((name) => make("span", name));
    this.label = label;
    this.before.hidden = true;
    this.element = make(tag, "row", {}, ...marks, make("span", "label", { textContent: label }), ...figures);
  }

  // The row runs from `least` to `full`, and its bar from 0. The element keeps its unrounded numbers as `figures`.
  draw(value, interval, format, full = 1, least = 0) {
    const [lower, upper] = interval ?? [0, 0], along = (length) => `${100 * length / (full - least || 1)}%`;
    this.element.figures = { value, interval };
    Object.assign(this.bar.style, { left: along(Math.min(0, value ?? 0) - least), width: along(Math.abs(value ?? 0)) });
    Object.assign(this.interval.style, { left: along(lower - least), width: along(upper - lower) });
    this.interval.hidden = upper - lower <= 1e-12 * Math.abs(upper);
    write(this.value, value === undefined ? "–" : format(value));
    write(this.range, this.interval.hidden ? "" : `(${rangeText(interval, format)})`);
    return this;
  }

  // With no belief, the row is blank. Less than a twentieth of a point is not shown as a change.
  show(p, interval, before) {
    const moved = p !== undefined && before !== undefined ? 100 * (p - before) : 0, size = Math.abs(moved);
    const direction = size < 0.05 ? "" : moved > 0 ? "up" : "down";
    this.draw(p, interval, percent);
    this.before.hidden = !direction;
    if (direction) this.before.style.left = `${100 * before}%`;
    this.bar.className = `bar ${size >= 1 ? direction : ""}`;
    this.change.className = `change ${direction}`;
    write(this.change, direction && (moved > 0 ? "▲" : "▼") + size.toFixed(size < 9.95 ? 1 : 0));
    const details = [this.range.textContent && `interval ${rangeText(interval)}`, direction && `was ${percent(before)}%`];
    this.element.title = [`${this.label}: ${p === undefined ? "undefined" : `${percent(p)}%`}`, ...details.filter(Boolean)].join(", ");
    return this;
  }
}

class Card {
  constructor(variable) {
    const { title, name, labels, number } = this.variable = variable;
    this.rows = labels.map((label) => new Row(label));
    this.name = make("button", "name", { textContent: title, title: (title === name ? name : `${title} (${name})`) + (variable.kind !== "chance" ? "" : number ? ": figures" : ": figures and likelihoods"), tabIndex: -1 });
    this.tag = make("span", "tag");
    this.aim = make("button", "aim", { textContent: "◎", title: "Make this the target", ariaLabel: `Make ${title} the target`, tabIndex: -1 });
    this.list = make("div", "rows", { tabIndex: -1 }, ...this.rows.map((row) => row.element));
    this.element = make("div", "card", { role: "group", ariaLabel: title }, make("div", "top", {}, this.name, this.tag, this.aim), this.list);
    if (number) {
      this.list.before(this.summary = make("p", "summary"));
      this.list.after(this.input = make("input", "", { ariaLabel: `A value or a range of ${title}`, enterKeyHint: "done", tabIndex: -1 }));
    }
    this.element.dataset.kind = variable.kind;
    this.element.classList.toggle("hidden", variable.hidden);
    this.element.style.cssText = `left: ${variable.x}px; top: ${variable.y}px; --width: ${variable.width}px; --lines: ${variable.lines}`;
    for (const row of this.rows) row.element.tabIndex = -1;
  }

  show({ findings, beliefs, engine, target, conflict, intervening }, v, before) {
    const finding = findings.get(v), start = engine.starts[v], weights = weightsOf(finding, this.variable);
    const kind = !finding ? "" : isSet(finding) ? "set" : isKnown(finding) ? "seen" : "partly";
    if (this.variable.kind !== "chance") this.showWorths(beliefs, v, engine);
    this.rows.forEach((row, state) => {
      const was = isKnown(finding) ? undefined : before?.forecast[start + state];
      if (this.variable.kind === "chance") row.show(beliefs?.forecast[start + state], beliefs?.intervals[start + state], was);
      row.element.ariaPressed = isKnown(finding) && weights[state] > 0;
      row.element.classList.toggle("out", kind === "partly" && !weights[state]);
    });
    if (this.input) {
      this.summary.figures = beliefs && engine.moments(beliefs, v);
      write(this.summary, this.summary.title = isKnown(finding) ? `= ${asTyped(finding)}` : beliefs ? meanText(this.variable, this.summary.figures) : "–");
      Object.assign(this.input, { value: finding ? asTyped(finding) : "", placeholder: intervening ? "Type a value to set" : "Type a value or a range" });
      this.input.setCustomValidity("");
    }
    if (isKnown(finding) && finding !== this.finding) this.scrollTo(weights.findIndex(Boolean));
    this.finding = finding;
    this.element.dataset.finding = kind;
    this.element.classList.toggle("target", v === target);
    this.element.classList.toggle("conflict", conflict.has(v));
    this.aim.ariaPressed = v === target;
    const partly = kind === "partly" && (isLikelihood(finding) ? "likelihood" : this.input ? "range" : "partly");
    const doubt = beliefs?.onPrior.includes(v) ? "no data" : "";
    const role = this.variable.kind === "chance" ? "" : finding ? "chosen" : this.variable.kind;
    write(this.tag, role || partly || kind || doubt || (this.variable.hidden ? "hidden" : ""));
    this.tag.classList.toggle("warning", !kind && doubt !== "");
  }

  // Of a decision's options, or of a utility.
  showWorths(beliefs, v, { diagram }) {
    const { span } = this.variable, worths = !beliefs ? [] : span ? [diagram.worth(beliefs, [v])] : beliefs.options.get(v);
    const ends = [0, ...span ?? [], ...worths.flatMap((worth) => worth ? [worth.value, ...worth.interval ?? []] : [])];
    this.rows.forEach((row, option) => {
      const { value, interval } = worths[option] ?? {}, share = beliefs?.rules.has(v) ? diagram.shares(beliefs, v)[option] : 0;
      row.draw(value, interval, worthText, Math.max(...ends), Math.min(...ends));
      write(row.change, share > 1 - 1e-9 ? "best" : share > 1e-9 ? `for ${percent(share)}%` : "");
      row.element.title = `${row.label}: ${span ? "" : "expected utility "}${row.value.textContent} ${row.range.textContent}`;
    });
  }

  // Within a long list of states.
  scrollTo(state) {
    const { list } = this, { element } = this.rows[state], top = element.offsetTop - list.firstChild.offsetTop;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + element.offsetHeight + 2 - list.clientHeight));
  }

  // Null if some word is nowhere on the card. Else the state that the words fit best, and how badly: a whole word beats a part.
  match(words) {
    const { name, title, states, labels } = this.variable;
    const misfit = (word, ...texts) => Math.min(...texts.flatMap((text) => [text, ...text.split(/\s+/)]).map((text) => {
      const at = text.toLowerCase().indexOf(word);
      return at < 0 ? Infinity : text.length - word.length + at;
    }));
    const misfits = labels.map((label, i) => sum(words.map((word) => Math.min(misfit(word, name, title), misfit(word, states[i], label) + 0.5))));
    const least = Math.min(...misfits);
    return least < Infinity ? { state: misfits.indexOf(least), misfit: least } : null;
  }
}
