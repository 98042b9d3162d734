// What the pointer and the keyboard do.

const FLAME_CHARACTER = 7.3; // Pixels, as report.css sets the font.

const tip = document.getElementById("tip");
let shown = null; // What the tooltip is about: the element, where it was, and how to dismiss it.

function showTip(lines, x, y, element, dismiss) {
  shown = { element, top: element.getBoundingClientRect().top, dismiss };
  tip.replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("div"), { textContent })));
  tip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tip;
  const left = x + width + 24 < innerWidth ? x + 14 : x - width - 14;
  tip.style.translate = `${Math.max(4, left)}px ${clamp(y + 14, 4, innerHeight - height - 4)}px`;
}

function hideTip() {
  shown = null;
  tip.hidden = true;
}

// `actions` has a function for each key that the element answers to.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

function animateChart(chart) {
  const { element } = chart;
  let dragStart = null;

  function point(cursor) {
    for (const peer of chart.peers) {
      const place = (x) => (x === null ? null : peer.placeOf(x, chart));
      peer.cursor = place(cursor);
      peer.drawCursor(place(dragStart));
    }
    if (cursor === null) return hideTip();
    const { left, top } = element.getBoundingClientRect();
    showTip(chart.readout(), left + chart.xOf(cursor), top, element, () => point(null));
  }

  const span = () => chart.view[1] - chart.view[0];
  const centre = () => chart.cursor ?? chart.view[0] + span() / 2;
  const showAll = () => chart.zoomTo(...chart.extent);

  function moveTo(place) {
    const cursor = clamp(place, ...chart.extent);
    const beyond = cursor - clamp(cursor, ...chart.view);
    if (beyond) chart.zoomTo(chart.view[0] + beyond, chart.view[1] + beyond);
    point(cursor);
  }

  function zoomBy(factor) {
    const middle = centre();
    chart.zoomTo(...chart.view.map((edge) => middle + (edge - middle) / factor));
    point(middle);
  }

  const reset = Object.assign(document.createElement("button"), { textContent: "Show all", onclick: showAll });
  element.append(reset);
  element.addEventListener("dblclick", showAll);
  element.addEventListener("pointerdown", (event) => {
    if (event.target === reset || event.button) return;
    element.setPointerCapture(event.pointerId);
    point(chart.valueAt(event.clientX));
    dragStart = chart.cursor;
  });
  element.addEventListener("pointermove", (event) => point(chart.valueAt(event.clientX)));
  element.addEventListener("pointerup", (event) => {
    const [from, to] = [dragStart, chart.valueAt(event.clientX)];
    dragStart = null;
    if (from !== null && Math.abs(to - from) > span() / 60) chart.zoomTo(Math.min(from, to), Math.max(from, to));
    point(chart.valueAt(event.clientX));
  });
  for (const name of ["pointerleave", "pointercancel", "blur"]) {
    element.addEventListener(name, (event) => {
      // A finger leaves as it lifts, and the value that it touched should stay.
      if (name === "pointerleave" && event.pointerType === "touch") return;
      dragStart = null;
      point(null);
    });
  }
  const stride = (event) => span() / (event.shiftKey ? 10 : 100);
  onKeys(element, {
    ArrowLeft: (event) => moveTo(centre() - stride(event)),
    ArrowRight: (event) => moveTo(centre() + stride(event)),
    Home: () => moveTo(chart.ends[0]),
    End: () => moveTo(chart.ends[1]),
    "+": () => zoomBy(2),
    "=": () => zoomBy(2),
    "-": () => zoomBy(0.5),
    Escape: () => {
      showAll();
      point(null);
    },
  });
  // This also draws a chart when it first becomes visible.
  new ResizeObserver(() => chart.draw()).observe(element);
}

function animateFlame(flame) {
  const boxes = [...flame.children];
  const names = boxes.map((box) => box.textContent);
  let current = -1;

  // Shortens each name to its box, so that none is cut in the middle of a letter.
  function fitNames() {
    const whole = flame.getBoundingClientRect().width;
    boxes.forEach((box, index) => {
      const room = Math.floor(((whole * parseFloat(box.getAttribute("width"))) / 100 - 10) / FLAME_CHARACTER);
      const short = room > 2 ? `${names[index].slice(0, room - 1)}…` : "";
      box.querySelector("text").textContent = names[index].length <= room ? names[index] : short;
    });
  }
  new ResizeObserver(fitNames).observe(flame.parentNode);

  function choose(index, pointerX) {
    boxes[current]?.classList.remove("chosen");
    current = index;
    const box = boxes[index];
    if (!box) return hideTip();
    box.classList.add("chosen");
    const { left, bottom } = box.firstElementChild.getBoundingClientRect();
    showTip([names[index], box.dataset.place, box.dataset.cost], pointerX ?? left, bottom - 8, flame, () => choose(-1));
  }

  for (const name of ["pointermove", "pointerdown"]) {
    flame.addEventListener(name, (event) => choose(boxes.indexOf(event.target.parentNode), event.clientX));
  }
  flame.addEventListener("mouseleave", () => choose(-1));
  flame.addEventListener("blur", () => choose(-1));
  onKeys(flame, {
    ArrowLeft: () => choose(Math.max(0, current - 1)),
    ArrowRight: () => choose(Math.min(boxes.length - 1, current + 1)),
    Escape: () => choose(-1),
  });
}

function sortByColumn(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  const key = (row) => row.cells[heading.cellIndex].dataset.value ?? row.cells[heading.cellIndex].textContent;
  const order = (a, b) => a - b || a.localeCompare(b, "en", { numeric: true });
  body.append(...[...body.rows].sort((a, b) => direction * order(key(a), key(b))));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
}

for (const article of document.querySelectorAll("article")) {
  const charts = [...article.querySelectorAll(".plot")].map((element) => new Chart(element));
  for (const chart of charts) {
    if (chart.linked) chart.peers = charts.filter((other) => other.linked);
    animateChart(chart);
  }
}
document.querySelectorAll(".flame").forEach(animateFlame);
for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortByColumn(button.parentNode));
}
for (const name of ["scroll", "resize", "hashchange"]) {
  addEventListener(name, () => shown && shown.element.getBoundingClientRect().top !== shown.top && shown.dismiss());
}
