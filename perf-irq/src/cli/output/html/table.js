/**
 * @typedef {{cells: string[], index: number, text: string}} Row
 * @typedef {[number, "count" | "time" | "share", (number | null)[]]} Sum  column, kind, each row's value
 */

/** @type {(data: {headings: string[], numeric: boolean[], rows: string[][], footer: string[][], left_out: number, contexts: string[], sums: Sum[], timelines: number}) => Child[]} */
function table({ headings, numeric, rows: given, footer, left_out, contexts, sums, timelines }) {
  const [AT_FIRST, LONG_NAME] = [200, 24];
  /** @type {Row[]} */
  const rows = given.map((cells, index) => {
    const names = cells.filter((_, at) => !numeric[at]);
    const spellings = [names.join(" "), ...(contexts[index] ? names.map((name) => contexts[index] + name) : [])];
    return { cells, index, text: spellings.map(searchable).join("\n") };
  });
  /** @type {(cells: string[], tag?: string) => HTMLElement} */
  const line = (cells, tag = "td") =>
    make("tr", ...cells.map((text, at) => {
      const cell = make(numeric[at] ? `${tag}.number` : text.length > LONG_NAME ? `${tag}.long` : tag, text);
      cell.dataset.heading = headings[at];
      return cell;
    }));
  const [head, body, foot, count] = [line(headings, "th"), make("tbody"), make("tfoot"), make("span")];
  const grid = Object.assign(make("table", make("thead", head), body, foot), { role: "grid" });
  const scroll = make("div.scroll", grid);
  const focusHeading = walkCells(grid);
  let limit = AT_FIRST;
  const all = button("Show all", () => ((limit = Infinity), draw(), focusHeading()));
  const filter = searchBox("Filter rows", draw);

  /** @type {(found: Row[]) => string[][]} */
  function filteredFooter(found) {
    const FORMATS = { count: digits, time, share: (it) => (it > 0 && it < 5e-5 ? "<0.01%" : `${(100 * it).toFixed(2)}%`) };
    const label = Math.max(0, numeric.indexOf(false));
    const cells = headings.map(() => "");
    cells[label] = `${digits(found.length)} matching${left_out ? ", of those on this page" : ""}`;
    for (const [column, kind, values] of sums) {
      const parts = found.map(({ index }) => values[index]);
      cells[column] = !parts.length || parts.includes(null) ? "-" : FORMATS[kind](parts.reduce((a, b) => a + b));
    }
    return [...(sums.length ? [cells] : []), ...footer.map((total) => total.with(label, "without the filter"))];
  }

  /** @type {(row: Row) => HTMLElement} */
  function bodyLine({ cells, index }) {
    const element = line(cells);
    if (index < timelines) {
      element.classList.add("link");
      element.onclick = () => showTimeline(index);
    }
    return element;
  }

  function draw() {
    const wanted = searchable(filter.value);
    // A figure must match whole, or `36` would find every time that has those digits.
    const found = rows.filter(({ text, cells }) => text.includes(wanted) || cells.includes(wanted));
    body.replaceChildren(...found.slice(0, limit).map(bodyLine));
    foot.replaceChildren(...(wanted ? filteredFooter(found) : footer).map((cells) => line(cells)));
    all.hidden = found.length <= limit;
    const beyond = left_out ? `; JSON and CSV have ${digits(left_out)} more` : "";
    count.textContent = `${digits(body.children.length)} of ${digits(rows.length)} rows${beyond}`;
    if (!grid.querySelector("[tabindex='0']")) head.firstChild.tabIndex = 0;
    scroll.scrollTop = 0;
    fit();
  }

  // Where the columns don't fit side by side, each row wraps, and its cells get labels.
  function fit() {
    scroll.classList.remove("wrapped");
    scroll.classList.toggle("wrapped", scroll.scrollWidth > scroll.clientWidth);
    scroll.style.scrollPadding = `${head.offsetHeight}px 0 ${foot.offsetHeight}px`;
  }

  [...head.children].forEach((heading, at) => {
    heading.onclick = () => {
      const falls = heading.ariaSort ? heading.ariaSort === "ascending" : numeric[at];
      for (const other of head.children) other.ariaSort = null;
      heading.ariaSort = falls ? "descending" : "ascending";
      sortRows(rows, at, numeric[at], falls ? -1 : 1);
      draw();
    };
  });
  draw();
  onWidth(scroll, fit);
  const help = make("p.help", "Arrow keys move between cells. Enter or a click on a heading sorts by it.");
  return [rows.length > 5 && make("div.tools", filter, count, all), scroll, help];
}

/** @type {(rows: Row[], column: number, isNumeric: boolean, direction: number) => void} */
function sortRows(rows, column, isNumeric, direction) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keys = new Map(rows.map((row) => [row, isNumeric ? numbersIn(row.cells[column]) : []]));
  rows.sort((first, second) => {
    const [a, b] = [keys.get(first), keys.get(second)];
    const order = a.length ? a[0] - b[0] || a[1] - b[1] : compare(first.cells[column], second.cells[column]);
    // What was not measured comes last, whichever way the rest is sorted.
    return !a.length - !b.length || direction * order || first.index - second.index;
  });
}

/**
 * Makes a table one Tab stop, with arrow keys between its cells. What it returns focuses the first heading.
 * @type {(grid: HTMLTableElement) => () => void}
 */
function walkCells(grid) {
  /** @type {(cell: HTMLElement) => void} */
  const focus = (cell) => {
    grid.querySelector("[tabindex='0']")?.removeAttribute("tabindex");
    cell.tabIndex = 0;
    cell.focus({ preventScroll: true });
    cell.scrollIntoView({ block: "nearest" });
  };
  /** @type {(down: number, right: number) => () => void} */
  const move = (down, right) => () => {
    const { parentNode, cellIndex } = document.activeElement;
    const { cells } = grid.rows[clamp(parentNode.rowIndex + down, 0, grid.rows.length - 1)];
    focus(cells[clamp(cellIndex + right, 0, cells.length - 1)]);
  };
  const press = () => document.activeElement.click();
  onKeys(grid, {
    ArrowUp: move(-1, 0), ArrowDown: move(1, 0), ArrowLeft: move(0, -1), ArrowRight: move(0, 1),
    PageUp: move(-15, 0), PageDown: move(15, 0), Home: move(-Infinity, 0), End: move(Infinity, 0),
    Enter: press, " ": press,
  });
  grid.addEventListener("click", ({ target }) => target.matches("th, td") && focus(target), { capture: true });
  return () => focus(grid.rows[0].cells[0]);
}

