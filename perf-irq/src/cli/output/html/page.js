const page = JSON.parse(document.getElementById("data").textContent);
const components = { table, heat, bars, cards, chart, flame, timelines };
document.title = page.title;
document.body.append(
  make("h1", page.title),
  ...page.notes.map(([kind, text]) => make(`div.note.${kind}`, make("strong", `${kind}: `), ...prose(text))),
  make("div.origins", ...page.origins.map((facts) => make("dl", ...facts.flatMap(([name, value]) => [make("dt", name), make("dd", value)])))),
  ...page.sections.map(([heading, note, data]) => make("section", make("h2", heading), make("p", ...prose(note)), ...components[data.kind](data))),
);
