// The page: its state, which is a scene, a level and a selection, and the controls that change it.

const MOST_MATCHES = 30;

class Explorer {
  constructor(root) {
    this.scenes = [];
    [this.matrix, this.blocks] = [new MatrixView(this), new BlocksView(this)];
    [this.tree, this.criterion] = [new TreeView(this), new CriterionView(this)];
    for (const name of ["levels", "clusters", "parameters", "levelTable", "tables", "extras"])
      this[name] = element(`div.${name}`);
    this.hierarchy = element("div", {}, this.tree.node, this.criterion.node);
    this.panel = element("aside", { "aria-label": "Details" });
    const scenes = menu(
      content.changes,
      content.scenes.map(({ title }, i) => [i, title]),
      0,
      (i) => this.show(i),
    );
    const main = [
      this.matrix.node,
      this.extras,
      this.clusters,
      this.hierarchy,
      this.blocks.node,
      this.parameters,
      this.levelTable,
      this.tables,
    ];
    fill(
      root,
      element("div.toolbar", {}, scenes, this.levels, this.searchBox()),
      element("div.columns", {}, element("div", {}, main), this.panel),
    );
    document.addEventListener("keydown", (event) => this.press(event));
    let width = root.clientWidth;
    new ResizeObserver(() => {
      if (!root.clientWidth || width === (width = root.clientWidth) || !this.scene) return;
      for (const plot of root.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
      this.render();
    }).observe(root);
  }

  sceneAt(number) {
    return (this.scenes[number] ??= unpack(content.scenes[number]).then((x) =>
      Object.assign(new Scene(x), { number }),
    ));
  }

  async show(number, selection = null) {
    this.wanted = number;
    const [scene, tables, charts] = await Promise.all([
      this.sceneAt(number),
      unpack(content.tables),
      unpack(content.charts),
    ]);
    if (this.wanted !== number) return;
    if (this.scene?.depth === scene.depth) scene.level = this.scene.level;
    Object.assign(this, { scene, selection: selection ?? this.followed(scene), more: charts });
    const chooser = document.querySelector(".toolbar select");
    if (chooser) chooser.selectedIndex = number;
    this.hierarchy.hidden = this.levels.hidden = scene.depth === 1;
    for (const view of this.views()) view.show(scene);
    this.levelControl();
    fill(
      this.levelTable,
      scene.criteria && frame("The levels", scene.criteria, undefined, { shown: 3 }),
    );
    fill(
      this.tables,
      [...scene.tables, ...tables].map(([title, columns]) =>
        frame(title, columns, undefined, { shown: 5 }),
      ),
    );
    this.render();
  }

  /** A selected item stays selected in another scene that has it. */
  followed(scene) {
    if (!this.selection?.item) return null;
    const { side: old, place } = this.selection;
    const side = scene.sides.find(({ noun }) => noun === old.noun);
    const item =
      side?.names.indexOf(old.names[old.items({ start: place, end: place + 1 })[0]]) ?? -1;
    return item < 0 ? null : { side, place: side.places[item], item: true };
  }

  views() {
    return [this.matrix, this.blocks, ...(this.scene.depth > 1 ? [this.tree, this.criterion] : [])];
  }

  levelControl() {
    const { scene } = this;
    this.slider = element("input", {
      type: "range",
      min: 0,
      max: scene.depth - 1,
      "aria-label": "Level",
    });
    this.slider.oninput = () => this.move(this.slider.valueAsNumber);
    const star = element("span.star", { "aria-hidden": true }, "★");
    star.style.setProperty("--at", scene.recommended / (scene.depth - 1));
    this.readout = element("output");
    this.back = button("", () => this.move(scene.recommended), "Go to the recommended level");
    fill(
      this.levels,
      "Level",
      button("−", () => this.move(scene.level - 1), "Fewer clusters"),
      element("span.slider", {}, this.slider, star),
      button("+", () => this.move(scene.level + 1), "More clusters"),
      this.readout,
      this.back,
    );
  }

  move(level) {
    level = clamp(level, 0, this.scene.depth - 1);
    if (level === this.scene.level) return;
    this.scene.level = level;
    this.render();
  }

  render() {
    const { scene } = this;
    const [details, recommended] = [new Details(this), scene.level === scene.recommended];
    this.slider.value = scene.level;
    this.slider.ariaValueText = sizes(scene, scene.level) + (recommended ? ", recommended" : "");
    fill(this.readout, sizes(scene, scene.level));
    fill(this.back, recommended ? "★ Recommended" : `★ Back to ${sizes(scene, scene.recommended)}`);
    this.back.classList.toggle("there", recommended);
    fill(
      this.clusters,
      scene.sides.filter((side) => side.clustered).map((side) => details.overview(side)),
    );
    fill(this.parameters, details.parameters());
    this.replace(
      this.extras,
      this.more.map(([title, [[, x], ...series]]) => lineChart(title, x, series, 220)),
    );
    this.describe();
    this.matrix.render();
    // The figures further down wait, so that the slider stays quick.
    clearTimeout(this.waiting);
    this.waiting = setTimeout(
      () =>
        this.views()
          .slice(1)
          .forEach((view) => view.render()),
      120,
    );
  }

  replace(node, ...children) {
    for (const plot of node.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
    fill(node, children);
  }

  /** A block `{ sheet, row, column }`, a cluster `{ side, place }`, or that with `item`; or null. */
  select(selection, level = this.scene.level) {
    const fromMatrix = document.activeElement === this.matrix.stage;
    this.selection = selection;
    if (level !== this.scene.level) this.move(level);
    else {
      this.describe();
      this.matrix.render();
    }
    this.panel.scrollTop = 0;
    if (!fromMatrix) this.panel.querySelector("h2").focus({ preventScroll: true });
    if (selection && getComputedStyle(this.panel).position !== "sticky")
      this.panel.scrollIntoView({ block: "nearest" });
  }

  describe() {
    const [details, { sheet, row, column, side, place, item }] = [
      new Details(this),
      this.selection ?? {},
    ];
    const close =
      this.selection &&
      element(
        "div.close",
        {},
        button("×", () => this.select(null), "Close the details"),
      );
    let parts;
    if (sheet)
      parts = details.block(sheet, this.scene.rows.clusterAt(row), sheet.side.clusterAt(column));
    else if (!side) parts = details.start();
    else parts = item ? details.item(side, place) : details.cluster(side.clusterAt(place));
    this.replace(this.panel, close, parts);
  }

  /** The selection, as pairs of some columns and some rows. Null is all of them. */
  outlines() {
    const [{ sheet, row, column, side, place, item }, { rows, graph }] = [
      this.selection ?? {},
      this.scene,
    ];
    if (sheet) return [[sheet.side.clusterAt(column), rows.clusterAt(row)]];
    if (!side) return [];
    const span = item ? { side, start: place, end: place + 1 } : side.clusterAt(place);
    return [side === rows && [null, span], (graph || side !== rows) && [span, null]].filter(
      Boolean,
    );
  }

  /** The best matches in this scene, and in those that have other sets of items. */
  async find(text) {
    const sides = new Map(this.scene.sides.map((side) => [side.noun, side]));
    for (const [number, scene] of content.scenes.entries()) {
      for (const [i, { noun }] of scene.sides.entries()) {
        if (!sides.has(noun)) sides.set(noun, (await this.sceneAt(number)).sides[i]);
      }
    }
    const found = [...sides.values()].map((side) => ({ side, kinds: side.search(text) }));
    const best = range(3).flatMap((kind) =>
      found.flatMap(({ side, kinds }) =>
        kinds[kind].slice(0, MOST_MATCHES).map((item) => ({ side, item })),
      ),
    );
    const count = found.flatMap(({ kinds }) => kinds).reduce((sum, items) => sum + items.length, 0);
    return {
      best: best.slice(0, MOST_MATCHES),
      count,
      partial: found.some(({ side }) => side.listed < side.size),
    };
  }

  searchBox() {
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
      placeholder: "Search by name  ( / )",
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
    const option = ({ side, item }, i) => {
      const selection = { side, place: side.places[item], item: true };
      const onclick = async () => {
        reveal(false);
        if (side.scene !== this.scene) await this.show(side.scene.number, selection);
        this.select(selection);
        this.matrix.node.scrollIntoView({ block: "nearest" });
      };
      const where =
        side.clustered && `${side.noun}, cluster ${side.clusterAt(selection.place).number}`;
      return element(
        "li",
        { id: `match-${i}`, role: "option", onclick },
        element("span", {}, shorten(side.names[item], 60)),
        element("small", {}, where),
      );
    };
    const search = async () => {
      const text = input.value.trim();
      if (!text) return reveal(false);
      const { best, count, partial } = await this.find(text);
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
    this.input = input;
    return element("div.search", {}, input, popup);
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
      this.move(this.scene.level + (event.key === "[" ? -1 : 1));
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
  root.hidden = false;
  await new Explorer(root).show(0);
  const facts = [...document.querySelectorAll("#facts tr")];
  const columns = ["Fact", "Value"].map((name, j) => [name, (line) => line.cells[j].textContent]);
  const save = button("CSV", () => saveCsv("the fit", columns, facts), "Download CSV: The fit");
  document.getElementById("fit").append(save);
  document.body.dataset.ready = "true";
} catch (error) {
  root.hidden = true;
  throw error;
}
