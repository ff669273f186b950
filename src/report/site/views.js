// The views that are filled here, whose frames report/views.rs writes.
//
// Each is given its section and its route. It waits for its data, and returns a function that shows it, which is not
// called if the user has gone on meanwhile.
"use strict";

const views = (() => {
  const PER_PAGE = 12;

  /** `choices` are pairs of a value and its label. The element stays, so that it keeps the focus. */
  function offer(select, choices, chosen = choices[0]?.[0] ?? "") {
    const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
    select.replaceChildren(...all.map(([value, label]) => new Option(label, value)));
    select.value = chosen;
    select.hidden = all.length < 2;
  }

  const named = (values) => values.map((value) => [value, value]);
  const anyOr = (label, values) => [["", label], ...named([...new Set(values)].filter(Boolean).sort())];

  /** One page of `items`. */
  async function paged(section, route, items, summary, view) {
    const pages = Math.ceil(items.length / PER_PAGE);
    const page = Math.max(1, Math.min(route.number("page"), pages));
    const shown = await Promise.all(items.slice((page - 1) * PER_PAGE, page * PER_PAGE).map(view));
    return () => {
      const [status, previous, next] = section.querySelector(".pager").children;
      status.textContent = pages > 1 ? `${summary}, page ${page} of ${pages.toLocaleString("en")}` : summary;
      point(previous, route.with({ page: page - 1 }), page > 1);
      point(next, route.with({ page: page + 1 }), page < pages);
      previous.hidden = next.hidden = pages < 2;
      section.querySelector(".items").replaceChildren(...shown);
    };
  }

  /** Shows a list, and has its controls say what the route does. `choices` has those of each, by its name. */
  function withControls(section, dataset, { query }, choices, show) {
    const controls = section.querySelector("form").elements;
    return () => {
      offer(controls.dataset, named(data.names), dataset.name);
      for (const [name, own] of Object.entries(choices)) offer(controls[name], own, query[name]);
      // Setting the same text again would move the cursor.
      if (controls.search && controls.search.value !== (query.search ?? "")) controls.search.value = query.search ?? "";
      show();
    };
  }

  async function procedures(section, route) {
    const { dataset: name, search: searched, split, category, reason } = route.query;
    const dataset = await data.dataset(name);
    const isInSplit = (row) => !split || row.split === split || (split === "kept" && row.split !== "rejected");
    const rows = dataset.rows
      .filter(await search.matcher(dataset, searched))
      .filter((row) => isInSplit(row) && (!category || row.category === category) && (!reason || row.reasons.includes(reason)));
    const view = async (row) => cards.procedure(dataset, await dataset.card(row), { searched });
    const choices = {
      split: [["", "Any split"], ...named(["kept", "train", "validation", "test", "rejected"])],
      category: anyOr("Any category", dataset.rows.map((row) => row.category)),
      reason: anyOr("Any reason", dataset.rows.flatMap((row) => row.reasons)),
    };
    return withControls(section, dataset, route, choices, await paged(section, route, rows, count(rows.length, "procedure"), view));
  }

  async function firstJudged() {
    for (const name of data.names) if ((await data.dataset(name)).judgements.length > 0) return name;
  }

  async function doubts(section, route) {
    const dataset = await data.dataset(route.query.dataset ?? (await firstJudged()));
    const { judgements } = dataset;
    const { judge, doubts = [], judged } = judgements.find((one) => one.judge === (route.query.judge ?? one.judge)) ?? {};
    const view = async ([at]) => cards.procedure(dataset, await dataset.card({ at }), { judge });
    const summary = judge ? `${count(doubts.length, "doubt")} among ${judged.toLocaleString("en")} judged` : "No run on this dataset has any doubts. It may have no run yet.";
    const choices = { judge: named(judgements.map(({ judge }) => judge)) };
    return withControls(section, dataset, route, choices, await paged(section, route, doubts, summary, view));
  }

  async function duplicates(section, route) {
    const { dataset: name, cause, group } = route.query;
    const dataset = await data.dataset(name);
    const all = await dataset.part("ties");
    const ties = all.filter((tie) => (!cause || tie.cause === cause) && (!group || tie.groups.includes(group)));
    const summary = `${count(ties.length, "tie")}${group ? ` of ${group}` : ""}`;
    const causes = Object.entries(cards.CAUSES).filter(([own]) => all.some((tie) => tie.cause === own));
    const show = await paged(section, route, ties, summary, (tie) => cards.tie(dataset, tie));
    return withControls(section, dataset, route, { cause: [["", "Any cause"], ...causes] }, show);
  }

  async function marked(section, route) {
    const all = await marks.all();
    const view = async ([dataset, row]) => cards.procedure(dataset, await dataset.card(row));
    const show = await paged(section, route, all, count(all.length, "mark"), view);
    return () => {
      section.querySelector("[name=save]").onclick = ({ target }) => marks.save(target.value);
      // A card that is unticked stays, so that it can be ticked again.
      section.querySelector(".items").onchange = async () => {
        const status = section.querySelector("[role=status]");
        status.textContent = status.textContent.replace(/^.* marks?/, count((await marks.all()).length, "mark"));
      };
      show();
    };
  }

  /** Opens, turns or closes the large image over a procedure. */
  function lightbox(dialog, route, card) {
    const media = cards.mediaOf(card);
    const number = Math.min(route.number("picture"), media.length);
    if (!route.query.picture || number === 0) return dialog.close();
    const { step, medium } = media[number - 1];
    const { headline, text } = card.steps[step];
    const [status, previous, next] = dialog.querySelector(".pager").children;
    status.textContent = `Step ${step + 1} of ${card.steps.length}`;
    point(previous, route.with({ picture: number - 1 }), number > 1);
    point(next, route.with({ picture: number + 1 }), number < media.length);
    const alone = !medium.film && element("a", { href: FILES + (medium.large ?? medium.still) }, "Open the image by itself");
    const caption = element("p", { dir: "auto" }, element("b", {}, headline), " ", text, " ", alone);
    dialog.querySelector(".stage").replaceChildren(cards.mediumView(medium, true), caption);
    if (!dialog.open) dialog.showModal();
  }

  async function procedure(section, route) {
    const { dataset: name, id, collection, judge, search: searched } = route.query;
    const dataset = await data.dataset(name);
    const row = dataset.rows.find((row) => row.id === id && (!collection || row.collection === collection));
    if (!row) throw new Error(`The dataset ${dataset.name} has no procedure ${id}.`);
    const card = await dataset.card(row);
    const ties = (await dataset.part("ties")).filter((tie) => tie.groups.includes(card.group));
    const more = ties.length > 0 && link(new Route("duplicates", { dataset: dataset.name, group: card.group }), {}, count(ties.length, "tie"));
    return () => {
      const items = section.querySelector(".items");
      const behind = route.with({ picture: null }).toString();
      // An image opens over the page as it is.
      if (items.dataset.route !== behind || !route.query.picture) {
        section.querySelector("h1").replaceChildren(...search.marked(card.name, search.hits(searched)));
        items.replaceChildren(cards.procedure(dataset, card, { searched, judge, isWhole: true, more }));
        items.dataset.route = behind;
      }
      lightbox(section.querySelector("dialog"), route, card);
    };
  }

  return { procedures, procedure, doubts, duplicates, marks: marked };
})();
