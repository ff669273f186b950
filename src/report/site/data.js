// Loads the files that report/catalogue/ writes, each once and only when it is needed.
"use strict";

const data = (() => {
  const NAMES = JSON.parse(document.body.dataset.datasets);
  const files = new Map();
  const arrivals = new Map();
  const datasets = new Map();

  function load(name) {
    const request = (resolve, reject) => {
      const src = `${FILES}${name}.js`;
      const onerror = () => reject(new Error(`${src} is missing. Run hvo report again, or copy its whole folder.`));
      arrivals.set(name, resolve);
      document.head.append(element("script", { src, onerror }));
    };
    if (!files.has(name)) files.set(name, new Promise(request));
    return files.get(name);
  }

  async function open(name) {
    const number = NAMES.indexOf(name);
    if (number < 0) throw new Error(`This report has no dataset ${name}.`);
    const part = (file) => load(`${number}-${file}`);
    const list = await part("list");
    const toRow = ([id, collection, split, category, reasons], at) => ({ at, id, collection, split, category, reasons });
    const rows = list.rows.map(toRow);
    const doubts = list.judgements.map(({ judge, doubts }) => ({ judge, byRow: new Map(doubts) }));
    return {
      ...list,
      name,
      rows,
      part,
      /** The doubt of this judge, or else of the first that has one. */
      doubtOf: ({ at }, judge) => doubts.find((one) => one.judge === (judge ?? one.judge) && one.byRow.has(at))?.byRow.get(at),
      /** A row with all its text and images. */
      card: async ({ at }) => ({ ...rows[at], ...(await part(`cards-${Math.floor(at / list.chunk)}`))[at % list.chunk] }),
    };
  }

  return {
    names: NAMES,
    take: (name, content) => arrivals.get(name)(content),
    dataset(name = NAMES[0]) {
      if (!datasets.has(name)) datasets.set(name, open(name));
      return datasets.get(name);
    },
  };
})();
