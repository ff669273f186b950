// The procedures that the user marks to leave out. curate/leave_out.rs reads the file that this saves.
"use strict";

const marks = (() => {
  const KEY = `hvo marks ${location.pathname}`;
  const keyOf = ({ id, collection }) => JSON.stringify([collection, id]);
  /** The lines of the workspace's files of marks, by their keys. A line without a collection stands for any. */
  let filed = new Map();
  const keysOf = ({ id, collection }) => [keyOf({ id, collection }), keyOf({ id })];
  const isLeftOut = (row) => row.reasons[0] === "marked" || (filed.size > 0 && keysOf(row).some((key) => filed.has(key)));

  /** What the user has set or taken back in this browser. It is read each time, since another tab may have changed it. */
  function choices() {
    return new Map(JSON.parse(localStorage.getItem(KEY)) ?? []);
  }

  function checkbox(card) {
    const onchange = ({ target }) => localStorage.setItem(KEY, JSON.stringify([...choices().set(keyOf(card), target.checked)]));
    const checked = choices().get(keyOf(card)) ?? isLeftOut(card);
    return element("label", { className: "mark" }, element("input", { type: "checkbox", checked, onchange }), " Leave out");
  }

  /** Each as `[dataset, row]`. Those that are in a file already stay marked, so that a new file has them too. */
  async function all() {
    const chosen = choices();
    const found = new Map();
    for (const dataset of await Promise.all(data.names.map((name) => data.dataset(name)))) {
      for (const row of dataset.rows) {
        const key = keyOf(row);
        if ((chosen.get(key) ?? isLeftOut(row)) && !found.has(key)) found.set(key, [dataset, row]);
      }
    }
    return [...found.values()];
  }

  /** The marks of procedures that this report lacks pass into the new file as they are. */
  async function save() {
    const line = async ([dataset, row]) => {
      const { id, collection, name } = await dataset.card(row);
      return `${JSON.stringify({ id, collection, title: name })}\n`;
    };
    const datasets = await Promise.all(data.names.map((name) => data.dataset(name)));
    const known = new Set(datasets.flatMap(({ rows }) => rows.flatMap(keysOf)));
    const ofOthers = [...filed].filter(([key]) => !known.has(key)).map(([, text]) => `${text}\n`);
    const file = new Blob([...(await Promise.all((await all()).map(line))), ...ofOthers], { type: "application/jsonl" });
    element("a", { href: URL.createObjectURL(file), download: "marks.jsonl" }).click();
  }

  function take(lines) {
    filed = new Map(lines.map((line) => [keyOf(JSON.parse(line)), line]));
  }

  return { checkbox, all, save, take };
})();
