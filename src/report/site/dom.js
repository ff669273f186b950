// Making elements. Strings become text nodes, never markup.
"use strict";

const FILES = "report-files/";

/** Children that are false, null or empty are left out, and lists of them are spread. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

/** "1 step", "2 steps". */
function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** The parts with `separator` between them, less those that are missing. */
function joined(parts, separator) {
  return parts.filter(Boolean).flatMap((part, at) => (at === 0 ? [part] : [separator, part]));
}
