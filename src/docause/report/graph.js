// Selecting, finding, panning and zooming in the graph. Text is only ever set as text.
const svg = document.querySelector("#canvas svg");
const list = document.getElementById("edges");
const reason = document.getElementById("reason");
const search = document.getElementById("search");
const names = [...search.list.options].map((option) => option.dataset.name);
const nodes = [...search.list.options].map((option) => document.getElementById(option.dataset.node));
const rows = [...list.querySelectorAll("tr[data-edge]")];
const view = svg.viewBox.baseVal;
const whole = svg.getAttribute("viewBox");
const hint = reason.textContent;
const MOST_TAB_STOPS = 40; // a longer list is one stop, and the arrow keys move within it
const CLICK_SLACK = 4; // pixels that a click may move before it is a drag
let dragged = 0;

function mark(selected, words) {
  for (const old of document.querySelectorAll(".selected")) old.classList.remove("selected");
  for (const part of selected) part.classList.add("selected");
  reason.textContent = words;
}

function selectEdge(row) {
  const edge = [...row.cells].slice(0, 3).map((cell) => cell.textContent).join(" ");
  const why = row.dataset.reason || "This graph came without rows, so it has no reasons.";
  mark([row, document.getElementById(row.dataset.edge)], `${edge}\n${why}`);
}

// Leaves only a variable's own edges in view. Without a variable, it brings all back.
function selectNode(node) {
  const own = new Set(rows.filter((row) => row.dataset.ends.split(" ").includes(node?.id)));
  const kept = new Set([...own].flatMap((row) => [row.dataset.edge, ...row.dataset.ends.split(" ")]));
  for (const row of rows) row.classList.toggle("faint", Boolean(node) && !own.has(row));
  for (const part of svg.querySelectorAll(".node, .edge")) {
    part.classList.toggle("faint", Boolean(node) && part !== node && !kept.has(part.id));
    part.classList.remove("found");
  }
  const shown = rows.filter((row) => !node || own.has(row));
  for (const row of rows) row.tabIndex = shown.length <= MOST_TAB_STOPS || row === shown[0] ? 0 : -1;
  if (!node) return mark([], hint);
  const count = own.size === 1 ? "1 edge" : `${own.size} edges`;
  const back = "Escape, or the button Reset, shows the whole graph again.";
  mark([node], `${names[nodes.indexOf(node)]}\nShowing this variable's ${count}. ${back}`);
}

function zoom(factor, at = { x: view.x + view.width / 2, y: view.y + view.height / 2 }) {
  view.x = at.x - (at.x - view.x) / factor;
  view.y = at.y - (at.y - view.y) / factor;
  view.width /= factor;
  view.height /= factor;
}

function pan(dx, dy) {
  const scale = svg.getScreenCTM().a;
  view.x -= dx / scale;
  view.y -= dy / scale;
}

function inDrawing(x, y) {
  return new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
}

// Centres a variable at a size that can be read, unless it is in view at such a size already.
function reveal(node) {
  const [box, frame] = [node.getBoundingClientRect(), svg.getBoundingClientRect()];
  const scale = svg.getScreenCTM().a;
  const inside = box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
  if (inside && scale >= 0.7) return;
  pan((frame.left + frame.right - box.left - box.right) / 2, (frame.top + frame.bottom - box.top - box.bottom) / 2);
  zoom(Math.max(1, 0.9 / scale));
}

function reset() {
  search.value = "";
  selectNode(null);
  svg.setAttribute("viewBox", whole);
  zoom(Math.min(1, 1.5 / svg.getScreenCTM().a)); // a small graph isn't blown up to fill the frame
}

function moveWithArrows(event, items) {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  items[items.indexOf(event.currentTarget) + step]?.focus();
}

for (const row of rows) {
  for (const type of ["click", "focus"]) row.addEventListener(type, () => selectEdge(row));
  row.addEventListener("keydown", (event) => moveWithArrows(event, rows.filter((one) => !one.matches(".faint"))));
  const edge = document.getElementById(row.dataset.edge);
  if (edge.querySelector(".target")) continue; // several lags share a line, which selects the first
  for (const line of edge.querySelectorAll("path")) {
    edge.insertBefore(line.cloneNode(), line).classList.add("target"); // wider, to be easy to hit
  }
  edge.addEventListener("click", () => {
    if (dragged > CLICK_SLACK) return;
    if (row.matches(".faint")) selectNode(null);
    selectEdge(row);
    list.scrollTop = row.offsetTop - list.clientHeight / 2;
  });
}

nodes.forEach((node, number) => {
  node.tabIndex = nodes.length <= MOST_TAB_STOPS || number === 0 ? 0 : -1;
  node.setAttribute("role", "button");
  node.setAttribute("aria-label", names[number]);
  node.addEventListener("focus", () => node.matches(":focus-visible") && reveal(node));
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return moveWithArrows(event, nodes);
    event.preventDefault();
    selectNode(node);
  });
});

svg.addEventListener("click", (event) => {
  if (dragged <= CLICK_SLACK && !event.target.closest(".edge[id^='edge-']")) selectNode(event.target.closest(".node[id^='node-']"));
});

function find(takeFirst) {
  const wanted = search.value.trim().toLowerCase();
  const found = nodes.filter((node, number) => wanted && names[number].toLowerCase().includes(wanted));
  const exact = nodes[names.indexOf(search.value)] ?? found.find((node) => names[nodes.indexOf(node)].toLowerCase() === wanted);
  const chosen = exact ?? (takeFirst || found.length === 1 ? found[0] : null);
  selectNode(chosen);
  if (chosen) return reveal(chosen);
  for (const node of found) node.classList.add("found");
  if (wanted) reason.textContent = found.length ? `${found.length} variables match; Enter selects the first.` : "No variable matches.";
}
search.addEventListener("input", () => find(false));
search.addEventListener("keydown", (event) => event.key === "Enter" && find(true));

svg.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page; a touchpad's pinch sets ctrlKey
  event.preventDefault();
  zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, inDrawing(event.clientX, event.clientY));
}, { passive: false });

// One pointer pans, and two also zoom. The browser keeps one finger's swipe up or down, to scroll.
const pointers = new Map();
function grip() {
  const [a, b = a] = pointers.values();
  const gap = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  return { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2, gap };
}
svg.addEventListener("pointerdown", (event) => { pointers.set(event.pointerId, event); dragged = 0; });
svg.addEventListener("touchmove", (event) => event.touches.length > 1 && event.cancelable && event.preventDefault(), { passive: false });
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));
addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, event);
  const now = grip();
  const swiping = event.pointerType === "touch" && pointers.size === 1 && dragged <= 4 * CLICK_SLACK;
  dragged += Math.hypot(now.x - before.x, now.y - before.y);
  if (swiping) return; // it may yet turn out to be a scroll
  pan(now.x - before.x, now.y - before.y);
  if (before.gap && now.gap) zoom(now.gap / before.gap, inDrawing(now.x, now.y));
});

document.getElementById("zoom-in").addEventListener("click", () => zoom(1.4));
document.getElementById("zoom-out").addEventListener("click", () => zoom(1 / 1.4));
document.getElementById("reset").addEventListener("click", reset);
addEventListener("keydown", (event) => event.key === "Escape" && reset());
addEventListener("beforeprint", reset);
reset();
