// Uses every control of a page as a reader would, and leaves what it saw in the document.
"use strict";
{
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const type = (input, text) => Object.assign(input, { value: text }).dispatchEvent(new Event("input"));
  const seen = { height: document.body.offsetHeight, text: document.body.innerText, bold: all("b").length };
  seen.first = all("body > h1, body > div").map((element) => element.className || element.tagName);
  seen.sections = all("h2").map((heading) => heading.textContent);
  seen.is_too_wide = document.documentElement.scrollWidth > innerWidth;

  const table = all("table")[0];
  const at = all("th", table).findIndex((heading) => heading.className === "number");
  const column = () => all("tbody tr", table).map((row) => row.children[at].textContent);
  seen.sorted = [0, 1].map(() => (all("th", table)[at].click(), column()));
  const filter = all("input", table.closest("section"))[0];
  if (filter) seen.filtered = (type(filter, "<\/script>"), column().length);

  const flame = all(".flame")[0];
  if (flame) {
    const widest = () => all(".box", flame).filter((box) => box.style.width === "100%").map((box) => box.textContent);
    seen.zoom = [widest()];
    all(".box", flame).find((box) => box.textContent === "first").click();
    seen.zoom.push(widest());
    all("button", flame.parentNode)[0].click();
    seen.zoom.push(widest());
    type(all("input", flame.parentNode)[0], "FIRST");
    seen.found = all(".found", flame).map((box) => box.textContent);
  }

  const slow = () => all(".slow")[0];
  if (slow()) seen.slow = [slow().style.width, (slow().click(), slow().style.width)].map(parseFloat);
  document.body.textContent = `SEEN${JSON.stringify(seen).replace(/[<>&\u00a0]/g, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`)}SEEN`;
}
