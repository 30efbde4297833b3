
// The server draws and escapes everything. This script fetches, and says when what it shows is not current.
const byId = (id) => document.getElementById(id);
const address = new URL(location);
const token = address.searchParams.get("token");
const view = byId("view"), panel = byId("panel"), answer = byId("answer"), filter = byId("filter"), span = byId("window");
const refreshEvery = 1000, overdueAfter = 4000;
// While the page is paused, heldMoment is the server's name for the moment, or "" until it has given one.
let heldMoment = null;
let chosen = null, refreshing = null, questions = 0;

async function get(path, query, signal) {
  const options = { headers: { Authorization: "Bearer " + token }, signal };
  const response = await fetch(path + "?" + new URLSearchParams(query), options)
    .catch(() => { throw new Error("The dashboard has stopped. Run `evenkeel dashboard` again."); });
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  return text;
}

const shown = () => view.firstElementChild?.dataset ?? {};
const choices = () => [...view.querySelectorAll(".card [data-key]")];
const find = (key) => [...view.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function markChosen() {
  view.querySelector("[aria-current]")?.removeAttribute("aria-current");
  find(chosen?.key)?.setAttribute("aria-current", "true");
}

// warn says why the page is not current. With no reason, it is.
function warn(reason) {
  byId("trouble").hidden = !reason;
  view.classList.toggle("stale", Boolean(reason));
  const since = shown().clock ? `Not current: last updated at ${shown().clock}. ` : "";
  if (reason) setText(byId("trouble"), since + reason);
}

function showPause() {
  const paused = heldMoment !== null;
  byId("pause").setAttribute("aria-pressed", paused);
  setText(byId("pause"), paused ? "Paused" : "Pause");
  byId("held").hidden = !paused;
  setText(byId("held-at"), shown().clock ? `Paused at ${shown().clock}.` : "Paused.");
}

async function refresh() {
  refreshing?.abort();
  const { signal } = (refreshing = new AbortController());
  const query = { filter: filter.value, window: span.value };
  if (heldMoment !== null) query.paused = heldMoment;
  const overdue = setTimeout(() => {
    if (!signal.aborted && byId("trouble").hidden) keepingPlace(() => warn("The cluster is slow to answer."));
  }, overdueAfter);
  const fresh = document.createElement("template");
  let failure;
  try {
    fresh.innerHTML = await get("view", query, signal);
  } catch (error) {
    failure = error.message;
  }
  clearTimeout(overdue);
  if (signal.aborted) return;
  keepingPlace(() => {
    if (!failure) {
      patchChildren(view, fresh.content);
      markChosen();
      if (heldMoment !== null) heldMoment = shown().moment;
    }
    warn(failure);
    showPause();
  });
}

// A refresh that the user asks for takes the place of one that is under way, and the clock's must not do so to it.
let latest = Promise.resolve();
const update = () => (latest = refresh());

async function settled() {
  for (let awaited; awaited !== latest;) await (awaited = latest);
}

async function live() {
  await settled();
  if (heldMoment === null && !document.hidden) await update();
  setTimeout(live, refreshEvery);
}

async function ask() {
  const turn = ++questions;
  keepingPlace(() => { panel.hidden = false; });
  byId("asked").textContent = "Asking…";
  try {
    const html = await get("why", { namespace: chosen.namespace, object: chosen.object, uid: chosen.uid });
    if (turn === questions) answer.innerHTML = html;
  } catch (error) {
    if (turn === questions) answer.textContent = error.message;
  }
  if (turn === questions) byId("asked").textContent = "As of " + new Date().toLocaleTimeString([], { hourCycle: "h23" });
}

function choose(element) {
  const { key, object, name } = element.dataset;
  const { namespace } = element.closest("[data-namespace]").dataset;
  chosen = { key, namespace, object: object ?? "pod/" + name, uid: object ? "" : key };
  answer.textContent = "";
  markChosen();
  ask();
  panel.focus({ preventScroll: true });
}

function dismiss() {
  keepingPlace(() => { panel.hidden = true; });
  find(chosen?.key)?.focus();
  chosen = null;
  markChosen();
}

function togglePause() {
  heldMoment = heldMoment === null ? "" : null;
  keepingPlace(showPause);
  update();
}

function step(by) {
  const all = choices();
  const at = all.indexOf(view.contains(document.activeElement) ? document.activeElement : find(chosen?.key));
  all[Math.max(0, Math.min(all.length - 1, at + by))]?.focus();
}

async function focusFirstMatch() {
  await settled();
  const card = view.querySelector(".card");
  card?.querySelector("byPods" in card.dataset ? ".lane" : "[data-key]")?.focus();
}

// The address holds the filter and the window, so that a reload or a bookmark keeps them.
function remember() {
  address.searchParams.set("filter", filter.value);
  address.searchParams.set("window", span.value);
  history.replaceState(null, "", address);
  update();
}

view.addEventListener("click", (event) => {
  const element = event.target.closest("[data-key]");
  const selection = getSelection();
  const selectsText = event.detail > 0 && !selection.isCollapsed && element?.contains(selection.anchorNode);
  if (element && !selectsText) choose(element);
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return dismiss();
  if (event.target.matches("input, select")) return;
  const onLane = event.target.matches(".lane") ? () => choose(event.target) : null;
  const arrow = (by) => (panel.contains(event.target) ? null : () => step(by));
  const action = { Enter: onLane, " ": onLane, ArrowDown: arrow(1), ArrowUp: arrow(-1), "/": () => filter.focus(), p: togglePause }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && heldMoment === null) update();
});
filter.addEventListener("input", remember);
// Not on keydown, or the same stroke would press the button that gets the focus.
filter.addEventListener("keyup", (event) => event.key === "Enter" && focusFirstMatch());
span.addEventListener("change", remember);
byId("pause").addEventListener("click", togglePause);
byId("resume").addEventListener("click", togglePause);
byId("again").addEventListener("click", ask);
byId("close").addEventListener("click", dismiss);

filter.value = address.searchParams.get("filter") ?? "";
const remembered = [...span.options].find((option) => option.value === address.searchParams.get("window"));
if (remembered) remembered.selected = true;
live();
