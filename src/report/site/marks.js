// The procedures that the user marks to leave out. curate/leave_out.rs reads the file that this saves.
"use strict";

const marks = (() => {
  const KEY = `hvo changes to marks ${location.pathname}`;
  const keyOf = ({ id, collection }) => JSON.stringify([collection, id]);
  /** The lines of the workspace's files of marks, by their keys. A line without a collection stands for any. */
  let filed = new Map();
  /** Without such a file, the datasets alone know what was marked. */
  let hasFile = false;
  const keysOf = ({ id, collection }) => [keyOf({ id, collection }), keyOf({ id })];
  const isLeftOut = (row) => (hasFile ? filed.size > 0 && keysOf(row).some((key) => filed.has(key)) : row.reasons[0] === "marked");

  /**
   * Where the user differs from the file, as `{ isMarked, savedIn }` by key. `savedIn` is the date of the report that
   * has saved the change. It is read each time, since another tab may have changed it.
   */
  const changes = () => new Map(JSON.parse(localStorage.getItem(KEY)) ?? []);
  const keep = (entries) => localStorage.setItem(KEY, JSON.stringify([...entries]));

  function checkbox(card) {
    const onchange = ({ target }) => {
      const all = changes();
      if (target.checked === isLeftOut(card)) all.delete(keyOf(card));
      else all.set(keyOf(card), { isMarked: target.checked });
      keep(all);
    };
    const checked = changes().get(keyOf(card))?.isMarked ?? isLeftOut(card);
    return element("label", { className: "mark" }, element("input", { type: "checkbox", checked, onchange }), " Leave out");
  }

  /** Each as `[dataset, row]`. Those that are in a file already stay marked, so that a new file has them too. */
  async function all() {
    const changed = changes();
    const found = new Map();
    for (const dataset of await Promise.all(data.names.map((name) => data.dataset(name)))) {
      for (const row of dataset.rows) {
        const key = keyOf(row);
        if ((changed.get(key)?.isMarked ?? isLeftOut(row)) && !found.has(key)) found.set(key, [dataset, row]);
      }
    }
    return [...found.values()];
  }

  /** The marks of procedures that this report lacks pass into the new file as they are. */
  async function save(download) {
    const line = async ([dataset, row]) => {
      const { id, collection, name } = await dataset.card(row);
      return `${JSON.stringify({ id, collection, title: name })}\n`;
    };
    const datasets = await Promise.all(data.names.map((name) => data.dataset(name)));
    const known = new Set(datasets.flatMap(({ rows }) => rows.flatMap(keysOf)));
    const ofOthers = [...filed].filter(([key]) => !known.has(key)).map(([, text]) => `${text}\n`);
    const file = new Blob([...(await Promise.all((await all()).map(line))), ...ofOthers], { type: "application/jsonl" });
    element("a", { href: URL.createObjectURL(file), download }).click();
    keep([...changes()].map(([key, { isMarked }]) => [key, { isMarked, savedIn: document.lastModified }]));
  }

  /** The file wins over a change that an earlier report has saved, and a change that the file has is forgotten. */
  function take(lines) {
    hasFile = lines !== null;
    filed = new Map((lines ?? []).map((line) => [keyOf(JSON.parse(line)), line]));
    if (!hasFile) return;
    const isFiled = (key) => filed.has(key) || filed.has(keyOf({ id: JSON.parse(key)[1] }));
    const isPending = ([key, { isMarked, savedIn = document.lastModified }]) => savedIn === document.lastModified && isMarked !== isFiled(key);
    keep([...changes()].filter(isPending));
  }

  return { checkbox, all, save, take };
})();
