/** @type {(data: {cards: {kind: string, title: string, fields: [string, string[], boolean][]}[]}) => Child[]} */
function cards({ cards }) {
  /** @type {(field: [string, string[], boolean]) => HTMLElement[]} */
  const field = ([name, texts, isCode]) => [
    make("dt", name),
    make("dd", ...texts.map((text) => make("div", ...(isCode ? [make("code", text)] : prose(text))))),
  ];
  return cards.map(({ kind, title, fields }) =>
    make(`div.note.card${kind && `.${kind}`}`, title !== "" && make("h3", make("span.kind", kind), " ", title), make("dl", ...fields.flatMap(field))),
  );
}
