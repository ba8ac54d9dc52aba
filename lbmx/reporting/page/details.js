// The tables of clusters, and what the side panel says of a cluster, a block or an item.

const MOST_BARS = 12;
const titleOf = (cluster) =>
  cluster.side.clustered
    ? `Cluster ${cluster.number} of the ${cluster.side.noun}`
    : cluster.side.nameAt(cluster.start);
const heading = (...text) => element("h2", { tabIndex: -1 }, text);

class Details {
  constructor(explorer) {
    Object.assign(this, { explorer, scene: explorer.scene });
  }

  clusterLink(cluster, text = String(cluster.number)) {
    const open = () => this.explorer.select({ side: cluster.side, place: cluster.start });
    return link([swatch(cluster.number), text], open);
  }

  itemLink(side, place, text = side.nameAt(place)) {
    return link(shorten(text, 200) || "(no name)", () =>
      this.explorer.select({ side, place, item: true }),
    );
  }

  /** The columns of a table of a side's items. Probabilities are those of the fitted level. */
  itemColumns(side, { cluster = false, doubt = false }) {
    const [fitted, place] = [this.scene.level === this.scene.own, (i) => side.places[i]];
    return [
      [
        side.numbered ? "Number" : "Name",
        (i) => side.names[i],
        (i) => this.itemLink(side, place(i)),
      ],
      cluster && ["Cluster", (i) => side.clusterAt(place(i)).number],
      side.classes.length && ["Class", (i) => side.classes[side.classAt(place(i))] ?? ""],
      (fitted || doubt) && [
        "Probability",
        (i) => side.percent[i] / 100,
        (i) => `${side.percent[i]}%`,
      ],
      fitted && doubt && ["Or cluster", (i) => side.second[i]],
      side.notes &&
        !doubt && [side.noteTitle, (i) => side.notes[i], (i) => shorten(side.notes[i], 110)],
    ];
  }

  /** A line for each cluster of a side. */
  overview(side) {
    const classes = (x) =>
      side
        .classCounts(x)
        .slice(0, 2)
        .map(([code, size]) => `${side.classes[code]} (${percent(size / x.size)})`);
    const typical = (x) =>
      [...new Set(Array.from(side.typical(x).slice(0, 30), (i) => side.names[i]))].slice(0, 5);
    const markers = (x) => this.scene.markersOf(x).slice(0, 6).map(markerName);
    const words = (name, list) => [
      name,
      (x) => list(x).join(", "),
      (x) =>
        list(x)
          .map((text) => shorten(text, 44))
          .join(", "),
    ];
    const marked = side === this.scene.rows && this.scene.marked.size;
    const node = table(
      `Clusters of the ${side.noun}`,
      [
        ["Cluster", (x) => x.number, (x) => this.clusterLink(x)],
        ["Size", (x) => x.size],
        ["Share", (x) => x.size / side.size, (x) => percent(x.size / side.size)],
        this.scene.level === this.scene.own && ["Unsure", (x) => x.unsure],
        side.classes.length && words("Known classes", classes),
        marked && words("Markers", markers),
        !(side.numbered && marked) && words(side.rankedBy, typical),
      ],
      side.byNumber(),
      { shown: 10 },
    );
    const columns = this.itemColumns(side, { cluster: true }).filter(Boolean);
    const all = () => saveCsv(side.noun, columns, side.items({ start: 0, end: side.size }));
    node
      .querySelector(".bar button")
      .before(button(`${side.listed < side.size ? "Listed" : "All"} ${side.noun} as CSV`, all));
    return node;
  }

  /** The present level's `summary()`. */
  parameters() {
    const { sheets } = this.scene;
    const names = this.scene.blocks
      .map(([name]) => name)
      .filter((name) => name !== "level" && name !== "sheet");
    const columns = [
      sheets.length > 1 && ["set", (x) => sheets[x.sheet].name],
      ...names.map((name) => [name, (x) => x[name]]),
    ];
    return table("Parameters of the blocks", columns, [...this.scene.lines().values()].flat(), {
      shown: 4,
    });
  }

  start() {
    const { rows } = this.scene;
    const line = (x) =>
      element(
        "li",
        {},
        this.clusterLink(x, `Cluster ${x.number}`),
        element("small", {}, ` ${whole(x.size)} ${rows.noun}`),
        element("div", {}, shorten(this.scene.describe(x, 6), 90)),
      );
    return [
      heading(`The ${rows.noun} at a glance`),
      note(
        "Click on a cluster or a block, or search for a name.",
        rows.clusters().some((x) => this.scene.describe(x, 1).startsWith("↑")) &&
          " An arrow leads the columns that are high in a cluster.",
      ),
      element("ul.glance", {}, rows.byNumber().map(line)),
    ];
  }

  members(cluster, title) {
    const { side } = cluster;
    const members = side.members(cluster);
    const unsure = members
      .filter((i) => side.second[i] >= 0)
      .sort((a, b) => side.percent[a] - side.percent[b]);
    const where =
      this.scene.level === this.scene.own
        ? ""
        : `, in the fit with ${sizes(this.scene, this.scene.own)}`;
    const listed =
      members.length < cluster.size
        ? ` The page lists ${whole(members.length)} of ${whole(cluster.size)}.`
        : "";
    const file = (name) => `${name} of ${titleOf(cluster)}`;
    return [
      table(capital(title), this.itemColumns(side, {}), members, {
        file: file("members"),
        about: `${side.rankedBy} first${where}.${listed}`,
      }),
      table(`Unsure ${title}`, this.itemColumns(side, { doubt: true }), unsure, {
        shown: 4,
        file: file("unsure members"),
        about: `Their cluster has a probability under ${percent(content.sure)}${where}.`,
      }),
    ];
  }

  classes(cluster) {
    const { side } = cluster;
    const columns = [
      [
        "Class",
        ([code]) => side.classes[code],
        ([code]) => [swatch(code, "square"), side.classes[code]],
      ],
      ["Members", ([, size]) => size],
      ["Share", ([, size]) => size / cluster.size, ([, size]) => percent(size / cluster.size)],
    ];
    return table("Known classes", columns, side.classCounts(cluster), {
      shown: 4,
      file: `classes of ${titleOf(cluster)}`,
    });
  }

  markers(cluster, keep = () => true) {
    const lines = this.scene.markersOf(cluster).filter(keep);
    const columns = [
      [
        "Column",
        markerName,
        (x) => this.itemLink(this.scene.sides[x.side], x.place, markerName(x)),
      ],
      ["Inside", (x) => x.inside],
      ["Outside", (x) => x.outside],
      ["Effect", (x) => x.effect, (x) => (x.effect < 100 ? x.effect.toFixed(1) : "over 100")],
    ];
    const about =
      "Each column's mean in the cluster and in the other rows, and their difference in standard deviations.";
    return table("Markers", columns, lines, { about, file: `markers of ${titleOf(cluster)}` });
  }

  /** The blocks that a cluster is part of. A graph's are those of its outgoing links. */
  blocksOf(cluster) {
    const { rows, sheets } = this.scene;
    if (cluster.side === rows)
      return sheets.flatMap((sheet) =>
        sheet.side.byNumber().map((other) => ({ sheet, other, row: cluster, column: other })),
      );
    const sheet = sheets.find((each) => each.side === cluster.side);
    return rows.byNumber().map((other) => ({ sheet, other, row: other, column: cluster }));
  }

  cluster(cluster) {
    const [{ side }, { scene }] = [cluster, this];
    const blocks = this.blocksOf(cluster).map((block) => {
      const { read, levels } = block.sheet.reader(block.sheet.parameter);
      const value = read(block.row, block.column);
      return { ...block, value: levels?.[value] ?? value };
    });
    const single = blocks.every(
      ({ sheet, value }) => sheet === blocks[0].sheet && typeof value === "number",
    );
    if (single && !scene.curves) blocks.sort((a, b) => b.value - a.value);
    const other = (x) => `${x.sheet.name} ${scene.numbered(x.other, 3).join(", ")}`.trim();
    const open = (x) => () =>
      this.explorer.select({ sheet: x.sheet, row: x.row.start, column: x.column.start });
    const columns = [
      ["With cluster", other, (x) => link(shorten(other(x), 44), open(x))],
      !single && scene.sheets.length > 1 && ["Parameter", (x) => x.sheet.parameter],
      [
        single || scene.sheets.length === 1 ? blocks[0].sheet.parameter : "Estimate",
        (x) => x.value,
      ],
    ];
    const features = scene.tables.filter(
      ([title]) => scene.level === scene.own && title === `Features of the ${side.noun}`,
    );
    const own = (columns) => (i) =>
      columns.find(([name]) => name === "cluster")?.[1][i] === cluster.number;
    const zoom = () => this.explorer.matrix.fit(cluster, cluster);
    return [
      heading(swatch(cluster.number), titleOf(cluster)),
      element(
        "p",
        {},
        `${whole(cluster.size)} of the ${whole(side.size)} ${side.noun} (${percent(cluster.size / side.size)}). `,
        link("Zoom to it", zoom),
      ),
      this.classes(cluster),
      this.markers(cluster),
      this.members(cluster, "members"),
      scene.curves &&
        lineChart(
          "Mean curves",
          scene.curves.times,
          blocks
            .slice(0, MOST_BARS)
            .map((x) => [`with ${x.other.number}`, x.sheet.curve(x.row, x.column), x.other.number]),
        ),
      table("Its blocks", columns, blocks, { shown: 6, file: `blocks of ${titleOf(cluster)}` }),
      features.map(([, columns]) =>
        frame("Features that explain membership", columns, own(columns), {
          about: "Each is a log-odds of this cluster against cluster 0.",
        }),
      ),
    ];
  }

  block(sheet, row, column) {
    const { scene } = this;
    const main = (line) => line.parameter.split("[")[0] === sheet.parameter.split("[")[0];
    const lines = sheet.block(row, column).toSorted((a, b) => main(b) - main(a));
    const fields = ["parameter", "estimate", "std_error", "lower", "upper"].filter(
      (name) => name in lines[0],
    );
    const { levels, unordered } = sheet.reader(sheet.parameter);
    const shares =
      unordered &&
      lines
        .filter((x) => x.parameter.startsWith(`${sheet.parameter}[`))
        .map((x, i) => [levels[i], x.estimate, i]);
    const mean = sheet.cells && !sheet.levels ? sheet.mean(row, column) : NaN;
    const end = (x) =>
      element(
        "li",
        {},
        this.clusterLink(x, titleOf(x)),
        element("small", {}, ` (${whole(x.size)})`),
        element("div", {}, shorten(scene.describe(x, 6), 90)),
      );
    const inside = (x) =>
      scene.sides[x.side] === column.side && x.place >= column.start && x.place < column.end;
    const ends = row === column || !column.side.clustered ? [row] : [row, column];
    return [
      heading(`Block ${row.number}, ${column.number}`),
      element("ul.glance", {}, ends.map(end)),
      element(
        "p",
        {},
        !Number.isNaN(mean) && `Its cells have a mean of ${written(mean)}. `,
        link("Zoom to it", () => this.explorer.matrix.fit(column, row)),
      ),
      scene.curves &&
        lineChart("Mean curve", scene.curves.times, [["mean", sheet.curve(row, column)]], 180),
      shares &&
        barChart(capital(sheet.parameter), shares.sort((a, b) => b[1] - a[1]).slice(0, MOST_BARS)),
      table(
        "Parameters",
        fields.map((name) => [capital(name.replace("std_", "")), (x) => x[name]]),
        lines,
        { shown: 5, about: scene.aboutParameters, file: `block ${row.number} ${column.number}` },
      ),
      this.classes(row),
      this.markers(row, inside),
      ends.map((x) =>
        this.members(x, scene.graph ? `${x.side.noun} of cluster ${x.number}` : x.side.noun),
      ),
    ];
  }

  item(side, place) {
    const [{ scene }, span] = [this, { side, start: place, end: place + 1 }];
    const [cluster, [i], code] = [side.clusterAt(place), side.items(span), side.classAt(place)];
    const fitted = scene.level === scene.own && i !== undefined && side.clustered;
    const axis = side === scene.rows ? 0 : 1;
    const usable = ({ sheet }) => sheet.cells && !sheet.unordered && sheet.steps[axis] === 1;
    const bars = Map.groupBy(this.blocksOf(cluster).filter(usable), (block) => block.sheet);
    const profile = ([sheet, blocks]) => {
      const name = (x) => scene.numbered(x, 2).join(", ");
      const all = blocks.map(({ other }) => [
        name(other),
        axis ? sheet.mean(other, span) : sheet.mean(span, other),
        other.number,
      ]);
      const highest = all.filter(([, value]) => !Number.isNaN(value)).sort((a, b) => b[1] - a[1]);
      const title = blocks[0].other.side.clustered
        ? `Its mean by cluster of ${blocks[0].other.side.noun}`
        : "Its highest scores";
      return (
        highest.length > 1 && [
          barChart(title, highest.slice(0, MOST_BARS)),
          highest.length > MOST_BARS &&
            note(`These are the highest ${MOST_BARS} of ${highest.length}.`),
        ]
      );
    };
    const around = { side, start: Math.max(place - 15, 0), end: Math.min(place + 16, side.size) };
    return [
      heading(side.numbered && "No. ", shorten(side.nameAt(place), 300)),
      element(
        "p",
        {},
        side.clustered && [
          "It is in ",
          this.clusterLink(cluster, titleOf(cluster).replace("C", "c")),
          fitted ? `, with a probability of ${side.percent[i]}%. ` : ". ",
        ],
        fitted && side.second[i] >= 0 && `The next most probable is cluster ${side.second[i]}. `,
        code >= 0 && `Its known class is ${side.classes[code]}. `,
        link("Zoom to it", () => this.explorer.matrix.fit(around, around)),
      ),
      side.notes && i !== undefined && element("p", {}, `${side.noteTitle}: `, side.notes[i]),
      [...bars].map(profile),
      side.clustered && this.members(cluster, "members of its cluster")[0],
    ];
  }
}
