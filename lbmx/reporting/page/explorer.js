// The page: its state, which is a scene, a level and a selection, and the controls that change it.
// The address holds that state, as in `#level=3&scene=1&item=0,17`.

/** The kinds of selection, each with the bounds of its numbers. `Details` has a method for each. */
const SELECTIONS = {
  item: ({ sides }, side) => [sides.length, sides[side]?.size],
  cluster: ({ sides }, side) => [sides.length, sides[side]?.size],
  pair: ({ sides }, side) => [sides.length, sides[side]?.size, sides[side]?.size],
  block: ({ sheets, rows }, sheet) => [sheets.length, rows.size, sheets[sheet]?.side.size],
  cell: (...given) => SELECTIONS.block(...given),
  group: ({ rows }, grouping) => [rows.groupings.length, rows.groupings[grouping]?.names.length],
  topic: () => [new Set(shared.words.map((x) => x.topic)).size],
};
const within = (value, bound) => Number.isInteger(value) && value >= 0 && value < bound;

class Explorer {
  constructor(root) {
    this.scenes = [];
    [this.matrix, this.blocks] = [new MatrixView(this), new BlocksView(this)];
    [this.tree, this.criterion] =
      ladder.depth > 1 ? [new TreeView(this), new CriterionView(this)] : [];
    this.moves = shared.paths.length && new MovesView(this);
    this.factors = content.scenes[0].factors && new FactorsView(this);
    for (const name of ["levels", "clusters", "blockTables", "tables"])
      this[name] = element(`div.${name}`);
    this.panel = element("aside", { "aria-label": "Details" });
    this.chooser = menu(
      shared.paths.length ? "Time" : "Table",
      content.scenes.map(({ title }, i) => [i, title]),
      0,
      (i) => this.visit(i, (scene) => this.followed(scene)),
    );
    const main = [
      this.matrix,
      this.clusters,
      this.moves,
      this.blocks,
      this.blockTables,
      this.factors,
      this.tree,
      this.criterion,
      this.tables,
    ];
    const search = searchBox(this);
    this.input = search.querySelector("input");
    this.levelControl();
    fill(
      root,
      element("div.toolbar", {}, this.chooser, this.levels, search),
      element(
        "div.columns",
        {},
        element(
          "div",
          {},
          main.map((part) => part?.node ?? part),
        ),
        this.panel,
      ),
    );
    document.addEventListener("keydown", (event) => this.press(event));
    addEventListener("popstate", () => this.restore());
    let width = root.clientWidth;
    new ResizeObserver(() => {
      if (!root.clientWidth || width === (width = root.clientWidth) || !this.scene) return;
      for (const plot of root.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
      this.render();
      this.fillTables();
    }).observe(root);
  }

  sceneAt(number) {
    return (this.scenes[number] ??= unpack(content.scenes[number]).then(
      (x) => new Scene(x, number),
    ));
  }

  /** Go to a scene, with the selection that `choose(scene)` gives. */
  async visit(number, choose, level = ladder.level, record = true) {
    const turn = (this.turn = {});
    const scene = await this.sceneAt(number);
    if (turn !== this.turn) return;
    const [selection, changed] = [choose(scene) ?? null, scene !== this.scene];
    if (changed) {
      Object.assign(this, { scene, selection });
      if (this.chooser) this.chooser.lastChild.selectedIndex = number;
      for (const view of this.views()) view.show(scene);
    }
    this.select(selection, level, { record, changed });
    if (changed) this.fillTables();
  }

  /** The tables that do not change with the level. */
  fillTables() {
    const [details, levels] = [
      new Details(this),
      ladder.depth > 1 ? [["The levels", ladder.criteria]] : [],
    ];
    for (const plot of this.tables.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
    fill(
      this.tables,
      [...this.scene.tables, ...levels, ...shared.tables].map((x) => details.frame(x)),
    );
  }

  /** Go to an item of a dynamic fit, at the nearest time that the page has. */
  visitItem(side, position, time) {
    const gaps = content.scenes.map((scene) => Math.abs(scene.time - time - 0.1));
    this.visit(gaps.indexOf(Math.min(...gaps)), ({ sides }) => {
      const item = sides[side].positions.indexOf(position);
      return item < 0 ? null : ["item", side, sides[side].places[item]];
    });
  }

  /** A selected item stays selected in another scene that has it. */
  followed(scene) {
    if (this.selection?.[0] !== "item") return null;
    const [old, place] = [this.scene.sides[this.selection[1]], this.selection[2]];
    const [[i], side] = [
      old.items({ start: place, end: place + 1 }),
      scene.sides.find(({ noun }) => noun === old.noun),
    ];
    const item = side?.positions?.indexOf(old.positions[i]) ?? side?.indexOf(old.names[i]) ?? -1;
    return item < 0 ? null : ["item", side.number, side.places[item]];
  }

  /** Show what the address says. Whatever it has that this page lacks is left out. */
  restore() {
    const given = new URLSearchParams(location.hash.slice(1));
    const numbers = (name) =>
      given
        .get(name)
        ?.split(",")
        .map((x) => (x ? Number(x) : NaN)) ?? [];
    const read = (name, bound, usual) =>
      within(numbers(name)[0], bound) ? numbers(name)[0] : usual;
    const choose = (scene) =>
      Object.keys(SELECTIONS)
        .map((kind) => [kind, ...numbers(kind)])
        .find(([kind, ...own]) => {
          const bounds = SELECTIONS[kind](scene, ...own);
          return own.length === bounds.length && own.every((x, i) => within(x, bounds[i]));
        });
    return this.visit(
      read("scene", content.scenes.length, 0),
      choose,
      read("level", ladder.depth, ladder.own),
      false,
    );
  }

  /** One drag of the slider is one step of the history. A notebook's frame has no address. */
  record(replace) {
    const [kind, ...numbers] = this.selection ?? [];
    const parts = [
      `level=${ladder.level}`,
      this.scene.number && `scene=${this.scene.number}`,
      kind && `${kind}=${numbers}`,
    ];
    const address = `#${parts.filter(Boolean).join("&")}`;
    if (address === location.hash || (origin === "null" && location.protocol !== "file:")) return;
    history[replace ? "replaceState" : "pushState"](null, "", address);
  }

  views() {
    return [this.matrix, this.blocks, this.moves, this.factors, this.tree, this.criterion].filter(
      Boolean,
    );
  }

  levelControl() {
    this.levels.hidden = ladder.depth === 1;
    this.slider = element("input", {
      type: "range",
      min: 0,
      max: ladder.depth - 1,
      "aria-label": "Level",
    });
    this.slider.oninput = () => {
      this.move(this.slider.valueAsNumber, this.sliding);
      this.sliding = true;
    };
    this.slider.onchange = () => (this.sliding = false);
    const star = element("span.star", { "aria-hidden": true }, "★");
    star.style.setProperty("--at", ladder.recommended / (ladder.depth - 1));
    this.readout = element("output");
    this.back = button("", () => this.move(ladder.recommended), "Go to the recommended level");
    fill(
      this.levels,
      "Level",
      button("−", () => this.move(ladder.level - 1), "Fewer clusters"),
      element("span.slider", {}, this.slider, star),
      button("+", () => this.move(ladder.level + 1), "More clusters"),
      this.readout,
      this.back,
    );
  }

  move(level, replace = false) {
    level = clamp(level, 0, ladder.depth - 1);
    if (level === ladder.level) return;
    ladder.level = level;
    this.render();
    this.record(replace);
  }

  render() {
    const { scene } = this;
    const [details, recommended] = [new Details(this), ladder.level === ladder.recommended];
    this.slider.value = ladder.level;
    this.slider.ariaValueText = sizes(scene, ladder.level) + (recommended ? ", recommended" : "");
    fill(this.readout, sizes(scene, ladder.level));
    fill(
      this.back,
      recommended ? "★ Recommended" : `★ Back to ${sizes(scene, ladder.recommended)}`,
    );
    this.back.classList.toggle("there", recommended);
    fill(
      this.clusters,
      scene.sides.filter((side) => side.clustered).map((side) => details.overview(side)),
      details.traffic(),
    );
    fill(
      this.blockTables,
      scene.sheets.map((sheet) => details.blockTable(sheet)),
    );
    this.describe();
    this.matrix.render();
    // The figures further down wait, so that the slider stays quick.
    clearTimeout(this.waiting);
    const column = this.clusters.parentNode;
    column.setAttribute("aria-busy", true);
    this.waiting = setTimeout(() => {
      for (const view of this.views().slice(1)) view.render();
      column.removeAttribute("aria-busy");
    }, 120);
  }

  /** A selection is a kind and its numbers, as `SELECTIONS` has them; or null. */
  select(selection, level = ladder.level, { record = true, changed = false } = {}) {
    const stay = [this.matrix.stage, this.chooser?.lastChild].includes(document.activeElement);
    this.selection = selection;
    if (changed || level !== ladder.level) {
      ladder.level = level;
      this.render();
    } else {
      this.describe();
      this.matrix.render();
    }
    this.panel.scrollTop = 0;
    if (record && !stay) this.panel.querySelector("h2").focus({ preventScroll: true });
    if (record) this.record();
    // A link in the page is a link to its answer.
    else if (selection && this.panel.getBoundingClientRect().top > innerHeight / 2)
      root.scrollIntoView();
  }

  describe() {
    const [kind, ...numbers] = this.selection ?? ["start"];
    const close =
      this.selection &&
      element(
        "div.close",
        {},
        button("×", () => this.select(null), "Close the details"),
      );
    for (const plot of this.panel.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
    fill(this.panel, close, new Details(this)[kind](...numbers));
    this.panel.classList.toggle("open", Boolean(this.selection));
  }

  /** On a phone the details lie over the page, and so give way to the matrix. */
  zoomTo(columns, rows) {
    if (getComputedStyle(this.panel).position === "fixed") this.select(null);
    this.matrix.fit(columns, rows);
  }

  /** The selection, as pairs of some columns and some rows. Null is all of them. */
  outlines() {
    const [[kind, number, ...places], { rows, sheets, sides, graph }] = [
      this.selection ?? [],
      this.scene,
    ];
    if (kind === "block" || kind === "cell")
      return [[sheets[number].side.clusterAt(places[1]), rows.clusterAt(places[0])]];
    if (!["item", "cluster", "pair"].includes(kind)) return [];
    const side = sides[number];
    return places.flatMap((place) => {
      const span = kind === "item" ? { side, start: place, end: place + 1 } : side.clusterAt(place);
      return [side === rows && [null, span], (graph || side !== rows) && [span, null]].filter(
        Boolean,
      );
    });
  }

  press(event) {
    if (
      event.target === this.input ||
      event.metaKey ||
      event.ctrlKey !== event.altKey ||
      !this.scene
    )
      return;
    if (event.key === "/") this.input.select();
    else if (event.key === "[" || event.key === "]")
      this.move(ladder.level + (event.key === "[" ? -1 : 1));
    else if (event.key === "Escape" && this.selection) this.select(null);
    else return;
    event.preventDefault();
  }
}

// If anything fails, the page goes back to what it shows without scripts.
const root = document.getElementById("explorer");
try {
  const library = await inflate(document.getElementById("library").textContent);
  document.head.append(element("script", {}, new TextDecoder().decode(library)));
  Object.assign(shared, await unpack(content.shared));
  Object.assign(ladder, shared.ladder, {
    level: shared.ladder.own,
    depth: shared.ladder.criteria[0][1].length,
  });
  const words = shared.tables.find(
    ([, columns]) => columns[1]?.[0] === "word" && columns[0][0] === "topic",
  );
  shared.words = records(words?.[1]).sort((a, b) => b.probability - a.probability);
  root.hidden = false;
  await new Explorer(root).restore();
  const facts = [...document.querySelectorAll("#facts tr")];
  const columns = ["Fact", "Value"].map((name, j) => [name, (line) => line.cells[j].textContent]);
  const save = button("CSV", () => saveCsv("the fit", columns, facts), "Download CSV: The fit");
  document.getElementById("fit").append(save);
  document.body.dataset.ready = "true";
} catch (error) {
  root.hidden = true;
  throw error;
}
