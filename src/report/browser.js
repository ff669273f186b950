// The browser of procedures and of duplicates. browser.rs writes the data that it is called with.
"use strict";

const hvo = (() => {
  const FOLDER = "report-files/";
  const CARDS_PER_PAGE = 6;
  const FAMILIES_PER_PAGE = 2;
  const GROUPS_SHOWN = 4;
  const form = document.getElementById("filters");
  const chunks = new Map();
  const arrivals = new Map();
  let catalogue;
  let newestSearch = 0;

  /** Strings among the children become text nodes, never markup. */
  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children.filter(Boolean));
    return made;
  }

  function loadChunk(number) {
    if (!chunks.has(number)) {
      const load = (resolve) => {
        arrivals.set(number, resolve);
        document.head.append(element("script", { src: `${FOLDER}steps-${number}.js`, onerror: () => resolve([]) }));
      };
      chunks.set(number, new Promise(load));
    }
    return chunks.get(number);
  }

  async function stepsOf(card) {
    return (await loadChunk(Math.floor(card / catalogue.chunk)))[card % catalogue.chunk] ?? [];
  }

  function stepView(card, [headline, text, frames], at) {
    const strip = frames > 0 && element("img", { src: `${FOLDER}${card}-${at}.jpg`, alt: "", loading: "lazy" });
    const clip = strip && element("div", { className: "clip", tabIndex: frames > 1 ? 0 : -1 }, strip);
    if (clip) clip.style.setProperty("--frames", frames);
    return element("li", {}, clip, element("div", { dir: "auto" }, element("b", {}, headline), " ", text));
  }

  async function cardView([number, split, reason, detail]) {
    const { name, id, category, url, pictured } = catalogue.cards[number];
    const link = /^https?:\/\//.test(url) && element("a", { href: url, rel: "noreferrer" }, "source");
    const steps = (await stepsOf(number)).map((step, at) => stepView(number, step, at));
    return element(
      "article",
      { className: "card" },
      element("h3", { dir: "auto" }, name, element("span", { className: `tag ${split}` }, reason ?? split)),
      element("p", {}, [name !== id && id, category].filter(Boolean).join(" · "), " ", link),
      detail && element("p", { className: "warning" }, detail),
      element("ol", { className: pictured ? "steps pictured" : "steps" }, ...steps),
    );
  }

  /** Shows `items` in `box`, a page at a time. */
  async function paginate(box, items, size, noun, view, page = 0) {
    const turn = (box.turn = Symbol());
    const views = await Promise.all(items.slice(page * size, (page + 1) * size).map(view));
    if (turn !== box.turn) return;
    const pages = Math.ceil(items.length / size);
    const button = (label, to) => {
      const onclick = () => paginate(box, items, size, noun, view, to);
      return pages > 1 && element("button", { type: "button", disabled: to < 0 || to >= pages, onclick }, label);
    };
    const total = `${items.length.toLocaleString("en")} ${noun}${items.length === 1 ? "" : "s"}`;
    const status = element("span", { role: "status" }, pages > 1 ? `${total}, page ${page + 1} of ${pages}` : total);
    const pager = element("div", { className: "pager" }, status, button("Previous", page - 1), button("Next", page + 1));
    box.replaceChildren(pager, ...views);
  }

  async function showProcedures() {
    const [search, { split, category, reason }] = [++newestSearch, form.elements];
    const allows = (choice, value) => choice.selectedIndex === 0 || choice.value === value;
    let rows = catalogue.datasets[form.elements.dataset.selectedIndex].rows.filter(
      (row) => allows(split, row[1]) && allows(reason, row[2]) && allows(category, catalogue.cards[row[0]].category),
    );
    const words = form.elements.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length > 0) {
      const textOf = async ([number]) => {
        const card = catalogue.cards[number];
        card.text ??= [card.name, card.id, ...(await stepsOf(number)).flatMap((step) => step.slice(0, 2))].join(" ").toLowerCase();
        return card.text;
      };
      const texts = await Promise.all(rows.map(textOf));
      rows = rows.filter((_, at) => words.every((word) => texts[at].includes(word)));
    }
    if (search === newestSearch) paginate(document.getElementById("cards"), rows, CARDS_PER_PAGE, "procedure", cardView);
  }

  function showFamilies({ rows, families }) {
    const column = async (group) => {
      const own = rows.filter((row) => catalogue.cards[row[0]].group === group && row[1] !== "rejected");
      return element("div", {}, ...(await Promise.all(own.map(cardView))));
    };
    const view = async ({ causes, groups }) =>
      element(
        "div",
        { className: "family" },
        element("h2", {}, `${groups.length} articles, tied by ${causes.join(" and ")}`),
        groups.length > GROUPS_SHOWN && element("p", {}, `Not shown: ${groups.slice(GROUPS_SHOWN).join(", ")}`),
        element("div", { className: "beside" }, ...(await Promise.all(groups.slice(0, GROUPS_SHOWN).map(column)))),
      );
    paginate(document.getElementById("families"), families, FAMILIES_PER_PAGE, "set", view);
  }

  function chooseDataset() {
    const dataset = catalogue.datasets[form.elements.dataset.selectedIndex];
    const offer = (name, all, valueOf) => {
      const values = [...new Set(dataset.rows.map(valueOf))].filter(Boolean).sort();
      form.elements[name].replaceChildren(new Option(all, ""), ...values.map((value) => new Option(value, value)));
      form.elements[name].disabled = values.length === 0;
    };
    offer("split", "Any split", (row) => row[1]);
    offer("category", "Any category", (row) => catalogue.cards[row[0]].category);
    offer("reason", "Any reason", (row) => row[2]);
    showFamilies(dataset);
  }

  function start(data) {
    catalogue = data;
    const rank = ([card, split]) => 2 * (split === "rejected") + !data.cards[card].pictured;
    const name = ([card]) => data.cards[card].name;
    for (const { rows } of data.datasets) rows.sort((a, b) => rank(a) - rank(b) || (name(a) > name(b)) - (name(a) < name(b)));
    form.elements.dataset.append(...data.datasets.map((dataset) => new Option(dataset.name)));
    form.onsubmit = (event) => event.preventDefault();
    form.oninput = (event) => {
      if (event.target === form.elements.dataset) chooseDataset();
      showProcedures();
    };
    chooseDataset();
    showProcedures();
  }

  return { start, takeSteps: (number, steps) => arrivals.get(number)(steps) };
})();
