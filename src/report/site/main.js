// Shows the view that the route names, and keeps the user's place through Back, Forward and a reload.
"use strict";

(() => {
  const dialog = document.querySelector("dialog");
  const failure = document.getElementById("failure");
  /** The section that is shown, and the key of its entry in the history. */
  let shown = null;
  let entry = null;

  const controlsOf = (section) => [...section.querySelectorAll("h1, a[href], input, select, button")];

  function rememberPlace() {
    const place = { scroll: scrollY, focus: shown ? controlsOf(shown).indexOf(document.activeElement) : -1 };
    if (entry) sessionStorage.setItem(entry, JSON.stringify(place));
  }

  function takePlace(section, isSameView) {
    const place = JSON.parse(sessionStorage.getItem(entry));
    if (dialog.open) return;
    if (place) controlsOf(section)[place.focus]?.focus({ preventScroll: true });
    else if (shown && !isSameView) section.querySelector("h1").focus({ preventScroll: true });
    scrollTo(0, place?.scroll ?? 0);
  }

  async function show() {
    rememberPlace();
    const { hash } = location;
    const route = Route.current();
    const isOfRoute = ({ dataset: { view, name } }) => view === route.view && (name ?? route.query.name) === route.query.name;
    const section = [...document.querySelectorAll("section")].find(isOfRoute);
    let fill;
    let error = section ? null : new Error("This report has no such view.");
    try {
      fill = section && (await views[route.view]?.(section, route));
    } catch (cause) {
      error = cause;
    }
    if (hash !== location.hash) return;

    failure.textContent = error?.message ?? "";
    if (error || route.view !== "procedure") dialog.close();
    for (const other of document.querySelectorAll("section")) other.hidden = other !== section || Boolean(error);
    for (const tab of document.querySelectorAll("nav a")) {
      tab.ariaCurrent = [`#${route.view}`, `#${route.view}s`].includes(tab.hash) ? "page" : null;
    }
    // The entry of an image also says whether Back leads to the view that it was opened from.
    const isOverPage = dialog.open ? dialog.isOverPage : shown !== null;
    if (!history.state) history.replaceState({ key: `place ${Math.random()}`, isOverPage }, "");
    dialog.isOverPage = history.state.isOverPage;
    entry = history.state.key;
    if (error) return;
    fill?.();
    document.title = `${section.querySelector("h1").textContent} · hvo report`;
    takePlace(section, section === shown);
    shown = section;
  }

  /** Typing replaces its route, so that Back does not go through each letter. */
  function onInput({ target }) {
    const { name, value } = target;
    const route = Route.current();
    const filters = name === "dataset" ? new Route(route.view, { search: route.query.search }) : route;
    const next = filters.with({ [name]: value, page: null });
    if (name !== "search") return next.go();
    if (route.query.search) next.goInstead();
    else next.go();
  }

  function closePicture(event) {
    event.preventDefault();
    if (dialog.isOverPage) history.back();
    else Route.current().with({ picture: null }).goInstead();
  }

  for (const form of document.forms) {
    form.onsubmit = (event) => event.preventDefault();
    form.oninput = onInput;
  }
  document.addEventListener("click", (event) => {
    const turn = event.target.closest("a[rel=prev], a[rel=next]");
    const isDisabled = turn?.ariaDisabled === "true";
    if (isDisabled || dialog.contains(turn)) event.preventDefault();
    if (!isDisabled && dialog.contains(turn)) location.replace(turn.hash);
  });
  dialog.oncancel = dialog.querySelector("button").onclick = closePicture;
  dialog.onkeydown = ({ key }) => {
    const way = { ArrowLeft: "prev", ArrowRight: "next" }[key];
    if (way) dialog.querySelector(`[rel=${way}]`).click();
  };
  history.scrollRestoration = "manual";
  addEventListener("hashchange", show);
  addEventListener("pagehide", rememberPlace);
  addEventListener("DOMContentLoaded", show);
})();
