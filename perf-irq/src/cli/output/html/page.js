"use strict";

/**
 * @typedef {Node | string | false} Child
 * @typedef {[number, number, number, number]} Frame  depth, name, count, count before
 * @typedef {[number, number, string, string]} Slice  start, length, kind, label
 * @typedef {{title: string, span: [number, number], lanes: {name: string, slices: Slice[]}[]}} View
 */

const COLOURS = ["#2f6fd0", "#e8730c", "#2c9c5a", "#c93a52", "#8a5cd6", "#0f9fb0", "#b08a00", "#808a99"];
const LINE = 18;

/**
 * Strings become text nodes, so nothing from outside is ever read as markup.
 * @param {string} tag  a name, and classes after dots
 * @param {...Child} children
 * @returns {HTMLElement}
 */
function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...children.filter((child) => child !== false));
  return element;
}

/** @type {(element: HTMLElement, style: Record<string, string>) => HTMLElement} */
const styled = (element, style) => (Object.assign(element.style, style), element);
/** @type {(label: string, onclick: () => void) => HTMLElement} */
const button = (label, onclick) => Object.assign(make("button", label), { onclick });
/** @type {(placeholder: string, oninput: () => void) => HTMLInputElement} */
const searchBox = (placeholder, oninput) => Object.assign(make("input"), { type: "search", placeholder, oninput });
/** @type {(share: number) => string} */
const percent = (share) => `${100 * share}%`;
/** @type {(value: number) => string} */
const digits = (value) => value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

/** @type {(ns: number) => string} */
function time(ns) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["us", 1e3]].find(([, it]) => Math.abs(ns) >= it) ?? ["ns", 1];
  return digits(ns / size) + unit;
}

/**
 * A cell's number, or NaN for what was not measured.
 * @type {(cell: string) => number}
 */
function valueOf(cell) {
  const [, number, unit] = cell.replaceAll(",", "").match(/^(?:[~<]|\+-)?([-+]?[\d.]+(?:e-?\d+)?)([a-zA-Z]*)/) ?? [];
  return Number(number) * ({ us: 1e3, ms: 1e6, s: 1e9, k: 1e3, M: 1e6, G: 1e9, T: 1e12 }[unit] ?? 1);
}

/**
 * Round numbers from `low` to `high`, about `count` of them.
 * @type {(low: number, high: number, count: number) => number[]}
 */
function ticks(low, high, count) {
  const rough = (high - low) / count || 1;
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

/** @type {(marks: [number, string][]) => HTMLElement} */
const axis = (marks) => make("div.axis", ...marks.map(([share, text]) => styled(make("span", text), { left: percent(share) })));

/** @type {(data: {headings: string[], numeric: boolean[], rows: string[][], footer: string[][], left_out: number}) => Child[]} */
function table({ headings, numeric, rows, footer, left_out }) {
  const AT_FIRST = 200;
  /** @type {(cells: string[], tag?: string) => HTMLElement} */
  const line = (cells, tag = "td") => make("tr", ...cells.map((cell, at) => make(numeric[at] ? `${tag}.number` : tag, cell)));
  const [head, body, count] = [line(headings, "th"), make("tbody"), make("span")];
  let limit = AT_FIRST;
  const all = button("Show all", () => ((limit = Infinity), draw()));
  const filter = searchBox("Filter rows", draw);

  function draw() {
    const wanted = filter.value.toLowerCase();
    const found = rows.filter((cells) => cells.some((cell) => cell.toLowerCase().includes(wanted)));
    body.replaceChildren(...found.slice(0, limit).map((cells) => line(cells)));
    all.hidden = found.length <= limit;
    const beyond = left_out ? `; JSON and CSV have ${digits(left_out)} more` : "";
    count.textContent = `${digits(body.children.length)} of ${digits(rows.length)} rows${beyond}`;
  }

  [...head.children].forEach((heading, at) => {
    heading.tabIndex = 0;
    heading.onkeydown = (event) => event.key === "Enter" && heading.click();
    heading.onclick = () => {
      const falls = heading.ariaSort ? heading.ariaSort === "ascending" : numeric[at];
      for (const other of head.children) other.ariaSort = null;
      heading.ariaSort = falls ? "descending" : "ascending";
      const { compare } = new Intl.Collator("en", { numeric: true });
      const keyed = rows.map((cells) => ({ cells, value: numeric[at] ? valueOf(cells[at] ?? "") : 0 }));
      // What was not measured comes last, whichever way the rest is sorted.
      keyed.sort((a, b) => {
        const order = numeric[at] ? a.value - b.value : compare(a.cells[at], b.cells[at]);
        return isNaN(a.value) - isNaN(b.value) || (falls ? -order : order) || 0;
      });
      rows = keyed.map(({ cells }) => cells);
      draw();
    };
  });
  draw();
  const whole = make("table", make("thead", head), body, make("tfoot", ...footer.map((cells) => line(cells))));
  return [rows.length > 12 && make("div.tools", filter, count, all), make("div.scroll", whole)];
}

/** @type {(data: {cpus: number[], rows: [string, number[]][], unit: string}) => Child[]} */
function heat({ cpus, rows, unit }) {
  const HEIGHT = 16;
  const most = rows.reduce((most, [, values]) => Math.max(most, ...values), 1);
  /** @type {(value: number) => string} */
  const text = (value) => (unit === "ns" ? time(value) : `${digits(value)} ${unit}`);
  const canvas = Object.assign(make("canvas"), { width: cpus.length, height: rows.length });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#d9480f";
  rows.forEach(([, values], y) =>
    values.forEach((value, x) => {
      pen.globalAlpha = value && 0.12 + 0.88 * Math.sqrt(value / most);
      pen.fillRect(x, y, 1, 1);
    }),
  );
  const readout = make("p.readout", "Point at a cell for its value.");
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const [x, row] = [Math.floor((offsetX / canvas.clientWidth) * cpus.length), rows[Math.floor(offsetY / HEIGHT)]];
    if (row && x in cpus) readout.textContent = `${row[0]} on CPU ${cpus[x]}: ${text(row[1][x])}`;
  };
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(cpus.length / 16)));
  const marks = cpus.flatMap((cpu, x) => (x % step ? [] : [[x / cpus.length, x ? `${cpu}` : `CPU ${cpu}`]]));
  const map = make("div.map", styled(canvas, { height: `${rows.length * HEIGHT}px` }), axis(marks));
  return [
    make("div.heat", make("div.labels", ...rows.map(([label]) => make("div", label))), styled(map, { maxWidth: `${cpus.length * 64}px` })),
    make("div.tools", "little", make("div.scale"), text(most), readout),
  ];
}

/** @type {(data: {groups: {title: string, rows: [string, number, string][], notes: string[]}[]}) => Child[]} */
function bars({ groups }) {
  const drawn = groups.map(({ title, rows, notes }) => {
    const most = Math.max(1, ...rows.map(([, value]) => value));
    const cells = rows.flatMap(([label, value, text]) => [
      make("span", label),
      styled(make("div.bar"), { width: percent(value / most), minWidth: value ? "1px" : "0" }),
      make("span.number", text),
    ]);
    return make("div", make("h3", title), make("div.bars", ...cells), ...notes.map((note) => make("p", note)));
  });
  return [make("div.groups", ...drawn)];
}

/** @type {(data: {seconds: number[], series: {name: string, values: (number | null)[]}[], unit: string}) => Child[]} */
function chart({ seconds, series, unit }) {
  const [WIDTH, HEIGHT, LEFT, TOP] = [1200, 230, 80, 20];
  /** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
  const shape = (tag, attributes, ...children) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const [end, most] = [seconds.at(-1) || 1, Math.max(...series.map(({ values }) => Math.max(...values))) || 1];
  /** @type {(value: number) => number} */
  const x = (value) => LEFT + (value / end) * (WIDTH - LEFT - 20);
  /** @type {(value: number) => number} */
  const y = (value) => HEIGHT - (value / most) * (HEIGHT - TOP);
  const lines = series.map(({ values }, at) => {
    // The line is broken where nothing was measured.
    const steps = values.map((value, i) => (value === null ? "" : `${values[i - 1] == null ? "M" : "L"}${x(seconds[i])},${y(value)}h0`));
    return shape("path", { d: steps.join(""), stroke: COLOURS[at % COLOURS.length] });
  });
  const picture = shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT + 22}` },
    shape("text", { x: LEFT, y: 10 }, unit),
    ...ticks(0, most, 5).flatMap((value) => [
      shape("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, digits(value)),
    ]),
    ...ticks(0, end, 10).map((value) => shape("text", { x: x(value), y: HEIGHT + 16, "text-anchor": "middle" }, `${digits(value)}s`)),
    ...lines,
  );
  const legend = series.map(({ name }, at) => make("span", styled(make("span.swatch"), { background: COLOURS[at % COLOURS.length] }), name));
  return [picture, make("div.tools", ...legend)];
}

/** @type {(data: {names: string[], frames: Frame[], unit: string, is_comparison: boolean, left_out: number}) => Child[]} */
function flame({ names, frames, unit, is_comparison, left_out }) {
  const next = [0];
  const nodes = frames.map(([depth, name, count, before]) => {
    const start = next[depth];
    [next[depth], next[depth + 1]] = [start + count, start];
    return { depth, name: names[name], count, before, start, end: start + count };
  });
  /** @type {(count: number) => string} */
  const amount = (count) => (unit === "ns" ? time(count) : `${digits(count)} ${unit}`);
  /** @type {(count: number) => string} */
  const share = (count) => `${digits((100 * count) / nodes[0].count)}%`;
  /** @type {(node: {name: string, count: number, before: number}) => string} */
  const colour = ({ name, count, before }) => {
    const growth = (count - before) / Math.max(count, before);
    if (is_comparison) return `hsl(${growth > 0 ? 5 : 215} ${80 * Math.sqrt(Math.abs(growth))}% ${88 - 24 * Math.abs(growth)}%)`;
    return `hsl(${15 + [...name].reduce((hash, letter) => (31 * hash + letter.codePointAt(0)) % 37, 0)} 88% 70%)`;
  };
  const [boxes, matched, readout] = [make("div.boxes.flame"), make("span"), make("p.readout")];
  const search = searchBox("Search functions", draw);
  let root = nodes[0];

  function draw() {
    const wanted = search.value.toLowerCase();
    /** @type {(node: {name: string}) => boolean} */
    const isFound = ({ name }) => wanted !== "" && name.toLowerCase().includes(wanted);
    const shown = nodes.filter((node) => node.start < root.end && node.end > root.start && node.count >= root.count / 1000);
    boxes.replaceChildren();
    for (const node of shown) {
      const isAbove = node.depth < root.depth;
      const box = make(`div.box${isFound(node) ? ".found" : ""}${isAbove ? ".above" : ""}`, node.name);
      const [left, width] = isAbove ? [0, 1] : [(node.start - root.start) / root.count, node.count / root.count];
      box.title = `${node.name}: ${is_comparison ? `${amount(node.before)} → ` : ""}${amount(node.count)}, ${share(node.count)}`;
      box.onmouseenter = () => (readout.textContent = box.title);
      box.onclick = () => ((root = node), draw());
      boxes.append(styled(box, { left: percent(left), width: percent(width), top: `${node.depth * LINE}px`, background: colour(node) }));
    }
    boxes.style.height = `${(shown.reduce((most, { depth }) => Math.max(most, depth), 0) + 1) * LINE}px`;
    // A match within a match counts once.
    let [sum, covered] = [0, 0];
    for (const node of nodes.filter(isFound)) {
      if (node.start >= covered) [sum, covered] = [sum + node.count, node.end];
    }
    matched.textContent = wanted && `${share(sum)} matched`;
  }

  draw();
  const reset = button("Zoom out", () => ((root = nodes[0]), draw()));
  const beyond = left_out > 0 && `The ${digits(left_out)} narrowest frames are left out, also of a search.`;
  return [make("div.tools", search, reset, matched, beyond), boxes, readout];
}

/** @type {(data: {views: View[]}) => Child[]} */
function timelines({ views }) {
  const [picture, readout] = [make("div"), make("p.readout")];
  const choice = make("select", ...views.map(({ title }) => make("option", title)));
  let [from, to] = views[0].span;
  /** @type {(start: number, end: number) => void} */
  const show = (start, end) => {
    const [first, last] = views[choice.selectedIndex].span;
    const length = Math.min(last - first, Math.max(100, end - start));
    from = Math.min(Math.max(first, start), last - length);
    to = from + length;
    draw();
  };
  /** @type {(left: number, right: number) => () => void} */
  const move = (left, right) => () => show(from + left * (to - from), to + right * (to - from));

  function draw() {
    const lanes = views[choice.selectedIndex].lanes.map(({ name, slices }) => {
      const [boxes, open] = [make("div.boxes"), []];
      let deepest = 0;
      for (const [start, length, kind, label] of slices) {
        while (open.length && open.at(-1) <= start) open.pop();
        deepest = Math.max(deepest, open.push(start + length));
        if (start > to || start + length < from) continue;
        const [left, right] = [Math.max(start, from), Math.min(start + length, to)];
        const box = Object.assign(make(`div.box.${kind}`, label), { title: `${label}: ${time(length)} from ${time(start)}` });
        box.onmouseenter = () => (readout.textContent = box.title);
        box.onclick = () => show(start - length, start + 2 * length);
        boxes.append(styled(box, { left: percent((left - from) / (to - from)), width: percent((right - left) / (to - from)), top: `${(open.length - 1) * LINE}px` }));
      }
      return make("div.lane", make("span", name), styled(boxes, { height: `${deepest * LINE}px` }));
    });
    const marks = ticks(from, to - (to - from) / 25, 8).map((ns) => [(ns - from) / (to - from), `|${time(ns)}`]);
    picture.replaceChildren(make("div.lane", make("span"), axis(marks)), ...lanes);
  }

  choice.onchange = () => show(...views[choice.selectedIndex].span);
  draw();
  const moves = [["Zoom in", 0.25, -0.25], ["Zoom out", -1, 1], ["Earlier", -0.4, -0.4], ["Later", 0.4, 0.4]];
  return [make("div.tools", choice, ...moves.map(([label, left, right]) => button(label, move(left, right)))), picture, readout];
}

const page = JSON.parse(document.getElementById("data").textContent);
const components = { table, heat, bars, chart, flame, timelines };
document.title = page.title;
document.body.append(
  make("h1", page.title),
  ...page.notes.map(([kind, text]) => make(`div.note.${kind}`, make("strong", `${kind}: `), text)),
  make("div.origins", ...page.origins.map((facts) => make("dl", ...facts.flatMap(([name, value]) => [make("dt", name), make("dd", value)])))),
  ...page.sections.map(([heading, note, data]) => make("section", make("h2", heading), make("p", note), ...components[data.kind](data))),
);
