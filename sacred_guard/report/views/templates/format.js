// Quantities as people read them, as in units.py, and the places of an axis's ticks.

const TIME_UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const DURATIONS = [["days", 86400, 2], ["h", 3600, 2], ["min", 60, 2], ["s", 1], ["ms", 1e-3, 0.1], ["µs", 1e-6]];
const SIZES = [["TB", 1e12], ["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]];
const TIME_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

function number(value) {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

function compact(value) {
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 5 });
}

// The unit is chosen for `largest`, so that all the ticks of an axis share one.
function quantity(value, unit, largest = value) {
  const units = { seconds: DURATIONS, bytes: SIZES }[unit];
  if (!Array.isArray(units)) return `${number(value)} ${value === 1 ? unit.replace(/(?<=ss)es$|s$/, "") : unit}`;
  const [name, scale] = units.find(([, scale, from = 1]) => largest >= from * scale) ?? units.at(-1);
  return `${number(value / scale)} ${name}`;
}

// Time since the first update, such as "2 d 6 h", no finer than `precision` seconds.
function elapsed(seconds, precision) {
  const parts = [];
  let rest = Math.round(seconds / precision) * precision + 1e-9;
  for (const [name, scale] of TIME_UNITS) {
    const count = scale === 1 ? Number(rest.toFixed(3)) : Math.floor(rest / scale);
    if (count > 0) parts.push(`${count} ${name}`);
    rest -= count * scale;
  }
  return parts.join(" ") || "0";
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

function timeStep(least) {
  if (least <= 10) return roundStep(least);
  return TIME_STEPS.find((step) => step >= least) ?? 86400 * roundStep(least / 86400);
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step) + 0; // Adding zero turns -0 into 0.
  return Array.from({ length: Math.floor(to / step + 1e-9) - first + 1 }, (_, n) => (first + n) * step);
}
