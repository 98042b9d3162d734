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

// The y of a path at x, which is level beyond its ends. The points are in the order of their x.
function interpolate(points, x) {
  const next = points.findIndex(([at]) => at > x);
  if (next <= 0) return points.at(next)[1];
  const [[x0, y0], [x1, y1]] = [points[next - 1], points[next]];
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

// A line's point at x: the place on a fit or a forecast, or else the nearest measurement, which
// may lie up to `reach` beyond the end of a piece.
function pointAt(line, x, reach) {
  const distance = (points) => Math.max(0, points[0][0] - x, x - points.at(-1)[0]);
  const piece = least(line.pieces.filter((points) => points.length), distance);
  if (!piece || distance(piece) > (line.modelled ? 0 : reach)) return null;
  return line.modelled ? [x, interpolate(piece, x)] : least(piece, ([at]) => Math.abs(at - x));
}

// The last of the items whose measure is least, or undefined if there are none.
function least(items, measure) {
  return items.reduce((best, item) => (measure(item) <= measure(best) ? item : best), items[0]);
}

function overlap(a, b) {
  return a.x < b.x + b.width + 4 && b.x < a.x + a.width + 4 && a.y < b.y + b.height && b.y < a.y + a.height;
}

class Chart {
  constructor(element) {
    Object.assign(this, JSON.parse(element.dataset.chart));
    this.element = element;
    this.view = this.extent;
    this.cursor = null;
    this.peers = [this]; // Those that share its view and cursor.
  }

  // The place on this chart's axis of a place on a peer's, which may count steps or seconds.
  placeOf(place, peer) {
    if (peer.axis === this.axis) return place;
    if (this.axis === "steps") return interpolate(this.clock, place);
    return interpolate(peer.clock.map(([seconds, steps]) => [steps, seconds]), place);
  }

  zoomTo(from, to) {
    this.look(from, to);
    for (const peer of this.peers.filter((chart) => chart !== this)) {
      peer.look(...(this.zoomed ? this.view.map((edge) => peer.placeOf(edge, this)) : peer.extent));
    }
  }

  look(from, to) {
    const [start, end] = this.extent;
    const span = clamp(to - from, (end - start) / DEEPEST_ZOOM, end - start);
    const left = clamp((from + to - span) / 2, start, end - span);
    this.view = [left, left + span];
    this.draw();
  }

  // The first and the last place that have a value.
  get ends() {
    const places = this.lines.flatMap((line) => line.pieces.flat()).map(([x]) => x);
    return [Math.min(...places), Math.max(...places)].map((x) => clamp(x, ...this.extent));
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
    // Lanes share the time axis of the last one, but for the one that opens a leak's page.
    const timed = !lane || lane.matches(":last-child, .leading :first-of-type");
    const margin = { ...(lane ? LANE_MARGIN : MARGIN), ...(timed && { bottom: MARGIN.bottom }) };
    Object.assign(this, { left: margin.left, top: margin.top, highest: this.fitHeight() });
    Object.assign(this, { right: width - margin.right, bottom: height - margin.bottom });
    this.element.querySelector("svg")?.remove();
    const svg = shape(this.element, "svg", { width, height, "aria-hidden": true });
    this.labels = [];
    this.drawGrid(svg);
    // A nested drawing with the same coordinates cuts off whatever leaves the plot.
    const box = { x: this.left, y: this.top - 2, width: this.right - this.left, height: this.bottom - this.top + 2 };
    const plot = shape(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
    if (timed) this.drawTimeAxis(svg);
    if (this.limit) this.drawLimit(svg, plot);
    for (const span of this.spans) this.drawSpan(svg, plot, span);
    this.drawLines(plot, Boolean(lane));
    this.overlay = shape(svg, "g", {});
    this.element.classList.toggle("zoomed", this.zoomed);
    this.drawCursor();
  }

  // Writes a label, moved sideways to fit the chart. It takes the first of `heights` at which it
  // covers no other label, and is left out if there is none.
  label(svg, text, attributes, heights) {
    const node = shape(svg, "text", { ...attributes, y: 0 }, text);
    const { x, y, width, height } = node.getBBox();
    const shift = clamp(x, 0, this.right + MARGIN.right - width) - x;
    const boxAt = (baseline) => ({ x: x + shift, y: y + baseline, width, height });
    const baseline = heights.find((at) => !this.labels.some((other) => overlap(other, boxAt(at))));
    const isMisplaced = shift && attributes["text-anchor"] === "middle"; // It would miss its tick.
    if (baseline === undefined || isMisplaced) return node.remove();
    node.setAttribute("x", attributes.x + shift);
    node.setAttribute("y", baseline);
    this.labels.push(boxAt(baseline));
  }

  drawGrid(svg) {
    const counted = !["seconds", "bytes"].includes(this.unit);
    const finest = this.unit.includes("second") ? 0 : 1; // There are no half bytes or half items.
    const step = roundStep(Math.max(finest, this.highest / Math.max(2.5, (this.bottom - this.top) / 36)));
    for (const value of multiples(step, 0, this.highest)) {
      const y = this.yOf(value);
      const text = counted || !value ? compact(value) : quantity(value, this.unit, this.highest);
      shape(svg, "line", { class: value ? "grid" : "base", x1: this.left, x2: this.right, y1: y, y2: y });
      this.label(svg, text, { x: this.left - 8, "text-anchor": "end" }, [y + 4]);
    }
  }

  drawTimeAxis(svg) {
    const [from, to] = this.view;
    const closest = ((to - from) * (this.zoomed ? 90 : 64)) / (this.right - this.left);
    const step = this.axis === "seconds" ? timeStep(closest) : roundStep(Math.max(1, closest));
    for (const value of multiples(step, from, to)) {
      const x = this.xOf(value);
      const text = this.axis === "seconds" ? elapsed(value, step) : compact(value);
      shape(svg, "line", { class: "base", x1: x, x2: x, y1: this.bottom, y2: this.bottom + 4 });
      this.label(svg, text, { x, "text-anchor": "middle" }, [this.bottom + 19]);
    }
  }

  drawLimit(svg, plot) {
    const y = this.yOf(this.limit[1]);
    shape(plot, "line", { class: "limit", x1: this.left, x2: this.right, y1: y, y2: y });
    this.label(svg, this.limit[0], { class: "limit", x: this.left + 6 }, [y - 6]);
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
      this.label(svg, label, { x: at, "text-anchor": anchor }, [this.top - 9, this.top + 12]);
      return;
    }
    shape(plot, "rect", { class: style, x, width, y, height });
    if (style === "onset" || style === "mark") {
      const heights = [0, 16, 32].map((row) => (style === "onset" ? this.top + 14 + row : this.bottom - 14 - row));
      const [at, anchor] = x > this.right - 130 ? [x - 6, "end"] : [x + 6, "start"];
      this.label(svg, label, { class: style, x: at, "text-anchor": anchor }, heights);
    }
  }

  drawLines(plot, filled) {
    const path = (points) => `M${points.map(([x, y]) => `${this.xOf(x).toFixed(1)},${this.yOf(y).toFixed(1)}`).join("L")}`;
    const [lower, upper] = this.bounds;
    if (lower) shape(plot, "path", { class: "fan", d: `${path([...upper, lower.at(-1)])}Z` });
    for (const { style, pieces } of this.lines) {
      for (const points of pieces.filter((piece) => piece.length)) {
        const floor = [[points.at(-1)[0], 0], [points[0][0], 0]];
        if (filled) shape(plot, "path", { class: `area ${style}`, d: `${path([...points, ...floor])}Z` });
        shape(plot, "path", { class: `line ${style}`, d: `${path(points)}h0` }); // A lone point is a dot.
      }
    }
  }

  // Whether the cursor is in the future, which only a forecast's chart shows.
  get isAhead() {
    return this.bounds.length > 0 && this.cursor > this.bounds[0][0][0];
  }

  // The lines that have a point under the cursor, each with that point.
  underCursor() {
    const reach = (this.view[1] - this.view[0]) / 100;
    const lines = this.lines.filter((line) => line.modelled || !this.isAhead); // Nothing is measured yet.
    return lines.map((line) => [line, pointAt(line, this.cursor, reach)]).filter(([, point]) => point);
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
    if (this.isAhead) return this.forecastReadout(precision);
    const place = this.axis === "seconds" ? elapsed(this.cursor, precision) : `${number(Math.round(this.cursor))} steps`;
    const values = this.underCursor().map(([line, [, value]]) => {
      const speed = this.unit === "seconds" && value > 0 ? `, ${number(1 / value)} steps a second` : "";
      return `${line.label}: ${quantity(value, this.unit)}${speed}`;
    });
    const spans = this.spans.filter(({ start, end }) => start <= this.cursor && this.cursor <= end);
    return [`After ${place}`, ...values, ...spans.map((span) => span.label)];
  }

  forecastReadout(precision) {
    const [found] = this.underCursor();
    const [low, high] = this.bounds.map((bound) => quantity(interpolate(bound, this.cursor), this.unit));
    return [
      `${elapsed(this.cursor - this.bounds[0][0][0], precision)} from now`,
      `forecast: ${found ? quantity(found[1][1], this.unit) : "the limit is reached"}`,
      ...(low === high ? [] : [`range: ${low} to ${high}`]),
    ];
  }
}
