/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
/** @type {(value: number) => string} */
const digits = (value) => (value || 0).toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
/**
 * With all its digits, so that an axis's neighbours differ.
 * @type {(value: number) => string}
 */
const exactly = (value) => (value || 0).toLocaleString("en", { maximumSignificantDigits: 12 });

/** @type {(ns: number, format?: (value: number) => string) => string} */
function time(ns, format = digits) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["us", 1e3]].find(([, it]) => Math.abs(ns) >= it) ?? ["ns", 1];
  return format(ns / size) + unit;
}

/**
 * The numbers in a cell: two for a range, and none for what was not measured.
 * @type {(cell: string) => number[]}
 */
function numbersIn(cell) {
  const SIZES = { us: 1e3, ms: 1e6, s: 1e9, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18 };
  if (cell === "new") return [Number.MAX_VALUE];
  const found = cell.replaceAll(",", "").replace("+-", "").matchAll(/(<?)(-?\d[\d.]*(?:e-?\d+)?)([a-zA-Z]*)/g);
  return [...found].map(([, below, number, unit]) => number * (SIZES[unit] ?? 1) * (below ? 0.5 : 1));
}

/**
 * Round numbers from `low` to `high`, at most about `count` of them.
 * @type {(low: number, high: number, count: number) => number[]}
 */
function ticks(low, high, count) {
  const rough = (high - low) / Math.max(1, count) || 1;
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

/**
 * The index of the number that is nearest to `wanted`.
 * @type {(numbers: number[], wanted: number) => number}
 */
const nearest = (numbers, wanted) => numbers.reduce((best, it, at) => (Math.abs(it - wanted) < Math.abs(numbers[best] - wanted) ? at : best), 0);

