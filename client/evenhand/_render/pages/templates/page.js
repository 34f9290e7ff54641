"use strict";
// Adds search, sorting and downloads to a page that is whole without them.
// Users' text only ever goes in as textContent.
document.documentElement.classList.add("scripted");

const FIRST_ROWS = 25; // As in page.css.
// What the reader has chosen, by the title of its section, so that an update undoes none of it.
// It is kept with the browser's history, so that Back and a reload undo none of it either.
const chosen = history.state?.chosen ?? { search: "", sorts: new Map(), whole: new Set(), pairs: new Map() };
for (const kind of ["input", "change", "click"]) {
  addEventListener(kind, () => history.replaceState({ ...history.state, chosen }, ""));
}

function element(tag, text, parent) {
  const made = document.createElement(tag);
  made.textContent = text;
  parent?.append(made);
  return made;
}

function button(text, parent, action) {
  const made = element("button", text, parent);
  made.addEventListener("click", action);
  return made;
}

function toolbar() {
  const bar = element("div", "");
  bar.className = "tools";
  return bar;
}

const titleOf = (section) => section.querySelector("h2").textContent;
const cellsOf = (row) => [...row.cells].filter((cell) => !cell.matches(".plot"));

function save(section, extension, type, text) {
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = `${titleOf(section).toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.${extension}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// The mark at the start tells Excel that this is UTF-8.
const asCsv = (section) => `\ufeff${JSON.parse(section.querySelector(".csv").textContent)}`;

function shape(tag, attributes, parent) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  parent?.append(made);
  return made;
}

// Writes a paragraph below `top`, in lines no wider than `width`, and returns where it ends.
function write(svg, words, style, top, width) {
  const height = style === "title" ? 26 : 18;
  let line;
  // A word too long for a line is broken, as a model's name may be.
  for (const word of words.match(/\S{1,30}\s*/gu) ?? []) {
    const before = line?.textContent;
    if (line) line.textContent += word;
    if (line && line.getComputedTextLength() <= width) continue;
    if (line) line.textContent = before;
    top += height;
    line = shape("text", { class: style, y: top - 5 }, svg);
    line.textContent = word;
  }
  return top;
}

// Office programs know only plain SVG: no style sheet, no paint-order, and lengths in pixels.
function flatten(svg, paper) {
  const ofShapes = ["fill", "stroke", "stroke-width", "stroke-dasharray", "opacity", "fill-opacity"];
  const ofText = ["fill", "font-size", "font-family", "font-weight"];
  for (const part of svg.querySelectorAll("*")) {
    const style = getComputedStyle(part);
    if (style.display === "none") part.setAttribute("display", "none");
    if (part.matches("g, a, title")) continue;
    for (const name of part.matches("text, tspan") ? ofText : ofShapes) {
      part.setAttribute(name, style.getPropertyValue(name).replaceAll("px", ""));
    }
    for (const { name, value } of [...part.attributes]) {
      if (!/^(c?x[12]?|width)$/.test(name) || !value.endsWith("%")) continue;
      part.setAttribute(name, ((parseFloat(value) * svg.clientWidth) / 100).toFixed(1));
    }
  }
  // The links lead to the service's pages, which a file cannot reach.
  for (const link of svg.querySelectorAll("a")) link.replaceWith(...link.querySelectorAll(":scope > :not(title)"));
  for (const text of svg.querySelectorAll("text:empty")) text.remove();
  // On the page, an outline keeps the grid out of a label. Here a patch of paper does.
  for (const label of svg.querySelectorAll(".label")) {
    const { x, y, width, height } = label.getBBox();
    label.before(shape("rect", { x, y, width, height, fill: paper }));
  }
}

// The chart as a file that explains itself: its title, its key, and which votes it rests on.
function asSvg(section) {
  const [margin, paper] = [20, "#fff"];
  const desk = element("div", "", document.body);
  desk.className = "on-paper";
  const width = desk.clientWidth;
  const svg = shape("svg", { width }, desk);
  const chart = section.querySelector("svg");
  const textsOf = (parent, selector) => [...parent.querySelectorAll(selector)].map((each) => each.textContent);
  let y = write(svg, titleOf(section), "title", 0, width);
  for (const note of textsOf(section, ":scope > p.note")) y = write(svg, note, "tick", y, width);
  shape("g", { transform: `translate(0 ${y + 10})` }, svg).append(...chart.cloneNode(true).childNodes);
  y += chart.height.baseVal.value + 16;
  const codes = textsOf(document, "main > .warning > b");
  const source = [textsOf(document, "h1, h1 + .note").join(". "), ...textsOf(document, "#notice")];
  if (codes.length) source.push(`See the report for its warnings: ${codes.join(", ")}.`);
  for (const sentence of source) y = write(svg, sentence, "tick", y, width);
  flatten(svg, paper);
  desk.remove();

  const size = { width: width + 2 * margin, height: y + 2 * margin };
  const file = shape("svg", { ...size, viewBox: `0 0 ${size.width} ${size.height}` });
  shape("title", {}, file).textContent = titleOf(section);
  shape("rect", { ...size, fill: paper }, file);
  shape("g", { transform: `translate(${margin} ${margin})` }, file).append(...svg.childNodes);
  return new XMLSerializer().serializeToString(file).replace(/[\ufffe\uffff]/g, "\ufffd"); // Not in XML.
}

function sort(section, column, direction) {
  chosen.sorts.set(titleOf(section), [column, direction]);
  const table = section.querySelector("table");
  const headings = cellsOf(table.rows[0]);
  headings.forEach((heading) => heading.removeAttribute("aria-sort"));
  headings[column]?.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const isText = headings[column]?.matches(".t");
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = cellsOf(row)[column]?.textContent ?? "";
    const key = isText ? text : parseFloat(text.replaceAll(",", ""));
    return { row, key, isAbsent: text === "" || text === "–" || Number.isNaN(key) };
  });
  const order = (a, b) => direction * (isText ? compare(a.key, b.key) : a.key - b.key);
  keyed.sort((a, b) => a.isAbsent - b.isAbsent || order(a, b));
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
}

function namesIn(row) {
  const cells = row.querySelectorAll(".t:not([data-label=Rank], [data-label=Verdict])");
  return [...cells].map((cell) => cell.textContent.toLowerCase());
}

// Commas or spaces separate the names to find, unless they are part of a name on the page.
function searchTerms() {
  const typed = chosen.search.trim().toLowerCase();
  if (typed === "") return [];
  const names = [...document.querySelectorAll(".by-model tbody tr")].flatMap(namesIn);
  const split = (text, at) => (names.some((name) => name.includes(text)) ? [text] : text.split(at));
  return split(typed, ",").flatMap((part) => split(part.trim(), /\s+/)).filter(Boolean);
}

function filter() {
  const wanted = searchTerms();
  for (const section of document.querySelectorAll(".table")) {
    const rows = [...section.querySelector("tbody").rows];
    const isSearched = wanted.length > 0 && section.matches(".by-model");
    for (const row of rows) {
      row.hidden = isSearched && !namesIn(row).some((name) => wanted.some((term) => name.includes(term)));
    }
    const isWhole = isSearched || rows.length <= FIRST_ROWS || chosen.whole.has(titleOf(section));
    section.classList.toggle("whole", isWhole);
    section.querySelector(".more").hidden = isWhole;
    const found = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows match.`;
    section.querySelector(".found").textContent = isSearched ? found : "";
  }
}

function enhanceTable(section) {
  const table = section.querySelector("table");
  cellsOf(table.rows[0]).forEach((heading, column) => {
    const text = heading.textContent;
    heading.replaceChildren();
    button(text, heading, () => {
      const now = { ascending: 1, descending: -1 }[heading.getAttribute("aria-sort")];
      sort(section, column, now ? -now : heading.matches(".t") ? 1 : -1);
    });
  });
  const bar = section.appendChild(toolbar());
  button(`Show all ${table.tBodies[0].rows.length} rows`, bar, () => {
    chosen.whole.add(titleOf(section));
    filter();
  }).className = "more";
  button("Download CSV", bar, () => save(section, "csv", "text/csv", asCsv(section)));
  element("span", "", bar).className = "found note";
  if (chosen.sorts.has(titleOf(section))) sort(section, ...chosen.sorts.get(titleOf(section)));
}

function addSearch(section) {
  const bar = toolbar();
  const box = element("input", "", element("label", "Find models in every table ", bar));
  Object.assign(box, { type: "search", autocomplete: "off", placeholder: "one name, another", value: chosen.search });
  box.addEventListener("input", () => {
    chosen.search = box.value;
    filter();
  });
  section.querySelector(".scroll").before(bar);
}

function enhanceComparer(section) {
  const { models, reaches } = JSON.parse(section.querySelector("script").textContent);
  const menus = [...section.querySelectorAll("select")];
  const show = () => {
    // The higher comes first, so that a lead is never negative.
    const [i, j] = menus.map((menu) => menu.selectedIndex).sort((a, b) => models[b][2] - models[a][2]);
    const [[one, group, rating, reach], [other, otherGroup, otherRating, otherReach]] = [models[i], models[j]];
    const gap = rating - otherRating;
    const half = reaches[Math.max(i, j)]?.[Math.min(i, j)] ?? reach + otherReach;
    const verdict = gap <= half ? `Too close to call: ${one} leads ${other}` : `${one} is clearly ahead of ${other},`;
    const signed = (points) => `${points < 0 ? "-" : "+"}${Math.abs(points).toFixed(0)}`;
    const interval = `${reaches.length ? "95%" : "cautious"} interval of ${signed(gap - half)} to ${signed(gap + half)}`;
    let text = `${verdict} by ${gap.toFixed(0)} in rating, with a ${interval}.`;
    if (group !== otherGroup) text = `No votes link ${one} and ${other}, so they cannot be compared.`;
    section.querySelector("output").textContent = i === j ? "Choose two models." : text;
  };
  menus.forEach((menu, n) => {
    for (const [name] of models) element("option", name, menu);
    const earlier = models.findIndex(([name]) => name === chosen.pairs.get(titleOf(section))?.[n]);
    menu.selectedIndex = earlier < 0 ? n : earlier;
    menu.addEventListener("change", () => {
      chosen.pairs.set(titleOf(section), menus.map((each) => models[each.selectedIndex][0]));
      show();
    });
  });
  show();
  section.hidden = false;
}

function enhance() {
  document.querySelectorAll(".table").forEach(enhanceTable);
  document.querySelectorAll(".compare").forEach(enhanceComparer);
  for (const section of document.querySelectorAll(".chart")) {
    const download = () => save(section, "svg", "image/svg+xml", asSvg(section));
    button("Download SVG", section.appendChild(toolbar()), download);
  }
  const first = document.querySelector(".by-model");
  if (first) addSearch(first);
  filter();
}

document.addEventListener("DOMContentLoaded", enhance);
