/** @type {(data: {groups: {title: string, rows: [string, number, string][], notes: string[]}[], left_out: number}) => Child[]} */
function bars({ groups, left_out }) {
  const AT_FIRST = 12;
  /** @type {(group: (typeof groups)[0]) => HTMLElement} */
  const drawn = ({ title, rows, notes }) => {
    const most = Math.max(1, ...rows.map(([, value]) => value));
    const cells = rows.flatMap(([label, value, text]) => [
      make("span", label),
      styled(make("div.bar"), { width: percent(value / most), minWidth: value ? "1px" : "0" }),
      make("span.number", text),
    ]);
    return make("div", make("h3", title), make("div.bars", ...cells), ...notes.map((note) => make("p", ...prose(note))));
  };
  const [shown, count] = [make("div.groups"), make("span")];
  let limit = AT_FIRST;
  const more = button("", () => ((limit = limit === AT_FIRST ? Infinity : AT_FIRST), draw()));

  function draw() {
    shown.replaceChildren(...groups.slice(0, limit).map(drawn));
    more.textContent = limit === AT_FIRST ? `Show ${groups.length}` : "Show fewer";
    count.textContent = `The first ${shown.children.length} of ${digits(groups.length + left_out)}`;
  }

  draw();
  return [groups.length > AT_FIRST && make("div.tools", count, more), shown];
}

