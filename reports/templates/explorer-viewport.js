// Panning and zooming the graph, by pointer, wheel and touch.

const EDGE = 24, LARGEST_FIT = 1.25, MOST_ZOOM = 2.5, READABLE = 0.9, LEGIBLE = 0.75, FAR = 0.58, DRAG = 5;

class Viewport {
  constructor(frame, canvas, width, height, onMove) {
    Object.assign(this, { frame, canvas, width, height, onMove, x: 0, y: 0, scale: 1, isUntouched: true, pointers: new Map(), dragged: false });
    frame.addEventListener("pointerdown", (event) => this.press(event));
    addEventListener("pointermove", (event) => this.drag(event));
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => this.pointers.delete(event.pointerId));
    frame.addEventListener("click", (event) => { if (this.dragged && event.detail) event.stopPropagation(); }, true);
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    // Where more findings push the frame down, the cards stay under the pointer. A frame that was hidden opens late.
    new ResizeObserver(() => {
      if (this.wasHidden) this.open(this.centre);
      else if (this.isActive && innerWidth > 700 && frame.offsetTop !== this.top) this.moveTo(this.x, this.y + this.top - frame.offsetTop);
      this.top = frame.offsetTop;
    }).observe(frame);
  }

  get isActive() {
    return document.body.dataset.view === "graph";
  }

  get fittingScale() {
    return Math.max(0.02, Math.min(LARGEST_FIT, (this.frame.clientWidth - 2 * EDGE) / this.width, (this.frame.clientHeight - 2 * EDGE) / this.height));
  }

  moveTo(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale, isUntouched: false });
    this.canvas.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
    this.canvas.classList.toggle("far", scale < FAR);
    this.onMove();
  }

  fit() {
    const scale = this.fittingScale;
    this.moveTo((this.frame.clientWidth - scale * this.width) / 2, (this.frame.clientHeight - scale * this.height) / 2, scale);
  }

  // The whole graph if it is legible so, and otherwise a readable part about an element.
  open(centre) {
    const { clientWidth, clientHeight, offsetTop } = this.frame;
    Object.assign(this, { centre, top: offsetTop, wasHidden: !clientWidth });
    const place = (room, size, middle) => size + 2 * EDGE <= room ? (room - size) / 2 : Math.max(room - size - EDGE, Math.min(EDGE, room / 2 - middle));
    const scale = this.fittingScale >= LEGIBLE ? this.fittingScale : READABLE;
    this.moveTo(
      place(clientWidth, scale * this.width, scale * (centre.offsetLeft + centre.offsetWidth / 2)),
      place(clientHeight, scale * this.height, scale * (centre.offsetTop + centre.offsetHeight / 2)),
      scale,
    );
    this.isUntouched = true;
  }

  // Whether the middle of a card is in the frame.
  shows({ offsetLeft, offsetTop, offsetWidth, offsetHeight }) {
    const x = this.x + this.scale * (offsetLeft + offsetWidth / 2), y = this.y + this.scale * (offsetTop + offsetHeight / 2);
    return x > 0 && x < this.frame.clientWidth && y > 0 && y < this.frame.clientHeight;
  }

  // The point (x, y) of the frame stays where it is.
  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = Math.min(MOST_ZOOM, Math.max(this.fittingScale / 2, this.scale * factor)), ratio = scale / this.scale;
    this.moveTo(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  // Bring an element to the middle at a readable size, unless it can be read where it is.
  reveal(element) {
    if (!this.isActive) return element.scrollIntoView({ block: "nearest" });
    const frame = this.frame.getBoundingClientRect();
    let box = element.getBoundingClientRect();
    if (this.scale >= LEGIBLE && box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom) return;
    this.zoom(Math.max(1, READABLE / this.scale));
    box = element.getBoundingClientRect();
    this.moveTo(this.x + (frame.left + frame.right - box.left - box.right) / 2, this.y + (frame.top + frame.bottom - box.top - box.bottom) / 2);
  }

  place(event) {
    const frame = this.frame.getBoundingClientRect();
    return { x: event.clientX - frame.left, y: event.clientY - frame.top };
  }

  press(event) {
    if (!this.pointers.size) this.dragged = false;
    const onScrollbar = event.target.matches(".rows");
    if (this.isActive && event.button === 0 && !onScrollbar && !event.target.closest("#zoom, input")) this.pointers.set(event.pointerId, this.place(event));
  }

  drag(event) {
    if (!event.buttons) this.pointers.delete(event.pointerId);  // it was let go outside the page
    const from = this.pointers.get(event.pointerId), to = this.place(event);
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    if (!from || (!this.dragged && distance(from, to) < DRAG)) return;
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.zoom(distance(to, other) / (distance(from, other) || 1), other.x, other.y);
    else this.moveTo(this.x + to.x - from.x, this.y + to.y - from.y);
    this.pointers.set(event.pointerId, to);
    this.dragged = true;
  }

  // Inside another page, and over a long list of states, the wheel scrolls unless Ctrl is held.
  wheel(event) {
    const rows = event.target.closest(".rows"), isFramed = parent !== window && !document.fullscreenElement;
    if (!this.isActive || (!event.ctrlKey && (isFramed || rows?.scrollHeight > rows?.clientHeight))) return;
    event.preventDefault();
    const { x, y } = this.place(event), pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.zoom(Math.exp(-Math.max(-40, Math.min(40, pixels)) * (event.ctrlKey ? 0.008 : 0.004)), x, y);
  }
}
