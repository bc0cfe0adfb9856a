// The page's state, and what each click and key does to it.

const ZOOM_STEP = 1.3;

class Page {
  constructor(data, engine) {
    const arcs = byId("arcs");
    Object.assign(this, { data, engine, variables: data.variables, intervening: false, past: [], future: [], findings: new Map() });
    this.cards = this.variables.map((variable) => new Card(variable));
    this.arcs = [...arcs.children].map((element) => ({ element, ends: [Number(element.dataset.from), Number(element.dataset.to)] }));
    this.viewport = new Viewport(byId("viewport"), byId("canvas"), arcs.width.baseVal.value, arcs.height.baseVal.value);
    this.beliefs = this.start = engine.beliefs(this.findings);
    byId("canvas").append(...this.cards.map((card) => card.element));
    const byName = [...this.variables.entries()].sort(([, a], [, b]) => a.name.localeCompare(b.name, undefined, { numeric: true }));
    byId("target").append(...byName.map(([v, { name }]) => new Option(name, v)));
    this.stop = Object.assign(this.cards[0].rows[0].element, { tabIndex: 0 });  // the one row that Tab stops at
    this.cards.forEach((card, v) => this.listenToCard(card, v));
    this.listen();
    this.open();
  }

  // State

  open() {
    const opening = { findings: new Map(this.data.findings), target: this.data.target, unread: [] };
    const { findings, target, view, unread } = location.hash.length > 1 ? fromAddress(location.hash, this.variables) : opening;
    say(byId("unread"), unread.length ? `The address names what this network does not have, which is left out: ${unread.join("; ").slice(0, 300)}` : "");
    this.view = view ?? this.view ?? (matchMedia("(max-width: 700px)").matches ? "list" : "graph");
    this.target = target;
    if (findings.size || this.findings.size) this.past.push(this.findings);
    this.propagate(findings);
    this.show();
  }

  propagate(findings) {
    const possible = this.engine.isPossible(findings);
    this.previous = this.beliefs ?? this.previous;
    this.findings = findings;
    this.beliefs = !findings.size ? this.start : possible ? this.engine.beliefs(findings) : null;
    this.conflict = possible ? new Map() : this.engine.conflict(findings);
  }

  before() {
    return byId("since").value === "start" ? this.start : this.previous;
  }

  change(findings) {
    this.past.push(this.findings);
    this.future = [];
    this.propagate(findings);
    this.update();
  }

  enter(v, finding) {
    if (finding && "set" in finding && this.variables[v].linked) {
      return say(byId("unread"), `${this.variables[v].name} is linked to other covariates, so this page cannot set it. Ask dirinet for beliefs with that intervention.`);
    }
    const findings = new Map(this.findings);
    if (finding) findings.set(v, finding);
    if (finding || findings.delete(v)) this.change(findings);
  }

  // Undo goes from the past to the future, and redo back.
  step(from, to) {
    if (!from.length) return;
    to.push(this.findings);
    this.propagate(from.pop());
    this.update();
  }

  // A page inside another has no address of its own.
  update(changes = {}) {
    Object.assign(this, changes);
    say(byId("unread"), "");
    if (location.protocol !== "about:") history.replaceState(null, "", toAddress(this, this.variables));
    this.show();
  }

  toggleTarget(v) {
    this.update({ target: this.target === v ? null : v });
  }

  // Showing it

  show() {
    const { beliefs, findings } = this, before = this.before();
    if (document.body.dataset.view !== this.view) document.body.dataset.view = this.view;
    document.body.classList.toggle("intervening", this.intervening);
    const pressed = { observe: !this.intervening, intervene: this.intervening, "as-graph": this.view === "graph", "as-list": this.view === "list" };
    for (const [id, isPressed] of Object.entries(pressed)) byId(id).ariaPressed = isPressed;
    this.cards.forEach((card, v) => card.show({
      finding: findings.get(v), beliefs, before, start: this.engine.starts[v],
      isTarget: v === this.target, conflicts: this.conflict.has(v), onPrior: Boolean(beliefs?.onPrior.includes(v)),
    }));
    for (const { element, ends } of this.arcs) element.classList.toggle("cut", "set" in (findings.get(ends[1]) ?? {}));
    [showFindings, showMessages, showChanges, showTarget].forEach((part) => part(this));
  }

  trace(v) {
    for (const { element, ends } of this.arcs) element.classList.toggle("near", ends.includes(v));
    byId("arcs").classList.toggle("tracing", v !== null);
  }

  search() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.cards.filter((card) => card.matches(words));
    for (const card of this.cards) card.element.dataset.search = !words.length ? "" : found.includes(card) ? "found" : "missed";
    byId("found").textContent = words.length ? `${found.length} of ${this.cards.length} variables${found.length ? ". Enter goes to the nearest." : ""}` : "";
    const closeness = ({ variable }) => variable.name.toLowerCase().includes(words[0]) ? variable.name.length : 1e9;
    return words.length ? found.sort((a, b) => closeness(a) - closeness(b)) : [];
  }

  goTo(v, state = 0) {
    if (this.cards[v].element.dataset.search === "missed" || this.view === "graph") this.endSearch();
    const { element } = this.cards[v].rows[state];
    element.focus({ preventScroll: this.view === "graph" });
    const rows = element.parentElement, top = element.offsetTop - rows.firstChild.offsetTop;
    rows.scrollTop = Math.min(top, Math.max(rows.scrollTop, top + element.offsetHeight - rows.clientHeight));
    this.viewport.reveal(this.cards[v].element);
  }

  endSearch() {
    byId("search").value = "";
    this.search();
  }

  // The nearest card in a direction, preferring those in line.
  neighbour(v, [dx, dy]) {
    const centre = ({ element }) => [element.offsetLeft + element.offsetWidth / 2, element.offsetTop + (this.view === "graph" ? element.offsetHeight / 2 : 0)];
    const [x, y] = centre(this.cards[v]);
    const distances = this.cards.map((card) => {
      const [along, aside] = ((a, b) => [a * dx + b * dy, Math.abs(a * dy + b * dx)])(centre(card)[0] - x, centre(card)[1] - y);
      return along > 1 && card.element.offsetParent ? along + 2 * aside : Infinity;
    });
    return Math.min(...distances) < Infinity ? distances.indexOf(Math.min(...distances)) : null;
  }

  // Listening

  listenToCard(card, v) {
    card.name.onclick = () => openDetails(this, v);
    card.aim.onclick = () => this.toggleTarget(v);
    card.element.onmouseenter = () => this.trace(v);
    card.element.onmouseleave = () => this.trace(null);
    card.rows.forEach(({ element }, state) => {
      element.onclick = (event) => {
        this.enter(v, clicked(this.findings.get(v), state, card.variable, { intervening: this.intervening, rulingOut: event.shiftKey && card.rows.length > 1 }));
      };
      element.onfocus = () => {
        this.stop.tabIndex = -1;
        this.stop = Object.assign(element, { tabIndex: 0 });
        if (element.matches(":focus-visible")) this.viewport.reveal(card.element);
      };
      element.onkeydown = (event) => this.act(event, this.keysOfRow(v, state));
    });
  }

  keysOfRow(v, state) {
    const move = (dx, dy) => () => {
      if (dy && this.cards[v].rows[state + dy]) return this.goTo(v, state + dy);
      const next = this.neighbour(v, [dx, dy]);
      if (next !== null) this.goTo(next, dy < 0 ? this.cards[next].rows.length - 1 : 0);
    };
    const withdraw = () => this.enter(v, undefined);
    return {
      ArrowUp: move(0, -1), ArrowDown: move(0, 1), ArrowLeft: move(-1, 0), ArrowRight: move(1, 0),
      Delete: withdraw, Backspace: withdraw, t: () => this.toggleTarget(v), l: () => openDetails(this, v),
    };
  }

  act(event, keys) {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  }

  listen() {
    const undo = () => this.step(this.past, this.future), redo = () => this.step(this.future, this.past);
    const zoomIn = () => this.viewport.zoom(ZOOM_STEP), zoomOut = () => this.viewport.zoom(1 / ZOOM_STEP), fit = () => this.viewport.fit();
    const clicks = {
      observe: () => this.update({ intervening: false }), intervene: () => this.update({ intervening: true }),
      "as-graph": () => this.update({ view: "graph" }), "as-list": () => this.update({ view: "list" }),
      undo, clear: () => this.change(new Map()), "zoom-in": zoomIn, "zoom-out": zoomOut, fit,
      full: () => document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen(),
    };
    const keys = {
      "/": () => byId("search").select(), u: undo, U: redo, "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit,
      i: () => this.update({ intervening: !this.intervening }), v: () => this.update({ view: this.view === "graph" ? "list" : "graph" }),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
    byId("full").hidden = parent === window || !document.fullscreenEnabled;
    byId("impossible").querySelector("button").onclick = undo;
    byId("since").onchange = () => this.show();
    byId("target").onchange = ({ target }) => this.update({ target: target.value ? Number(target.value) : null });
    byId("search").oninput = () => this.search();
    byId("search").onkeydown = (event) => this.act(event, {
      Enter: () => this.search().slice(0, 1).forEach((card) => this.goTo(this.cards.indexOf(card))),
      Escape: () => { this.endSearch(); byId("search").blur(); },
    });
    addEventListener("keydown", (event) => {
      if (event.target.closest("input, select, dialog")) return;
      if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z") (event.shiftKey ? redo : undo)();
      else this.act(event, keys);
    });
    addEventListener("hashchange", () => this.open());
  }
}

{
  const data = JSON.parse(byId("data").textContent);
  Engine.of(data).then((engine) => new Page(data, engine));
}
