// The search box: names of items, known classes, batches, and the words of topics.

const MOST_MATCHES = 30;
const folded = new WeakMap();

/** A text's words without case, accents or the marks between them. A text of marks stays whole. */
function wordsOf(text) {
  const plain = String(text)
    .toLowerCase()
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "");
  return plain.split(/[\s,;]+/).filter(Boolean);
}

/** The names that hold every word, in any order: whole names first, then beginnings, then others. */
function matching(names, text) {
  if (!folded.has(names))
    folded.set(
      names,
      Array.from(names, (name) => wordsOf(name).join(" ")),
    );
  const [words, found] = [wordsOf(text), [[], [], []]];
  const length = words.join(" ").length;
  folded.get(names).forEach((name, i) => {
    if (!words.every((word) => name.includes(word))) return;
    found[name.length === length ? 0 : words.some((word) => name.startsWith(word)) ? 1 : 2].push(i);
  });
  return found;
}

/** Lists of names, each with a function that gives a match's `scene`, `selection` and `where`. */
async function searchable(explorer) {
  const { scene } = explorer;
  const sides = new Map(scene.sides.map((side) => [side.noun, side]));
  for (const [number, other] of content.scenes.entries()) {
    for (const [i, { noun }] of other.sides.entries()) {
      if (!sides.has(noun)) sides.set(noun, (await explorer.sceneAt(number)).sides[i]);
    }
  }
  const groups = scene.rows.groupings.map(({ title, names }, g) => [
    names,
    (code) => ({ scene, selection: ["group", g, code], where: title }),
  ]);
  const items = [...sides.values()].map((side) => [
    side.names,
    (i) => ({
      scene: side.scene,
      selection: ["item", side.number, side.places[i]],
      where: side.clustered && `${side.noun}, cluster ${side.clusterAt(side.places[i]).number}`,
    }),
  ]);
  const words = (i) => ({
    scene,
    selection: ["topic", shared.words[i].topic],
    where: `topic ${shared.words[i].topic}`,
  });
  return [...groups, ...items, [shared.words.map((x) => x.word), words]];
}

async function find(explorer, text) {
  const lists = (await searchable(explorer)).map(([names, match]) => ({
    names,
    match,
    kinds: matching(names, text),
  }));
  const best = range(3).flatMap((kind) =>
    lists.flatMap(({ names, match, kinds }) =>
      kinds[kind].slice(0, MOST_MATCHES).map((i) => ({ name: names[i], ...match(i) })),
    ),
  );
  const count = sum(lists.flatMap(({ kinds }) => kinds.map((found) => found.length)));
  return { best: best.slice(0, MOST_MATCHES), count };
}

function searchBox(explorer) {
  const list = element("ul", { id: "matches", role: "listbox", "aria-label": "Matches" });
  const status = element("p.note", { role: "status" });
  const popup = element(
    "div.matches",
    { hidden: true, onmousedown: (event) => event.preventDefault() },
    list,
    status,
  );
  const input = element("input", {
    type: "search",
    placeholder: TOUCH ? "Search by name" : "Search by name  ( / )",
    role: "combobox",
    "aria-label": "Search by name",
    "aria-controls": "matches",
    "aria-expanded": false,
  });
  let [active, searching] = [0, null];
  const reveal = (open) => ([popup.hidden, input.ariaExpanded] = [!open, open]);
  const activate = (index) => {
    active = clamp(index, 0, list.children.length - 1);
    [...list.children].forEach((option, i) => (option.ariaSelected = i === active));
    input.setAttribute("aria-activedescendant", `match-${active}`);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  };
  const option = ({ name, scene, selection, where }, i) => {
    const onclick = () => {
      reveal(false);
      explorer.visit(scene.number, () => selection);
    };
    return element(
      "li",
      { id: `match-${i}`, role: "option", onclick },
      element("span", {}, shorten(name, 60)),
      element("small", {}, where),
    );
  };
  const search = async () => {
    const text = input.value.trim();
    if (!text) return reveal(false);
    const { best, count } = await find(explorer, text);
    const partial = explorer.scene.sides.some((side) => side.listed < side.size);
    if (text !== input.value.trim()) return;
    fill(list, best.map(option));
    const said =
      count > best.length
        ? `These are ${best.length} of ${whole(count)} matches.`
        : !count && "No name matches.";
    fill(status, said, partial && " The page does not list every name.");
    reveal(true);
    activate(0);
  };
  input.oninput = input.onfocus = () => (searching = search());
  input.onblur = () => reveal(false);
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step && event.key !== "Enter") return;
    event.preventDefault();
    await searching;
    if (step) activate(active + step);
    else if (!popup.hidden) list.children[active]?.click();
  };
  return element("div.search", {}, input, popup);
}
