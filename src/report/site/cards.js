// How a procedure, a step, a doubt and a tie look.
"use strict";

const cards = (() => {
  /** A list shows so many steps of a procedure, and so many characters of each. */
  const BRIEF_STEPS = 12;
  const BRIEF_CHARS = 140;
  const CAUSES = {
    text: "Nearly the same text",
    steps: "A run of the same steps",
    title: "The same title",
    translation: "A translation",
    media: "The same images or clips",
    recording: "Overlapping excerpts of one recording",
  };

  function routeOf(dataset, { id, collection }, query) {
    return new Route("procedure", { dataset: dataset.name, id, collection, ...query });
  }

  /** At rest a clip is its middle frame. The style sheet plays its strip over that. */
  function mediumView({ still, size: [width, height], large, film }, isLarge) {
    const src = FILES + ((isLarge && large) || still);
    const view = element("span", { className: "medium" }, element("img", { src, width, height, alt: "" }));
    view.style.setProperty("--shape", width / height);
    if (film) {
      const strip = element("span", { className: "film" });
      strip.style.backgroundImage = `url(${FILES}${film.strip})`;
      strip.style.setProperty("--frames", film.frames);
      view.append(strip, element("small", {}, `▶ ${film.seconds.toFixed(1)} s`));
    }
    return view;
  }

  /** Each medium of a procedure, as `{ step, medium }`, in the order in which the route counts them. */
  function mediaOf(card) {
    return card.steps.flatMap((step, at) => (step.media ?? []).map((medium) => ({ step: at, medium })));
  }

  function mediumLink(route, card, medium, isLarge) {
    const all = mediaOf(card);
    const at = all.findIndex((one) => one.medium === medium);
    const ariaLabel = `Open the ${medium.film ? "clip" : "image"} of step ${all[at].step + 1}`;
    return link(route.with({ picture: at + 1 }), { className: "opens", ariaLabel }, mediumView(medium, isLarge));
  }

  function reasonLink(dataset, split, reason) {
    return link(new Route("procedures", { dataset: dataset.name, split, reason }), { className: "tag rejected" }, reason);
  }

  function fate(dataset, { split, reasons }) {
    if (split === "rejected") return reasonLink(dataset, split, reasons[0]);
    return link(new Route("procedures", { dataset: dataset.name, split }), { className: `tag ${split}` }, split);
  }

  /** The start of `text`, or the part around its first hit. */
  function excerpt(text, isHit) {
    if (text.length <= BRIEF_CHARS) return text;
    const [before] = search.marked(text, isHit);
    const characters = [...text.normalize()];
    const hit = [...before].length;
    const start = hit === characters.length || hit < BRIEF_CHARS / 2 ? 0 : hit - BRIEF_CHARS / 4;
    const end = start + BRIEF_CHARS;
    return `${start > 0 ? "…" : ""}${characters.slice(start, end).join("")}${end < characters.length ? "…" : ""}`;
  }

  /** `at` counts the source's steps, from 0. */
  function stepView(dataset, card, at, { route, isHit, isWhole, suspects = [] }) {
    const { headline, text, media = [], dropped } = card.steps[at];
    const shown = (words) => search.marked(isWhole ? words : excerpt(words, isHit), isHit);
    const className = [dropped && "dropped", suspects.includes(at) && "suspect"].filter(Boolean).join(" ");
    return element(
      "li",
      { className },
      media.slice(0, isWhole ? undefined : 1).map((medium) => mediumLink(route, card, medium, isWhole)),
      element(
        "div",
        { dir: "auto" },
        element("b", {}, `${at + 1}. `, shown(headline)),
        " ",
        shown(text),
        dropped && element("p", { className: "warning" }, `Dropped (${dropped.detail})`, reasonLink(dataset, "kept", dropped.reason)),
      ),
    );
  }

  /** A doubt counts only the steps that are kept. */
  function inSource(card, places) {
    const kept = [...card.steps.keys()].filter((at) => !card.steps[at].dropped);
    return places.map((place) => kept[place]);
  }

  function doubtView(card, { run, pair, probability, predicted }) {
    const [first, second] = inSource(card, pair).map((at) => at + 1);
    const order = inSource(card, predicted).map((at) => at + 1);
    return element(
      "p",
      { className: "warning" },
      link(new Route("run", { name: run }), {}, run),
      ` puts step ${first} before step ${second}, with a probability of ${Math.min(99, Math.round(100 * probability))}%.`,
      ` Its order is ${order.join(", ")}.`,
    );
  }

  /** In a list it is brief, and leads to itself as a whole. */
  function procedure(dataset, card, { searched, judge, isWhole = false, more } = {}) {
    const route = routeOf(dataset, card, { search: searched, judge });
    const doubt = dataset.doubtOf(card, judge);
    const isHit = search.hits(searched);
    const suspects = doubt ? inSource(card, doubt.pair) : [];
    const hasHit = ({ headline, text }) => search.marked(`${headline} ${text}`, isHit).length > 1;
    const isShown = (at) => isWhole || at < BRIEF_STEPS || suspects.includes(at) || hasHit(card.steps[at]);
    const steps = [...card.steps.keys()].filter(isShown);
    const isPictured = mediaOf(card).length > 0;
    const facts = [
      card.id !== card.name && element("span", {}, search.marked(card.id, isHit)),
      card.collection && element("span", {}, `from ${card.collection}`),
      card.category && link(new Route("procedures", { dataset: dataset.name, category: card.category }), {}, card.category),
      /^https?:\/\//.test(card.url) && element("a", { href: card.url, rel: "noreferrer" }, "source"),
      more,
    ];
    return element(
      "article",
      { className: isWhole ? "card whole" : "card" },
      element(
        "header",
        {},
        !isWhole && element("h2", { dir: "auto" }, link(route, {}, search.marked(card.name, isHit))),
        fate(dataset, card),
        marks.checkbox(card),
      ),
      element("p", { className: "facts" }, joined(facts, " · ")),
      card.detail && element("p", { className: "warning" }, `Rejected (${card.detail})`),
      doubt && doubtView(card, doubt),
      element(
        "ol",
        { className: isPictured ? "steps pictured" : "steps" },
        steps.map((at) => stepView(dataset, card, at, { route, isHit, isWhole, suspects })),
      ),
      steps.length < card.steps.length && link(route, {}, `All ${card.steps.length} steps`),
      isWhole && card.lacksItsImages && element("p", {}, "Its images are not in this report. A higher --thumbnails brings in more."),
    );
  }

  async function tie(dataset, { cause, rows, family, matches }) {
    const cardAt = (at) => dataset.card({ at });
    const heading = async (at) => {
      const card = await cardAt(at);
      return element("header", {}, element("h3", { dir: "auto" }, link(routeOf(dataset, card), {}, card.name)), fate(dataset, card), marks.checkbox(card));
    };
    const side = async ([at, { step, quote }], [, other]) => {
      const card = await cardAt(at);
      const route = routeOf(dataset, card);
      const shared = new Set(search.wordsOf(other.quote));
      const media = cause === "media" ? (card.steps[step - 1]?.media ?? []) : [];
      const place = [!rows.includes(at) && card.name, step ? `Step ${step}` : "Title"].filter(Boolean).join(": ");
      const text = cause === "media" ? quote : search.marked(quote, (word) => shared.has(word));
      return element("div", { dir: "auto" }, media.map((medium) => mediumLink(route, card, medium)), link(route, {}, place), ": ", text);
    };
    const sides = matches.flatMap(([one, other]) => [side(one, other), side(other, one)]);
    return element(
      "article",
      { className: "card tie" },
      element("h2", {}, CAUSES[cause], family > 2 && element("small", {}, ` in a set of ${family} articles`)),
      element("div", { className: "beside" }, await Promise.all([...rows.map(heading), ...sides])),
      matches.length === 0 && element("p", {}, "No two of their steps are on record as a match. They may be alike through a third article of their set."),
    );
  }

  return { CAUSES, procedure, tie, mediaOf, mediumView };
})();
