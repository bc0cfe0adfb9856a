"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const LONG_TABLE = 12;

// A click on a heading sorts up, then down, then restores the first order. Empty cells stay last.
function makeSortable(table) {
  const body = table.tBodies[0], rows = [...body.rows], headings = all("th", table);
  const collator = new Intl.Collator(undefined, { numeric: true });
  const key = (cell) => cell.dataset.v === undefined ? cell.textContent : Number(cell.dataset.v.replace("inf", "Infinity"));
  const isEmpty = (value) => value === "" || Number.isNaN(value);
  const compare = (a, b) => typeof a === "number" && typeof b === "number" ? (a > b) - (a < b) : collator.compare(a, b);
  headings.forEach((heading, column) => {
    heading.tabIndex = 0;
    heading.title = "Sort by this column";
    heading.onkeydown = (event) => { if (event.key === "Enter") heading.click(); };
    heading.onclick = () => {
      const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
      const keyed = rows.map((row) => [key(row.cells[column]), row]);
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      if (order) {
        const sign = order === "ascending" ? 1 : -1;
        heading.setAttribute("aria-sort", order);
        keyed.sort(([a], [b]) => isEmpty(a) - isEmpty(b) || sign * compare(a, b));
      }
      table.classList.toggle("sorted", Boolean(order));
      body.append(...keyed.map(([, row]) => row));
    };
  });
}

const tidy = (text) => text.toLowerCase().replaceAll("−", "-").replace(/\s*=\s*/g, "=").trim();
const wordsIn = (text) => text.split(/[\s,;|()'"“”]+/).filter(Boolean);

// What finds each line of a table: its panel's title, its cells and each heading=cell; whole, or word by word.
function keysOf(table) {
  const title = table.closest("details")?.querySelector("h3").textContent ?? "";
  const headings = all("th", table).map((heading) => heading.textContent);
  return all("tbody tr", table).map((row) => {
    const texts = [...row.cells].map((cell) => cell.textContent);
    const words = [title, ...texts].map(tidy).flatMap((text) => [...wordsIn(text), ...text.match(/\p{L}+/gu) ?? []]);
    const pairs = texts.map((text, i) => tidy(`${headings[i]}=${text}`));
    return { row, keys: new Set([...words, ...pairs, ...pairs.flatMap(wordsIn).filter((word) => word.includes("="))]) };
  });
}

// A line must have every term. A term that no line has is taken as the start of one, unless it ends in a digit.
function testsFor(query, lines) {
  const exists = (term) => lines.some(({ keys }) => keys.has(term));
  const clauses = query.split(/[,;|]/).map((clause) => tidy(clause).replace(/^(p\(|['"“])|['"”]$/g, ""));
  return clauses.flatMap((clause) => exists(clause) ? clause : wordsIn(clause)).map((term) =>
    exists(term) || /\d$/.test(term) ? (keys) => keys.has(term) : (keys) => [...keys].some((key) => key.startsWith(term)));
}

function searchBox(scope, placeholder) {
  const input = make("input", { type: "search", placeholder, ariaLabel: placeholder });
  const count = make("span", { className: "small", role: "status" });
  const panels = all("details", scope), wasOpen = new Map();
  let lines;
  input.oninput = () => {
    const words = testsFor(input.value, lines ??= all("table", scope).flatMap(keysOf));
    for (const { row, keys } of lines) row.hidden = !words.every((isIn) => isIn(keys));
    for (const panel of panels) {
      if (!wasOpen.has(panel)) wasOpen.set(panel, panel.open);
      panel.hidden = words.length > 0 && !panel.querySelector("tbody tr:not([hidden])");
      panel.open = words.length ? !panel.hidden : wasOpen.get(panel);
    }
    if (!words.length) wasOpen.clear();
    const shown = lines.filter(({ row }) => !row.hidden).length;
    count.textContent = words.length ? `Showing only ${shown} of ${lines.length} lines, for “${input.value}”.` : "";
  };
  return tools(input, count);
}

function tools(...controls) {
  const bar = make("div", { className: "tools" });
  bar.append(...controls);
  return bar;
}

function toggleButton(first, second, action) {
  const button = make("button", { type: "button", textContent: first });
  button.onclick = () => {
    action(button.textContent === first);
    button.textContent = button.textContent === first ? second : first;
  };
  return button;
}

function reveal(hash, query = "") {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  const search = target.closest(".one-search")?.querySelector("input");
  if (search && search.value !== query) {
    search.value = query;
    search.oninput();
  }
  for (let panel = target.closest("details"); panel; panel = panel.parentElement.closest("details")) panel.open = true;
}

// Pointing at a variable picks out its arcs and its neighbours.
function makeTraceable(graph) {
  const nodes = all(".node", graph), arcs = all(".arc", graph);
  for (const node of nodes) {
    node.onmouseenter = () => {
      const near = new Set([node.dataset.node]);
      for (const arc of arcs) {
        const ends = [arc.dataset.from, arc.dataset.to];
        if (arc.classList.toggle("near", ends.includes(node.dataset.node))) ends.forEach((end) => near.add(end));
      }
      nodes.forEach((other) => other.classList.toggle("near", near.has(other.dataset.node)));
      graph.classList.add("tracing");
    };
    node.onmouseleave = () => graph.classList.remove("tracing");
  }
  const figure = graph.closest("figure");
  if (graph.width.baseVal.value > 1.1 * figure.clientWidth) {
    figure.prepend(tools(toggleButton("Enlarge", "Fit to the page", (on) => figure.classList.toggle("enlarged", on))));
  }
}

all("table").forEach(makeSortable);
all("svg.graph").forEach(makeTraceable);
for (const grid of all("section:not(.one-search) .grid")) {
  if (all("tbody tr", grid).length > LONG_TABLE) grid.prepend(searchBox(grid, "Search this table"));
}
for (const section of all(".one-search")) {
  const bar = searchBox(section, "Search these tables"), panels = all("details", section);
  if (panels.some((panel) => !panel.open)) {
    bar.firstChild.after(toggleButton("Open all", "Close all", (on) => panels.forEach((panel) => { panel.open = on; })));
  }
  section.querySelector(".guide").after(bar);
}
addEventListener("click", ({ target }) => reveal(target.closest("a")?.getAttribute("href") ?? "", target.dataset.search));
addEventListener("hashchange", () => document.querySelector(":target")?.matches("[hidden], :not([open])") && reveal(location.hash));
reveal(location.hash);

const clipping = new ResizeObserver((entries) => {
  const boxes = entries.map(({ target }) => [target, target.scrollWidth > target.clientWidth + 2]);
  requestAnimationFrame(() => boxes.forEach(([box, isClipped]) => box.classList.toggle("clipped", isClipped)));
});
all(".scroll").forEach((box) => clipping.observe(box));

// Paper cannot scroll: every panel opens, and a table that is too wide shrinks.
const PAPER_WIDTH = 680, PAPER_FONT = 10;
let folded = [];
addEventListener("beforeprint", () => {
  const tables = all("table");
  (folded = all("details:not([open])")).forEach((panel) => { panel.open = true; });
  tables.forEach((table) => { table.style = "width: min-content"; });
  const widths = tables.map((table) => table.offsetWidth * PAPER_FONT / parseFloat(getComputedStyle(table).fontSize));
  tables.forEach((table, i) => { table.style = `--fit: ${Math.min(1, PAPER_WIDTH / widths[i])}`; });
});
addEventListener("afterprint", () => folded.forEach((panel) => { panel.open = false; }));
