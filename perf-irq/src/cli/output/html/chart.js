/** @type {(data: {seconds: number[], series: {name: string, values: (number | null)[]}[], unit: string, joined: number, peak: [number, number] | null}) => Child[]} */
function chart({ seconds, series: parts, unit, joined, peak }) {
  const COLOURS = ["#2f6fd0", "#e8730c", "#2c9c5a", "#c93a52", "#8a5cd6", "#0f9fb0", "#b08a00", "#808a99"];
  const [HEIGHT, TOP, RIGHT, DIGIT] = [230, 22, 24, 8];
  /** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
  const shape = (tag, attributes, ...children) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const totals = seconds.map((_, at) => parts.reduce((sum, { values }) => (sum === null || values[at] === null ? null : sum + values[at]), 0));
  const series = parts.map((it, at) => ({ ...it, colour: COLOURS[at % COLOURS.length] }));
  if (parts.length > 1) series.unshift({ name: "total", values: totals, colour: "currentColor" });
  const [end, most] = [seconds.at(-1) || 1, Math.max(...series.map(({ values }) => Math.max(...values))) || 1];
  const levels = ticks(0, most, 5);
  const left = 10 + DIGIT * Math.max(...levels.map((it) => exactly(it).length));
  const [picture, readout, cursor] = [make("div"), readoutLine(), shape("line", { class: "now", y1: TOP, y2: HEIGHT })];
  /** @type {(value: number) => number} */
  const x = (value) => left + (value / end) * (picture.offsetWidth - left - RIGHT);
  /** @type {(value: number) => number} */
  const y = (value) => HEIGHT - (value / most) * (HEIGHT - TOP);
  /** @type {(value: number) => string} */
  const moment = (value) => `${exactly(Number(value.toFixed(3)))}s`;
  const highest = nearest(totals, most);
  let chosen = highest;

  /** @type {(at: number) => void} */
  function choose(at) {
    chosen = clamp(at, 0, seconds.length - 1);
    for (const name of ["x1", "x2"]) cursor.setAttribute(name, x(seconds[chosen]));
    const entries = series.map(({ name, values, colour }) =>
      make("span", styled(make("span.swatch"), { background: colour }), `${name}: ${values[chosen] === null ? "not measured" : digits(values[chosen])}`),
    );
    readout.replaceChildren(make("strong", `${moment(seconds[chosen - 1] ?? 0)} to ${moment(seconds[chosen])}`), ...entries);
  }

  onWidth(picture, () => {
    const lines = series.map(({ values, colour }) => {
      // The line is broken where nothing was measured.
      const steps = values.map((value, i) => (value === null ? "" : `${values[i - 1] == null ? "M" : "L"}${x(seconds[i])},${y(value)}h0`));
      return shape("path", { d: steps.join(""), stroke: colour });
    });
    const grid = levels.flatMap((value) => [
      shape("line", { x1: left, x2: x(end), y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, exactly(value)),
    ]);
    const times = ticks(0, end, picture.offsetWidth / 80).map((it) => shape("text", { x: x(it), y: HEIGHT + 16, "text-anchor": "middle" }, `${exactly(it)}s`));
    picture.replaceChildren(shape("svg", { height: HEIGHT + 22 }, shape("text", { x: left, y: 12 }, unit), ...grid, ...times, cursor, ...lines));
    choose(chosen);
  });
  /** @type {(by: number) => () => void} */
  const move = (by) => () => choose(chosen + by);
  const help = steerable(picture, "Point at an interval, or move with the left and right arrows. The up arrow goes to the peak.", {
    ArrowLeft: move(-1), ArrowRight: move(1), PageUp: move(-20), PageDown: move(20), Home: move(-Infinity), End: move(Infinity),
    ArrowUp: () => choose(highest),
  });
  picture.onpointermove = picture.onpointerdown = ({ clientX }) => choose(nearest(seconds.map(x), clientX - picture.getBoundingClientRect().left));
  readout.classList.add("legend");
  const means = joined > 1 && ` Each point below is the mean of ${joined} intervals.`;
  const amount = peak && `${digits(peak[1])}${unit.startsWith("%") ? "" : " "}${unit}`;
  return [make("p.peak", peak !== null && `The peak was ${amount}, in the interval that ended at ${moment(peak[0])}.`, means), picture, readout, help];
}

