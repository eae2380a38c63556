// Fetches the page again and swaps the parts that changed. Everything else works without this.
const main = document.querySelector("main");
const partsOf = (parent) => [...parent.children].map((part) => part.outerHTML);
let shown = partsOf(main);

const isInUse = (part) =>
  part.querySelector(".confirm[open]") ||
  (!getSelection().isCollapsed && getSelection().containsNode(part, true));

function swap(fresh) {
  const parts = partsOf(fresh);
  for (const old of main.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${CSS.escape(old.id)}`)?.toggleAttribute("open", old.open);
  }
  [...fresh.children].forEach((part, index) => {
    if (parts[index] === shown[index] || isInUse(main.children[index])) return;
    main.children[index].replaceWith(part);
    shown[index] = parts[index];
  });
}

async function refresh() {
  if (!document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      if (response.status === 401) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      // Only the body: the parser would hold the head's styles against this page's policy.
      const body = (await response.text()).split("</head>")[1];
      swap(new DOMParser().parseFromString(body, "text/html").querySelector("main"));
      document.getElementById("stale").hidden = true;
    } catch {
      document.getElementById("stale").hidden = false;
    }
  }
  setTimeout(refresh, 1000 * main.dataset.refresh);
}

if (main.dataset.refresh) setTimeout(refresh, 1000 * main.dataset.refresh);
