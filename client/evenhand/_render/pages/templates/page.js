"use strict";
// Adds search, sorting and downloads to a page that is whole without them.
// Users' text only ever goes in as textContent.
document.documentElement.classList.add("scripted");

const FIRST_ROWS = 25; // As in page.css.
// What the reader has chosen, by the title of its table, so that an update undoes none of it.
const chosen = { search: "", sorts: new Map(), whole: new Set(), pair: [] };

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
  link.download = `${titleOf(section).toLowerCase().replace(/[^a-z0-9]+/g, "-")}.${extension}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function asCsv(table) {
  const field = (cell) => {
    let text = cell.textContent;
    const isFigure = cell.matches("td:not(.t)");
    if (isFigure && /^[-+]?[\d,.]+%?$/.test(text)) return text.replaceAll(",", "");
    if (isFigure && text === "–") return "";
    if (/^'*[=+\-@\t\r]/.test(text)) text = `'${text}`; // Or a spreadsheet would run it.
    return `"${text.replaceAll('"', '""')}"`;
  };
  // The mark at the start tells Excel that this is UTF-8.
  return `\ufeff${[...table.rows].map((row) => cellsOf(row).map(field).join(",")).join("\r\n")}\r\n`;
}

function asSvg(svg) {
  const copy = svg.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  const kept = "fill stroke stroke-width stroke-dasharray paint-order font-size font-family";
  svg.querySelectorAll("*").forEach((part, n) => {
    const style = getComputedStyle(part);
    for (const name of kept.split(" ")) copies[n].setAttribute(name, style.getPropertyValue(name));
  });
  const paper = document.createElementNS(svg.namespaceURI, "rect");
  paper.setAttribute("fill", getComputedStyle(document.body).backgroundColor);
  for (const side of ["width", "height"]) paper.setAttribute(side, "100%");
  copy.prepend(paper);
  copy.setAttribute("width", 760);
  return new XMLSerializer().serializeToString(copy);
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

function filter() {
  const wanted = chosen.search.trim().toLowerCase();
  for (const section of document.querySelectorAll(".table")) {
    const rows = [...section.querySelector("tbody").rows];
    const isSearched = wanted !== "" && section.matches(".by-model");
    for (const row of rows) {
      const names = [...row.querySelectorAll(".t:not([data-label=Rank], [data-label=Verdict])")];
      row.hidden = isSearched && !names.some((cell) => cell.textContent.toLowerCase().includes(wanted));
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
  button("Download CSV", bar, () => save(section, "csv", "text/csv", asCsv(table)));
  element("span", "", bar).className = "found note";
  if (chosen.sorts.has(titleOf(section))) sort(section, ...chosen.sorts.get(titleOf(section)));
}

function addSearch(section) {
  const bar = toolbar();
  const box = element("input", "", element("label", "Find a model in every table ", bar));
  Object.assign(box, { type: "search", value: chosen.search });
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
    const [i, j] = menus.map((menu) => menu.selectedIndex);
    const [[one, group, rating, reach], [other, otherGroup, otherRating, otherReach]] = [models[i], models[j]];
    chosen.pair = [one, other];
    const gap = rating - otherRating;
    const half = reaches[Math.max(i, j)]?.[Math.min(i, j)] ?? reach + otherReach;
    const verdict = Math.abs(gap) <= half ? "Too close to call" : `${gap > 0 ? one : other} is clearly ahead`;
    const signed = (points) => `${points < 0 ? "-" : "+"}${Math.abs(points).toFixed(0)}`;
    const interval = `${reaches.length ? "95%" : "a cautious"} interval ${signed(gap - half)} to ${signed(gap + half)}`;
    let text = `${verdict}: the difference in rating is ${signed(gap)}, with ${interval}.`;
    if (group !== otherGroup) text = "No votes link these two, so they cannot be compared.";
    section.querySelector("output").textContent = i === j ? "Choose two models." : text;
  };
  menus.forEach((menu, n) => {
    for (const [name] of models) element("option", name, menu);
    const earlier = models.findIndex(([name]) => name === chosen.pair[n]);
    menu.selectedIndex = earlier < 0 ? n : earlier;
    menu.addEventListener("change", show);
  });
  show();
  section.hidden = false;
}

function enhance() {
  document.querySelectorAll(".table").forEach(enhanceTable);
  document.querySelectorAll(".compare").forEach(enhanceComparer);
  for (const section of document.querySelectorAll(".chart")) {
    const download = () => save(section, "svg", "image/svg+xml", asSvg(section.querySelector("svg")));
    button("Download SVG", section.appendChild(toolbar()), download);
  }
  const first = document.querySelector(".by-model");
  if (first) addSearch(first);
  filter();
}

document.addEventListener("DOMContentLoaded", enhance);
