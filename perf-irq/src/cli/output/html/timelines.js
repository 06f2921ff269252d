/**
 * @typedef {[number, number, string, string, number | null]} Slice  start, length, kind, label, own time
 * @typedef {{title: string, span: [number, number], lanes: {name: string, slices: Slice[]}[]}} View
 */

/**
 * How a table's row brings its timeline up.
 * @type {(index: number) => void}
 */
let showTimeline;

/** @type {(data: {views: View[]}) => Child[]} */
function timelines({ views }) {
  const [SHORTEST_NS, LABEL_WIDTH] = [100, 90];
  const [picture, readout, title] = [make("div"), readoutLine(), make("h3")];
  const choice = Object.assign(make("select", ...views.map((it) => make("option", it.title))), { ariaLabel: "The slow call" });
  let view, from, to, lane, chosen;
  /** @type {Map<Slice, HTMLElement>} */
  const drawn = new Map();

  /** @type {(start: number, wanted: number) => void} */
  function show(start, wanted) {
    const [first, last] = view.span;
    const length = Math.min(last - first, Math.max(SHORTEST_NS, wanted));
    from = clamp(start, first, last - length);
    to = from + length;
    draw();
  }

  /** @type {(length: number) => void} */
  const centre = (length) => show(chosen[0] + chosen[1] / 2 - Math.max(SHORTEST_NS, length) / 2, length);
  /** @type {(factor: number) => () => void} */
  const zoom = (factor) => () => centre(factor * (to - from));
  /** @type {(share: number) => () => void} */
  const pan = (share) => () => show(from + share * (to - from), to - from);

  /** @type {(at: number, slice: Slice) => void} */
  function choose(at, slice) {
    drawn.get(chosen)?.classList.remove("chosen");
    [lane, chosen] = [at, slice];
    drawn.get(chosen)?.classList.add("chosen");
    readout.textContent = `${view.lanes[lane].name}, ${describe(slice)}`;
  }

  /** @type {(slice: Slice) => string} */
  function describe([start, length, kind, label, own]) {
    const role = { slow: ", the slow call", victim: ", the victim" }[kind] ?? "";
    return `${label}${role}: ${own === null ? "" : `own time ${time(own)}, `}elapsed ${time(length)}, from ${time(start)}`;
  }

  /** @type {(at: number, slice?: Slice) => void} */
  function reach(at, slice) {
    if (!slice) return;
    choose(at, slice);
    if (!drawn.has(slice)) centre(to - from);
    drawn.get(slice)?.scrollIntoView({ block: "nearest" });
  }

  function draw() {
    drawn.clear();
    const lanes = view.lanes.map(({ name, slices }, at) => {
      const [boxes, open] = [make("div.boxes"), []];
      let deepest = 0;
      for (const slice of slices) {
        const [start, length, kind, label] = slice;
        while (open.length && open.at(-1) <= start) open.pop();
        deepest = Math.max(deepest, open.push(start + length));
        if (start > to || start + length < from) continue;
        const [left, right] = [Math.max(start, from), Math.min(start + length, to)];
        const box = Object.assign(make(`div.box.${kind}`, label), { title: describe(slice) });
        box.onclick = () => (choose(at, slice), centre(3 * length));
        // Pointing only reads, so that the way to the buttons doesn't change what they zoom in on.
        box.onmousemove = () => (readout.textContent = `${name}, ${box.title}`);
        box.onmouseleave = () => choose(lane, chosen);
        drawn.set(slice, box);
        boxes.append(styled(box, { left: percent((left - from) / (to - from)), width: percent((right - left) / (to - from)), top: `${(open.length - 1) * LINE}px` }));
      }
      return make("div.lane", make("span", name), styled(boxes, { height: `${deepest * LINE}px` }));
    });
    const scale = make("div.lane", make("span"), make("div"));
    picture.replaceChildren(scale, ...lanes);
    const room = scale.lastChild.offsetWidth / LABEL_WIDTH || 1;
    const marks = ticks(from, to, room).filter((ns) => (to - ns) / (to - from) > 0.6 / room);
    scale.lastChild.append(axis(marks.map((ns) => [(ns - from) / (to - from), `|${time(ns, exactly)}`])));
    choose(lane, chosen);
  }

  function openChoice() {
    view = views[choice.selectedIndex];
    title.textContent = view.title;
    lane = Math.max(0, view.lanes.findIndex(({ slices }) => slices.some(([, , kind]) => kind === "slow")));
    chosen = view.lanes[lane].slices.find(([, , kind]) => kind === "slow") ?? view.lanes[lane].slices[0];
    show(view.span[0], Infinity);
  }

  /** @type {(by: number) => () => void} */
  const along = (by) => () => {
    const { slices } = view.lanes[lane];
    reach(lane, slices[clamp(slices.indexOf(chosen) + by, 0, slices.length - 1)]);
  };
  /** @type {(by: number) => () => void} */
  const across = (by) => () => {
    const slices = view.lanes[lane + by]?.slices ?? [];
    const moment = clamp(0, chosen[0], chosen[0] + chosen[1]);
    const distances = slices.map(([start, length]) => Math.max(0, start - moment, moment - start - length + 1));
    reach(lane + by, slices[nearest(distances, 0)]);
  };
  const help = steerable(picture, "Arrow keys move between calls and lanes. Enter or a click zooms in on one, + and - zoom, and Escape starts again.", {
    ArrowLeft: along(-1), ArrowRight: along(1), Home: along(-Infinity), End: along(Infinity), ArrowUp: across(-1), ArrowDown: across(1),
    Enter: () => centre(3 * chosen[1]), "+": zoom(0.5), "-": zoom(2), Escape: openChoice,
  });
  choice.onchange = openChoice;
  showTimeline = (index) => {
    choice.selectedIndex = index;
    openChoice();
    picture.focus();
  };
  openChoice();
  onWidth(picture, draw);
  const moves = [button("Zoom in", zoom(0.5)), button("Zoom out", zoom(2)), button("Earlier", pan(-0.4)), button("Later", pan(0.4))];
  return [make("div.tools", choice, ...moves), title, picture, readout, help];
}

