/**
 * @typedef {{depth: number, name: string, count: number, before: number, start: number, end: number, own: number, isSure: boolean, parent?: Frame}} Frame
 */

/** @type {(data: {names: string[], frames: [number, number, number, number][], unit: string, changes: [number, boolean][] | null, left_out: number}) => Child[]} */
function flame({ names, frames, unit, changes, left_out }) {
  const [next, levels] = [[0], []];
  /** @type {Frame[]} */
  const nodes = frames.map(([depth, name, count, before]) => {
    const [start, [own, isSure]] = [next[depth], (depth > 0 && changes?.[name]) || [0, false]];
    [next[depth], next[depth + 1]] = [start + count, start];
    const node = { depth, name: names[name], count, before, start, end: start + count, own, isSure, parent: levels[depth - 1]?.at(-1) };
    (levels[depth] ??= []).push(node);
    return node;
  });
  /** @type {(count: number) => string} */
  const amount = (count) => (unit === "ns" ? time(count) : `${digits(count)} ${unit}`);
  /** @type {(count: number) => string} */
  const signed = (count) => (count > 0 ? "+" : "") + amount(count);
  /** @type {(count: number) => string} */
  const share = (count) => `${digits((100 * count) / nodes[0].count)}%`;
  const greatest = nodes.reduce((most, it) => (it.isSure && Math.abs(it.own) > Math.abs(most.own) ? it : most), nodes[0]);
  /** @type {(node: Frame) => string} */
  const colour = ({ name, own, isSure }) => {
    if (!changes) return `hsl(${15 + [...name].reduce((hash, letter) => (31 * hash + letter.codePointAt(0)) % 37, 0)} 88% 70%)`;
    return isSure ? `hsl(${own > 0 ? 5 : 215} 90% ${90 - 26 * Math.abs(own / greatest.own)}%)` : "hsl(0 0% 86%)";
  };
  /** @type {(node: Frame) => string} */
  const describe = ({ name, count, before, own, isSure }) => {
    if (!changes) return `${name}: ${amount(count)}, ${share(count)}`;
    const itself = own ? ` Its own change, over all stacks: ${signed(own)}${isSure ? "" : ", which is within spread or not tested"}.` : "";
    return `${name}: ${amount(before)} in A, ${amount(count)} in B, a change of ${signed(count - before)} with what it calls.${itself}`;
  };
  const [boxes, matched, readout, cursor] = [make("div.boxes.flame"), make("span"), readoutLine(), make("div.cursor")];
  const search = searchBox("Search functions", draw);
  let [root, chosen, found] = [nodes[0], nodes[0], new Set()];
  /** @type {(node: Frame) => boolean} */
  const isShown = (node) => node.start < root.end && node.end > root.start && node.count >= root.count / 1000;
  /** @type {(node: Frame) => Record<string, string>} */
  const place = ({ depth, start, count }) => {
    const [left, width] = depth < root.depth ? [0, 1] : [(start - root.start) / root.count, count / root.count];
    return { left: percent(left), width: percent(width), top: `${depth * LINE}px` };
  };
  /** @type {(node: Frame) => void} */
  const zoom = (node) => ((root = chosen = node), draw());

  /** @type {(node: Frame) => void} */
  function choose(node) {
    chosen = node;
    styled(cursor, place(node));
    readout.textContent = describe(node);
  }

  /**
   * Zooms as far as it takes for the frame to be drawn.
   * @type {(node?: Frame) => void}
   */
  function reach(node) {
    if (!node) return;
    if (!isShown(node)) {
      for (root = node; root.parent && node.count >= root.parent.count / 50; ) root = root.parent;
      draw();
    }
    choose(node);
    cursor.scrollIntoView({ block: "nearest" });
  }

  function draw() {
    const wanted = searchable(search.value);
    // The root is no function.
    found = new Set(wanted ? nodes.filter(({ depth, name }) => depth > 0 && searchable(name).includes(wanted)) : []);
    const shown = nodes.filter(isShown);
    boxes.replaceChildren();
    for (const node of shown) {
      const box = make(`div.box${found.has(node) ? ".found" : ""}${node.depth < root.depth ? ".above" : ""}`, node.name);
      box.onpointermove = () => choose(node);
      box.onclick = () => zoom(node);
      boxes.append(styled(box, { ...place(node), background: colour(node) }));
    }
    boxes.append(cursor);
    boxes.style.height = `${(shown.reduce((most, { depth }) => Math.max(most, depth), 0) + 1) * LINE}px`;
    // A match within a match counts once.
    let [sum, covered] = [0, 0];
    for (const node of found) {
      if (node.start >= covered) [sum, covered] = [sum + node.count, node.end];
    }
    matched.textContent = wanted && `${share(sum)} matched`;
    choose(chosen);
  }

  /** @type {(candidates: Frame[]) => Frame | undefined} */
  const widest = (candidates) => candidates.reduce((most, it) => (it.count > most.count ? it : most), candidates[0]);
  /** @type {(by: number) => () => void} */
  const beside = (by) => () => reach(levels[chosen.depth][levels[chosen.depth].indexOf(chosen) + by]);
  const help = steerable(boxes, "Arrow keys move between frames. Enter or a click zooms in, and Escape out. Enter in the search goes to the next match.", {
    ArrowLeft: beside(-1),
    ArrowRight: beside(1),
    ArrowUp: () => reach(chosen.parent),
    ArrowDown: () => reach(widest(levels[chosen.depth + 1]?.filter(({ parent }) => parent === chosen) ?? [])),
    Enter: () => zoom(chosen),
    Escape: () => zoom(nodes[0]),
  });
  onKeys(search, { Enter: () => reach([...found][([...found].indexOf(chosen) + 1) % found.size]) });
  const changed = widest(nodes.filter(({ name }) => name === greatest.name));
  if (isShown(changed)) chosen = changed;
  draw();
  const beyond = left_out > 0 && `The ${digits(left_out)} narrowest frames are left out, also of a search.`;
  return [make("div.tools", search, button("Zoom out", () => zoom(nodes[0])), matched, beyond), boxes, readout, help];
}

