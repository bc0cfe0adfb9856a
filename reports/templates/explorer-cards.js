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

// A label, a bar with its interval, and a figure.
class Row {
  constructor(label, tag = "button") {
    [this.change, this.range, this.value] = ["change", "range", "value"].map((name) => make("span", name));
    const marks = ["bar", "before", "interval"].map((name) => make("i", name));
    this.label = label;
    this.element = make(tag, "row", {}, ...marks, make("span", "label", { textContent: label }), this.change, this.value, this.range);
  }

  draw(p, interval, value, range) {
    const { style, classList } = this.element;
    for (const [name, at] of [["--p", p], ["--l", interval?.[0] ?? p], ["--u", interval?.[1] ?? p]]) style.setProperty(name, at);
    classList.toggle("sure", !interval || interval[0] === interval[1]);
    this.value.textContent = value;
    this.range.textContent = classList.contains("sure") ? "" : `(${range})`;
    return this;
  }

  // With no belief, the row is blank. Less than a twentieth of a point is not shown as a change.
  show(p, interval, before) {
    const known = p !== undefined, moved = known && before !== undefined ? 100 * (p - before) : 0, size = Math.abs(moved);
    const { style, classList } = this.element;
    this.draw(p ?? 0, interval, known ? percent(p) : "–", rangeText(interval));
    style.setProperty("--b", before ?? 0);
    classList.toggle("up", moved >= 0.05);
    classList.toggle("down", moved <= -0.05);
    classList.toggle("much", size >= 1);
    this.change.textContent = size < 0.05 ? "" : (moved > 0 ? "▲" : "▼") + size.toFixed(size < 9.95 ? 1 : 0);
    const details = [this.range.textContent && `interval ${rangeText(interval)}`, size >= 0.05 && `was ${percent(before)}%`];
    this.element.title = [`${this.label}: ${known ? `${percent(p)}%` : "undefined"}`, ...details.filter(Boolean)].join(", ");
    this.element.ariaLabel = this.element.title;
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
    this.element.style.setProperty("--x", `${variable.x}px`);
    this.element.style.setProperty("--y", `${variable.y}px`);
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
    this.tag.textContent = partly || kind || (onPrior ? "no data" : this.variable.hidden ? "hidden" : "");
    this.tag.classList.toggle("warning", !kind && onPrior);
  }

  matches(words) {
    const text = [this.variable.name, ...this.variable.states].join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  }
}
