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
  return interval ? `${format(interval[0])}–${format(interval[1])}` : "";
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

  // `full` is the value that fills the row. The element keeps its unrounded numbers as `figures`.
  draw(value, interval, format, full = 1) {
    const [lower, upper] = interval ?? [0, 0], along = (length) => `${100 * length / full}%`;
    this.element.figures = { value, interval };
    this.bar.style.width = along(value ?? 0);
    Object.assign(this.interval.style, { left: along(lower), width: along(upper - lower) });
    this.interval.hidden = lower === upper;
    write(this.value, value === undefined ? "–" : format(value));
    write(this.range, lower === upper ? "" : `(${rangeText(interval, format)})`);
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
    this.variable = variable;
    this.rows = variable.states.map((state) => new Row(state));
    this.name = make("button", "name", { textContent: variable.name, title: `${variable.name}: figures and likelihoods`, tabIndex: -1 });
    this.tag = make("span", "tag");
    this.aim = make("button", "aim", { textContent: "◎", title: "Make this the target", ariaLabel: `Make ${variable.name} the target`, tabIndex: -1 });
    const rows = make("div", "rows", { tabIndex: -1 }, ...this.rows.map((row) => row.element));
    this.element = make("div", "card", { role: "group", ariaLabel: variable.name }, make("div", "top", {}, this.name, this.tag, this.aim), rows);
    this.element.classList.toggle("hidden", variable.hidden);
    Object.assign(this.element.style, { left: `${variable.x}px`, top: `${variable.y}px` });
    for (const row of this.rows) row.element.tabIndex = -1;
  }

  // `start` is where its states lie among the beliefs.
  show({ finding, beliefs, before, start, isTarget, conflicts, onPrior }) {
    const weights = weightsOf(finding, this.variable);
    const kind = !finding ? "" : "set" in finding ? "set" : isKnown(finding) ? "seen" : "partly";
    this.rows.forEach((row, state) => {
      const was = isKnown(finding) ? undefined : before?.forecast[start + state];
      row.show(beliefs?.forecast[start + state], beliefs?.intervals[start + state], was);
      row.element.ariaPressed = isKnown(finding) && weights[state] > 0;
      row.element.classList.toggle("out", kind === "partly" && !weights[state]);
    });
    this.element.dataset.finding = kind;
    this.element.classList.toggle("target", isTarget);
    this.element.classList.toggle("conflict", conflicts);
    this.aim.ariaPressed = isTarget;
    const partly = kind === "partly" && (isLikelihood(finding) ? "likelihood" : "partly seen");
    write(this.tag, partly || kind || (onPrior ? "no data" : this.variable.hidden ? "hidden" : ""));
    this.tag.classList.toggle("warning", !kind && onPrior);
  }

  matches(words) {
    const text = [this.variable.name, ...this.variable.states].join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  }
}
