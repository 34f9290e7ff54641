// Keeps a page of the service up to date. It follows page.js in the same script.
const POLL_MS = 2000;

// The service answers 304 until the page has changed.
function follow() {
  const request = new XMLHttpRequest();
  const main = document.querySelector("main");
  request.open("GET", location.pathname + location.search);
  Object.assign(request, { responseType: "document", timeout: 30000 });
  request.overrideMimeType("text/html"); // Or a 304's empty body is parsed as faulty XML.
  request.setRequestHeader("If-None-Match", `"${main.dataset.version}"`);
  request.addEventListener("loadend", () => {
    const fresh = request.response?.querySelector("main");
    if (fresh && fresh.dataset.version !== main.dataset.version) {
      const wasSearching = document.activeElement?.type === "search";
      main.replaceWith(fresh);
      enhance();
      if (wasSearching) document.querySelector("input")?.focus({ preventScroll: true });
    }
    document.getElementById("offline").hidden = Boolean(fresh) || request.status === 304;
    setTimeout(follow, POLL_MS);
  });
  request.send();
}

document.addEventListener("DOMContentLoaded", () => setTimeout(follow, POLL_MS));
