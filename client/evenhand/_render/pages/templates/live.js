// Keeps a page of the service up to date, and the reader's place in it. It follows page.js in the
// same script, and calls its `enhance` on each new page.
const POLL_MS = 2000;
// After this long without an answer the reader is told. The request goes on, as a page may be slow.
const SILENT_MS = 5000;
const GIVE_UP_MS = 60000;
const TYPING_MS = 1000;
const RETRY_MS = 200;
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const LANDMARKS = "h1, h2, p, tr, svg, .tools";

// `waiting` is a newer page that is not shown yet. `trouble` is the id of a message in page.html.
const live = { version: "", waiting: null, trouble: "", isPressing: false, lastKey: -Infinity };

// Replacing the page would close a menu, drop a selection, or swallow a click or a key.
function isReaderBusy() {
  const menu = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
  const isTyping = performance.now() - live.lastKey < TYPING_MS;
  const hasSelected = !getSelection().isCollapsed && !document.activeElement?.matches("input");
  return live.isPressing || isTyping || hasSelected || Boolean(document.querySelector(`${menu}, input[list]:focus`));
}

// The elements that match, each under a name that its successor in the next page will have too.
function byAddress(selector) {
  const found = new Map();
  const counts = new Map();
  for (const part of document.querySelector("main").querySelectorAll(selector)) {
    const row = part.closest("tbody tr");
    const name = JSON.stringify([
      part.closest("section")?.querySelector("h2")?.textContent,
      row?.querySelector("th")?.textContent,
      (row?.querySelector("a") ?? part).getAttribute("href"),
      part.tagName,
    ]);
    counts.set(name, (counts.get(name) ?? 0) + 1);
    found.set(`${name} ${counts.get(name)}`, part);
  }
  return found;
}

// Each of the next three notes something of the page, and returns a function that puts it back.
function keepPlace() {
  const seen = [...byAddress(LANDMARKS)]
    .map(([address, part]) => [address, part.getBoundingClientRect()])
    .filter(([, box]) => box.height && box.bottom > 0 && box.top < innerHeight);
  const before = scrollY;
  return () => {
    scrollTo(scrollX, before);
    const parts = byAddress(LANDMARKS);
    const shifts = seen
      .map(([address, box]) => [parts.get(address)?.getBoundingClientRect(), box])
      .filter(([now]) => now?.height)
      .map(([now, box]) => now.top - box.top)
      .sort((a, b) => a - b);
    // By the median, so that the view does not chase one model up the leaderboard.
    if (before && shifts.length) scrollBy(0, shifts[shifts.length >> 1]);
  };
}

function keepFocus() {
  const [address, old] = [...byAddress(FOCUSABLE)].find(([, part]) => part === document.activeElement) ?? [];
  const caret = old?.selectionStart == null ? null : [old.selectionStart, old.selectionEnd];
  return () => {
    const part = byAddress(FOCUSABLE).get(address);
    part?.focus({ preventScroll: true });
    if (caret) part?.setSelectionRange(...caret);
  };
}

function keepPanels() {
  const panels = "details, .scroll";
  const states = [...byAddress(panels)].map(([address, { open, scrollLeft }]) => [address, { open, scrollLeft }]);
  return () => {
    const parts = byAddress(panels);
    for (const [address, state] of states) Object.assign(parts.get(address) ?? {}, state);
  };
}

function takeFrom(fresh, selector) {
  const [old, part] = [document, fresh].map((page) => page.querySelector(selector));
  if (!old.isEqualNode(part)) old.replaceChildren(...part.cloneNode(true).childNodes);
}

function showWaiting() {
  if (live.waiting && !isReaderBusy()) {
    const restorers = [keepPanels(), keepFocus(), keepPlace()];
    for (const selector of ["title", "nav", "#notices"]) takeFrom(live.waiting, selector);
    document.querySelector("main").replaceWith(live.waiting.querySelector("main"));
    live.waiting = null;
    enhance();
    restorers.forEach((restore) => restore());
  }
  const shown = live.trouble || (live.waiting ? "held" : "");
  for (const message of document.querySelectorAll("#status > p")) message.hidden = message.id !== shown;
}

function report(trouble) {
  live.trouble = trouble;
  showWaiting();
}

// The service answers 304 until the page has changed.
function follow() {
  const request = new XMLHttpRequest();
  request.open("GET", location.pathname + location.search);
  Object.assign(request, { responseType: "document", timeout: GIVE_UP_MS });
  request.overrideMimeType("text/html"); // Or a 304's empty body is parsed as faulty XML.
  request.setRequestHeader("If-None-Match", `"${live.version}"`);
  request.setRequestHeader("X-Evenhand-Poll", "1"); // See access.py.
  const silence = setTimeout(report, SILENT_MS, "offline");
  request.addEventListener("loadend", () => {
    clearTimeout(silence);
    setTimeout(follow, POLL_MS);
    const version = request.response?.querySelector("main")?.dataset.version;
    if (request.status === 401) return report("signed-out");
    if (!version) return report(request.status === 304 ? "" : "offline");
    // The last figures, marked as such, are of more use than a page that only names the fault.
    if (request.status === 503 && version !== live.version) {
      document.querySelector("#unavailable span").textContent = request.response.querySelector("main .note").textContent;
      return report("unavailable");
    }
    if (version !== live.version) Object.assign(live, { version, waiting: request.response });
    report("");
  });
  request.send();
}

document.addEventListener("DOMContentLoaded", () => {
  live.version = document.querySelector("main").dataset.version;
  for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
    addEventListener(type, (event) => (live.isPressing = event.buttons > 0), true);
  }
  for (const type of ["keydown", "compositionupdate"]) {
    addEventListener(type, () => (live.lastKey = performance.now()), true);
  }
  // A press that opens a menu is never seen to end.
  for (const type of ["change", "keyup", "blur"]) addEventListener(type, (event) => {
    if (type !== "blur" || event.target === window) live.isPressing = false;
  }, true);
  setInterval(() => live.waiting && showWaiting(), RETRY_MS);
  setTimeout(follow, POLL_MS);
});
