// Searching by the index of report/catalogue/search.rs, which parts words the same way. A word matches by its start.
"use strict";

const search = (() => {
  const WORD = /[[\p{Alphabetic}\p{N}]&&[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]]|[[\p{Alphabetic}\p{N}'’]--[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]]+/gv;

  /** A word in lower case and without accents or apostrophes, and then each part of it that follows an apostrophe. */
  function formsOf(word) {
    const parts = word.normalize("NFD").replace(/[\u0300-\u036f]/g, "").normalize().toLowerCase().split(/['’]/).filter(Boolean);
    return parts.length > 0 ? [parts.join(""), ...parts.slice(1)] : [];
  }

  function wordsOf(text = "") {
    return (text.normalize().match(WORD) ?? []).flatMap((word) => formsOf(word).slice(0, 1));
  }

  /** For each row, 1 if it has a word with this start. */
  async function rowsWith(dataset, start) {
    const firsts = dataset.words;
    const mayHold = (at) => (firsts[at] <= start || firsts[at].startsWith(start)) && !(firsts[at + 1] <= start);
    const shards = await Promise.all([...firsts.keys()].filter(mayHold).map((at) => dataset.part(`words-${at}`)));
    const has = new Uint8Array(dataset.rows.length);
    for (const [, gaps] of shards.flat().filter(([word]) => word.startsWith(start))) {
      let row = 0;
      for (const gap of gaps.split(" ")) has[(row += Number.parseInt(gap, 16))] = 1;
    }
    return has;
  }

  /** Says of a row whether it has all the words of `text`. */
  async function matcher(dataset, text) {
    const found = await Promise.all(wordsOf(text).map((word) => rowsWith(dataset, word)));
    return (row) => found.every((has) => has[row.at]);
  }

  /** Says of a word whether a search for `text` hits it. */
  function hits(text) {
    const starts = wordsOf(text);
    return (word) => starts.some((start) => word.startsWith(start));
  }

  /** `text` as nodes, with the words that are hits marked. Neighbours share one mark. */
  function marked(text, isHit) {
    const whole = text.normalize();
    const nodes = [];
    let end = 0;
    let mark = null;
    for (const { 0: word, index } of whole.matchAll(WORD)) {
      if (!formsOf(word).some(isHit)) {
        mark = null;
        continue;
      }
      if (mark) mark.append(whole.slice(end, index), word);
      else nodes.push(whole.slice(end, index), (mark = element("mark", {}, word)));
      end = index + word.length;
    }
    return [...nodes, whole.slice(end)];
  }

  return { wordsOf, matcher, hits, marked };
})();
