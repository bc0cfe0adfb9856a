// The page's state, and what each click and key does to it.

const ZOOM_STEP = 1.3;

class Page {
  constructor(data, engine) {
    const arcs = byId("arcs");
    Object.assign(this, { data, engine, variables: data.variables, intervening: false, past: [], future: [], findings: new Map() });
    this.cards = this.variables.map((variable) => new Card(variable));
    this.arcs = [...arcs.children].map((element) => ({ element, ends: [Number(element.dataset.from), Number(element.dataset.to)] }));
    this.viewport = new Viewport(byId("viewport"), byId("canvas"), arcs.width.baseVal.value, arcs.height.baseVal.value, () => this.countUnseen());
    this.beliefs = this.start = engine.beliefs(this.findings);
    byId("canvas").append(...this.cards.map((card) => card.element));
    const byName = [...this.variables.entries()].sort(([, a], [, b]) => a.title.localeCompare(b.title, undefined, { numeric: true }));
    byId("target").append(...byName.flatMap(([v, { title, kind }]) => kind === "chance" ? new Option(title, v) : []));
    this.stop = Object.assign(this.cards[0].rows[0].element, { tabIndex: 0 });  // the one row that Tab stops at
    this.cards.forEach((card, v) => this.listenToCard(card, v));
    this.listen();
    this.open();
  }

  // State

  open() {
    const { findings, target, view, unread } = fromAddress(location.hash.slice(1) || this.data.opening, this.variables);
    say(byId("unread"), unread.length ? `The address names what this network does not have, which is left out: ${unread.join("; ").slice(0, 300)}` : "");
    this.view = matchMedia("(max-width: 700px)").matches ? this.view ?? "list" : view ?? this.view ?? "graph";
    this.target = target;
    if (findings.size || this.findings.size) this.past.push(this.findings);
    this.propagate(findings);
    this.show();
    this.frame();
  }

  propagate(findings) {
    const possible = this.engine.isPossible(findings);
    this.previous = this.beliefs ?? this.previous;
    this.findings = findings;
    this.beliefs = !findings.size ? this.start : possible && !this.engine.diagram.tooEarly(findings) ? this.engine.beliefs(findings) : null;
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
    const findings = new Map(this.findings);
    if (finding) findings.set(v, finding);
    if (finding || findings.delete(v)) this.change(findings);
  }

  // Undo goes from the past to the future, and redo back. It goes on until `isEnough`.
  step(from, to, isEnough = () => true) {
    while (from.length) {
      to.push(this.findings);
      this.propagate(from.pop());
      if (isEnough()) break;
    }
    this.update();
  }

  // A page inside another has no address of its own.
  update(changes = {}) {
    Object.assign(this, changes);
    this.intervening &&= !byId("intervene").hasAttribute("aria-disabled");
    say(byId("unread"), "");
    if (location.protocol !== "about:") history.replaceState(null, "", toAddress(this, this.variables));
    this.show();
  }

  toggleTarget(v) {
    if (this.variables[v].kind === "chance") this.update({ target: this.target === v ? null : v });
  }

  // Showing it

  show() {
    const { findings } = this, before = this.before();
    const isNewView = document.body.dataset.view !== this.view;
    if (isNewView) document.body.dataset.view = this.view;
    document.body.classList.toggle("intervening", this.intervening);
    const pressed = { observe: !this.intervening, intervene: this.intervening, "as-graph": this.view === "graph", "as-list": this.view === "list" };
    for (const [id, isPressed] of Object.entries(pressed)) byId(id).ariaPressed = isPressed;
    this.cards.forEach((card, v) => card.show(this, v, before));
    for (const { element, ends } of this.arcs) element.classList.toggle("cut", isSet(findings.get(ends[1])));
    [showFindings, showMessages, showPolicy, showChanges, showTarget].forEach((part) => part(this));
    if (isNewView) this.frame();
  }

  // A graph that is too large to read whole opens at its target, at a finding, or else where it is busiest.
  frame() {
    const arcsOf = (v) => this.arcs.filter(({ ends }) => ends.includes(v)).length;
    const busiest = [...this.variables.keys()].reduce((a, b) => arcsOf(b) > arcsOf(a) ? b : a);
    this.viewport.open(this.cards[this.target ?? this.data.decisions[0] ?? [...this.findings.keys()][0] ?? busiest].element);
    for (const card of this.cards) if (isKnown(card.finding)) card.scrollTo(weightsOf(card.finding, card.variable).findIndex(Boolean));
  }

  countUnseen() {
    const unseen = this.cards.filter(({ element }) => !this.viewport.shows(element)).length;
    byId("unseen").textContent = unseen ? `${unseen} more out of view: drag, or` : "";
  }

  trace(v) {
    for (const { element, ends } of this.arcs) element.classList.toggle("near", ends.includes(v));
    byId("arcs").classList.toggle("tracing", v !== null);
  }

  search() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = this.cards.map((card) => card.match(words)), found = matches.flatMap((match, v) => match ? { v, ...match } : []);
    this.cards.forEach((card, v) => { card.element.dataset.search = !words.length ? "" : matches[v] ? "found" : "missed"; });
    byId("found").textContent = words.length ? `${found.length} of ${this.cards.length} variables${found.length ? ". Enter goes to the nearest." : ""}` : "";
    return words.length ? found.sort((a, b) => a.misfit - b.misfit) : [];
  }

  goTo(v, state = 0) {
    if (this.cards[v].element.dataset.search === "missed" || this.view === "graph") this.endSearch();
    const { element } = this.cards[v].rows[state];
    element.focus({ preventScroll: this.view === "graph" });
    this.cards[v].scrollTo(state);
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
        if (card.input && this.intervening) return card.input.focus();
        const { kind } = card.variable, how = kind === "chance" ? { intervening: this.intervening, shifted: event.shiftKey && card.rows.length > 1 } : { intervening: true };
        if (kind !== "utility") this.enter(v, clicked(this.findings.get(v), state, card.variable, how));
      };
      element.onfocus = () => {
        this.stop.tabIndex = -1;
        this.stop = Object.assign(element, { tabIndex: 0 });
        if (element.matches(":focus-visible")) this.viewport.reveal(card.element);
      };
      element.onkeydown = (event) => {
        if (card.input && /^[\d<>.]$/.test(event.key)) Object.assign(card.input, { value: "" }).focus();
        else this.act(event, this.keysOfRow(v, state));
      };
    });
    if (!card.input) return;
    card.input.oninput = () => card.input.setCustomValidity("");
    card.input.onkeydown = (event) => this.act(event, { ArrowUp: () => this.goTo(v, card.rows.length - 1) });
    card.input.onchange = () => {
      const finding = card.input.value.trim() ? typed(card.input.value, card.variable.number, this.intervening) : undefined;
      if (typeof finding !== "string") return this.enter(v, finding);
      card.input.setCustomValidity(finding);
      card.input.reportValidity();
    };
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
      undo, clear: () => this.findings.size && this.change(new Map()), "zoom-in": zoomIn, "zoom-out": zoomOut, fit,
      full: () => document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen(),
    };
    const keys = {
      "/": () => byId("search").select(), u: undo, U: redo, "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit,
      i: () => this.update({ intervening: !this.intervening }), v: () => this.update({ view: this.view === "graph" ? "list" : "graph" }),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
    byId("full").hidden = parent === window || !document.fullscreenEnabled;
    byId("impossible").querySelector("button").onclick = () => {
      this.step(this.past, this.future, () => this.beliefs);
      byId("undo").focus();
    };
    byId("since").onchange = () => this.show();
    byId("target").onchange = ({ target }) => this.update({ target: target.value ? Number(target.value) : null });
    byId("search").oninput = () => this.search();
    byId("search").onkeydown = (event) => this.act(event, {
      Enter: () => this.search().slice(0, 1).forEach(({ v, state }) => this.goTo(v, state)),
      Escape: () => { this.endSearch(); byId("search").blur(); },
    });
    addEventListener("keydown", (event) => {
      if (event.target.closest("input, select, dialog")) return;
      if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z") (event.shiftKey ? redo : undo)();
      else this.act(event, keys);
    });
    addEventListener("resize", () => this.viewport.isUntouched && this.frame());
    addEventListener("hashchange", () => this.open());
  }
}

{
  const data = JSON.parse(byId("data").textContent);
  Engine.of(data).then((engine) => new Page(data, engine));
}
