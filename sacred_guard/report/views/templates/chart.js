// Draws what charts.py describes. Text from the run reaches the page through textContent only.

const MARGIN = { left: 58, right: 10, top: 22, bottom: 24 };
const LANE_MARGIN = { ...MARGIN, top: 14, bottom: 6 };
const DEEPEST_ZOOM = 500;

function shape(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

// A line's point at x: the nearest measurement, or the place on a fitted or forecast line.
function pointAt(line, x, reach) {
  const piece = line.pieces.find((points) => points[0]?.[0] - reach <= x && x <= points.at(-1)[0] + reach);
  if (!piece) return null;
  const next = piece.findIndex(([at]) => at >= x);
  if (next <= 0) return piece.at(next);
  const [[x0, y0], [x1, y1]] = [piece[next - 1], piece[next]];
  if (["fitted", "forecast"].includes(line.style)) return [x, y0 + ((y1 - y0) * (x - x0)) / (x1 - x0)];
  return piece[x - x0 < x1 - x ? next - 1 : next];
}

class Chart {
  constructor(element) {
    Object.assign(this, JSON.parse(element.dataset.chart));
    this.element = element;
    this.view = this.extent;
    this.cursor = null;
    this.peers = [this]; // Those that share its view and cursor.
  }

  zoomTo(from, to) {
    const [start, end] = this.extent;
    const span = clamp(to - from, (end - start) / DEEPEST_ZOOM, end - start);
    const left = clamp((from + to - span) / 2, start, end - span);
    for (const chart of this.peers) {
      chart.view = [left, left + span];
      chart.draw();
    }
  }

  get zoomed() {
    return this.view[1] - this.view[0] < 0.999 * (this.extent[1] - this.extent[0]);
  }

  xOf(value) {
    const [from, to] = this.view;
    return this.left + ((value - from) / (to - from)) * (this.right - this.left);
  }

  yOf(value) {
    return this.bottom - (value / this.highest) * (this.bottom - this.top);
  }

  valueAt(clientX) {
    const [from, to] = this.view;
    const x = clientX - this.element.getBoundingClientRect().left;
    return from + clamp((x - this.left) / (this.right - this.left), 0, 1) * (to - from);
  }

  // The axis starts at zero, so that noise does not look like a trend. A rare spike may leave the
  // top of the chart, or it would flatten all the rest.
  fitHeight() {
    const [from, to] = this.view;
    const peaks = this.lines.map((line) => {
      const edges = this.view.map((x) => pointAt(line, x, 0)).filter(Boolean);
      const within = line.pieces.flat().filter(([x]) => from <= x && x <= to);
      const values = [...edges, ...within].map(([, y]) => y).sort((a, b) => a - b);
      const usual = values[Math.floor(0.98 * values.length)];
      return Math.min(values.at(-1), this.unit === "seconds" ? 1.5 * usual : Infinity) || 0;
    });
    return 1.06 * (Math.max(...peaks, this.limit?.[1] ?? 0) || 1);
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (width <= MARGIN.left + MARGIN.right) return; // It is hidden.
    const lane = this.element.closest(".lane");
    const timed = !lane || !lane.nextElementSibling; // Lanes share the time axis of the last one.
    const margin = { ...(lane ? LANE_MARGIN : MARGIN), ...(timed && { bottom: MARGIN.bottom }) };
    Object.assign(this, { left: margin.left, top: margin.top, highest: this.fitHeight() });
    Object.assign(this, { right: width - margin.right, bottom: height - margin.bottom });
    this.element.querySelector("svg")?.remove();
    const svg = shape(this.element, "svg", { width, height, "aria-hidden": true });
    this.drawAxes(svg, timed);
    // A nested drawing with the same coordinates cuts off whatever leaves the plot.
    const box = { x: this.left, y: this.top - 2, width: this.right - this.left, height: this.bottom - this.top + 2 };
    const plot = shape(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
    for (const span of this.spans) this.drawSpan(svg, plot, span);
    this.drawLines(plot, Boolean(lane));
    this.overlay = shape(svg, "g", {});
    this.element.classList.toggle("zoomed", this.zoomed);
    this.drawCursor();
  }

  drawAxes(svg, timed) {
    const counted = !["seconds", "bytes"].includes(this.unit);
    const step = roundStep(this.highest / Math.max(2.5, (this.bottom - this.top) / 36));
    for (const value of multiples(step, 0, this.highest)) {
      const y = this.yOf(value);
      const label = counted || !value ? compact(value) : quantity(value, this.unit, this.highest);
      shape(svg, "line", { class: value ? "grid" : "base", x1: this.left, x2: this.right, y1: y, y2: y });
      shape(svg, "text", { x: this.left - 8, y: y + 4, "text-anchor": "end" }, label);
    }
    const [from, to] = this.view;
    const least = ((to - from) * (this.zoomed ? 100 : 80)) / (this.right - this.left);
    const xStep = this.axis === "seconds" ? timeStep(least) : roundStep(least);
    for (const value of timed ? multiples(xStep, from, to) : []) {
      const x = this.xOf(value);
      const label = this.axis === "seconds" ? elapsed(value, xStep) : compact(value);
      shape(svg, "line", { class: "base", x1: x, x2: x, y1: this.bottom, y2: this.bottom + 4 });
      const fits = x + 3.3 * label.length <= this.right + MARGIN.right;
      if (fits) shape(svg, "text", { x, y: this.bottom + 18, "text-anchor": "middle" }, label);
    }
  }

  drawSpan(svg, plot, { label, style, start, end }) {
    if (end < this.view[0] || start > this.view[1]) return;
    const [x, right] = [start, end].map((value) => clamp(this.xOf(value), this.left, this.right));
    const width = Math.max(1, right - x);
    const strip = { beat: 5, stall: 10 }[style];
    const [y, height] = strip ? [this.bottom - strip, 4] : [this.top, this.bottom - this.top];
    if (style === "stretch") {
      shape(svg, "rect", { class: style, x, width, y: this.top - 4, height: 2 });
      const [at, anchor] = label === "late" ? [right, "end"] : [x, "start"];
      shape(svg, "text", { x: at, y: this.top - 9, "text-anchor": anchor }, label);
      return;
    }
    shape(plot, "rect", { class: style, x, width, y, height });
    if (style === "onset" || style === "mark") {
      const row = plot.querySelectorAll("text").length;
      const baseline = style === "onset" ? this.top + 14 : this.bottom - 8 - 16 * row;
      const [at, anchor] = x > this.right - 130 ? [x - 6, "end"] : [x + 6, "start"];
      shape(plot, "text", { class: style, x: at, y: baseline, "text-anchor": anchor }, label);
    }
  }

  drawLines(plot, filled) {
    const path = (points) => `M${points.map(([x, y]) => `${this.xOf(x).toFixed(1)},${this.yOf(y).toFixed(1)}`).join("L")}`;
    if (this.fan.length) shape(plot, "path", { class: "fan", d: `${path(this.fan)}Z` });
    for (const { style, pieces } of this.lines) {
      for (const points of pieces.filter((piece) => piece.length)) {
        const floor = [[points.at(-1)[0], 0], [points[0][0], 0]];
        if (filled) shape(plot, "path", { class: `area ${style}`, d: `${path([...points, ...floor])}Z` });
        shape(plot, "path", { class: `line ${style}`, d: `${path(points)}h0` }); // A lone point is a dot.
      }
    }
    if (this.limit) {
      const y = this.yOf(this.limit[1]);
      shape(plot, "line", { class: "limit", x1: this.left, x2: this.right, y1: y, y2: y });
      shape(plot, "text", { class: "limit", x: this.left + 6, y: y + 16 }, this.limit[0]);
    }
  }

  // The lines that have a point under the cursor, each with that point.
  underCursor() {
    const reach = (this.view[1] - this.view[0]) / 100;
    return this.lines.map((line) => [line, pointAt(line, this.cursor, reach)]).filter(([, point]) => point);
  }

  drawCursor(dragStart = null) {
    this.overlay?.replaceChildren();
    if (this.cursor === null || !this.overlay) return;
    const [x, from] = [this.xOf(this.cursor), this.xOf(dragStart ?? this.cursor)];
    const across = { x: Math.min(x, from), width: Math.max(1, Math.abs(x - from)) };
    const style = dragStart === null ? "cursor" : "selection";
    shape(this.overlay, "rect", { class: style, ...across, y: this.top, height: this.bottom - this.top });
    for (const [line, [at, value]] of this.underCursor()) {
      const cx = clamp(this.xOf(at), this.left, this.right);
      shape(this.overlay, "circle", { class: line.style, cx, cy: Math.max(this.top, this.yOf(value)), r: 3.5 });
    }
  }

  // What the tooltip says of the place under the cursor, heading first.
  readout() {
    const precision = timeStep((this.view[1] - this.view[0]) / 1000);
    const place = this.axis === "seconds" ? elapsed(this.cursor, precision) : `${number(this.cursor)} steps`;
    const values = this.underCursor().map(([line, [, value]]) => {
      const speed = this.unit === "seconds" && value > 0 ? `, ${number(1 / value)} steps a second` : "";
      return `${line.label}: ${quantity(value, this.unit)}${speed}`;
    });
    const spans = this.spans.filter(({ start, end }) => start <= this.cursor && this.cursor <= end);
    return [`After ${place}`, ...values, ...spans.map((span) => span.label)];
  }
}
