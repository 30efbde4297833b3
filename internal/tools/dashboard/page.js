"use strict";
// The server draws and escapes everything. This script fetches, and keeps the keyboard's place.
const byId = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const view = byId("view"), panel = byId("panel"), answer = byId("answer");
let paused = false, pressed = false, chosen = null, refreshes = 0, questions = 0;

async function get(path, query) {
  const response = await fetch(path + "?" + new URLSearchParams(query), { headers: { Authorization: "Bearer " + token } })
    .catch(() => { throw new Error("The dashboard has stopped. Run `evenkeel dashboard` again."); });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

const choices = () => [...view.querySelectorAll("[data-key]")];
const find = (key) => choices().find((element) => element.dataset.key === key);

function markChosen() {
  view.querySelector("[aria-current]")?.removeAttribute("aria-current");
  find(chosen?.key)?.setAttribute("aria-current", "true");
}

async function refresh() {
  const turn = ++refreshes;
  let html, failure;
  try {
    html = await get("view", { filter: byId("filter").value, window: byId("window").value });
  } catch (error) {
    failure = error.message;
  }
  if (turn !== refreshes) return;
  byId("trouble").hidden = !failure;
  view.classList.toggle("stale", Boolean(failure));
  if (failure) {
    byId("trouble").textContent = failure;
  } else if (!pressed) { // a click on an element that is replaced halfway is lost
    const focused = document.activeElement?.dataset.key;
    view.innerHTML = html;
    markChosen();
    find(focused)?.focus({ preventScroll: true });
  }
}

async function live() {
  const readingTip = view.querySelector(".mark:hover");
  if (!paused && !document.hidden && !readingTip) await refresh();
  setTimeout(live, 1000);
}

async function ask() {
  const turn = ++questions;
  panel.hidden = false;
  byId("asked").textContent = "Asking…";
  try {
    const html = await get("why", { namespace: chosen.namespace, object: chosen.object });
    if (turn === questions) answer.innerHTML = html;
  } catch (error) {
    if (turn === questions) answer.textContent = error.message;
  }
  if (turn === questions) byId("asked").textContent = "As of " + new Date().toLocaleTimeString([], { hour12: false });
}

function choose(element) {
  const { key, object, name } = element.dataset;
  chosen = { key, object: object ?? "pod/" + name, namespace: element.closest("[data-namespace]").dataset.namespace };
  answer.textContent = "";
  markChosen();
  ask();
  panel.focus({ preventScroll: true });
}

function dismiss() {
  panel.hidden = true;
  find(chosen?.key)?.focus();
  chosen = null;
  markChosen();
}

function togglePause() {
  paused = !paused;
  byId("pause").setAttribute("aria-pressed", paused);
  byId("pause").textContent = paused ? "Paused" : "Pause";
}

function step(by) {
  const all = choices();
  const at = all.indexOf(view.contains(document.activeElement) ? document.activeElement : find(chosen?.key));
  all[Math.max(0, Math.min(all.length - 1, at + by))]?.focus();
}

view.addEventListener("pointerdown", () => { pressed = true; });
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => { pressed = false; });
view.addEventListener("click", (event) => {
  const element = event.target.closest("[data-key]");
  if (element) choose(element);
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return dismiss();
  if (event.target.matches("input, select")) return;
  const onLane = event.target.matches(".lane") ? () => choose(event.target) : null;
  const arrow = (by) => (panel.contains(event.target) ? null : () => step(by));
  const action = { Enter: onLane, " ": onLane, ArrowDown: arrow(1), ArrowUp: arrow(-1), "/": () => byId("filter").focus(), p: togglePause }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
byId("filter").addEventListener("input", refresh);
byId("window").addEventListener("change", refresh);
byId("pause").addEventListener("click", togglePause);
byId("again").addEventListener("click", ask);
byId("close").addEventListener("click", dismiss);
live();
