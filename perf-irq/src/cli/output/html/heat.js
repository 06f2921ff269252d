/** @type {(data: {cpus: number[], rows: [string, number[]][], unit: string}) => Child[]} */
function heat({ cpus, rows, unit }) {
  const [HEIGHT, LABEL_WIDTH] = [16, 48];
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
  const [readout, cursor, marks] = [readoutLine(), make("div.cursor"), make("div")];
  const map = make("div.map", styled(canvas, { height: `${rows.length * HEIGHT}px` }), cursor, marks);
  let [column, row] = [0, 0];

  /** @type {(x: number, y: number) => void} */
  function choose(x, y) {
    [column, row] = [clamp(x, 0, cpus.length - 1), clamp(y, 0, rows.length - 1)];
    styled(cursor, { left: percent(column / cpus.length), width: percent(1 / cpus.length), top: `${row * HEIGHT}px`, height: `${HEIGHT}px` });
    readout.textContent = `${rows[row][0]} on CPU ${cpus[column]}: ${text(rows[row][1][column])}`;
  }

  /** @type {(right: number, down: number) => () => void} */
  const move = (right, down) => () => (choose(column + right, row + down), cursor.scrollIntoView({ block: "nearest" }));
  const help = steerable(map, "Point at a cell, or move with the arrow keys. Page Up and Page Down move by 16 CPUs.", {
    ArrowLeft: move(-1, 0), ArrowRight: move(1, 0), ArrowUp: move(0, -1), ArrowDown: move(0, 1),
    PageUp: move(-16, 0), PageDown: move(16, 0), Home: move(-Infinity, 0), End: move(Infinity, 0),
  });
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) =>
    choose(Math.floor((offsetX / canvas.clientWidth) * cpus.length), Math.floor(offsetY / HEIGHT));
  onWidth(map, () => {
    const step = 2 ** Math.max(0, Math.ceil(Math.log2((cpus.length * LABEL_WIDTH) / map.offsetWidth)));
    marks.replaceChildren(axis(cpus.flatMap((cpu, x) => (x % step ? [] : [[x / cpus.length, x ? `${cpu}` : `CPU ${cpu}`]]))));
  });
  choose(nearest(rows[0][1], most), 0);
  return [
    make("div.heat", make("div.labels", ...rows.map(([label]) => make("div", label))), styled(map, { maxWidth: `${cpus.length * 64}px` })),
    readout,
    make("div.tools", "little", make("div.scale"), text(most)),
    help,
  ];
}

