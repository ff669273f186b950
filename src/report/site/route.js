// The route, which is the URL fragment, is all the state that a view has. report/route.rs writes the same form.
"use strict";

class Route {
  /** Keys without a value are left out. */
  constructor(view, query = {}) {
    this.view = view;
    this.query = Object.fromEntries(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  }

  static current() {
    const [view, ...parts] = location.hash.slice(1).split("/");
    return new Route(view || "datasets", Object.fromEntries(new URLSearchParams(parts.join("&"))));
  }

  with(changes) {
    return new Route(this.view, { ...this.query, ...changes });
  }

  /** A whole number from 1, such as a page's. */
  number(key) {
    return Math.max(1, Number.parseInt(this.query[key], 10) || 1);
  }

  toString() {
    const parts = Object.entries(this.query).map((part) => new URLSearchParams([part]));
    return [`#${this.view}`, ...parts].join("/");
  }

  go() {
    location.assign(this.toString());
  }

  /** Back then skips the route that it replaces. */
  goInstead() {
    location.replace(this.toString());
  }
}

function link(route, properties, ...children) {
  return element("a", { href: route.toString(), ...properties }, children);
}

/** A link that leads nowhere keeps the focus that it has, which a disabled button would lose. */
function point(anchor, route, isEnabled) {
  anchor.href = route.toString();
  anchor.ariaDisabled = String(!isEnabled);
}
