// The tables of clusters, and what the side panel says of whatever is open.

const MOST_CURVES = 12;
const titleOf = (cluster) =>
  cluster.side.clustered
    ? `Cluster ${cluster.number} of the ${cluster.side.noun}`
    : cluster.side.nameAt(cluster.start);
const heading = (...text) => element("h2", { tabIndex: -1 }, text);
const paragraph = (...text) => element("p", {}, text);
const unbroken = (...nodes) => element("span.unbroken", {}, nodes);
const listed = (nodes) =>
  nodes.map((node, i) => (i < nodes.length - 1 ? [unbroken(node, ","), " "] : node));

class Details {
  constructor(explorer) {
    Object.assign(this, { explorer, scene: explorer.scene });
  }

  opener(text, ...selection) {
    return link(text, () => this.explorer.select(selection));
  }

  clusterLink(cluster, text = String(cluster.number)) {
    return this.opener(
      [swatch(cluster.number), text],
      "cluster",
      cluster.side.number,
      cluster.start,
    );
  }

  itemLink(side, place, text = side.nameAt(place), length = 200) {
    return this.opener(shorten(text, length) || "(no name)", "item", side.number, place);
  }

  groupLink(grouping, code, text = grouping.names[code]) {
    return this.opener(
      shorten(text, 60),
      "group",
      this.scene.rows.groupings.indexOf(grouping),
      code,
    );
  }

  markerLink(line) {
    return this.itemLink(this.scene.sheets[line.sheet].side, line.place, markerName(line), 60);
  }

  /** The column of a table that names a cluster by its words, and leads to `selection(line)`. */
  clusterColumn(name, cluster, selection) {
    const text = (x) => this.scene.numbered(cluster(x), 3).join(", ");
    const to = selection ?? ((x) => ["cluster", cluster(x).side.number, cluster(x).start]);
    const node = (x) => this.opener([swatch(cluster(x).number), shorten(text(x), 44)], ...to(x));
    return [name, (x) => cluster(x).number, node, "text"];
  }

  /** A table that Python made. Names of rows and columns, clusters and topics lead to them. */
  frame([title, columns, about], keep, shown = 5) {
    const { rows, sheets } = this.scene;
    const named = (own) => (name) => {
      const side = own.find((each) => each.indexOf(name) >= 0);
      return side ? this.itemLink(side, side.places[side.indexOf(name)]) : String(name);
    };
    const links = {
      row: named([rows]),
      column: named(sheets.map((sheet) => sheet.side)),
      topic: (number) => this.opener(String(number), "topic", number),
      time: (time) => unbroken(written(time)),
    };
    const fields = columns.map(([name]) => [
      name,
      (line) => line[name],
      Object.hasOwn(links, name) && ((line) => links[name](line[name])),
    ]);
    const timed = shared.paths.length && columns[0][0] === "time";
    const curves = timed && columns.slice(1).map(([name, values]) => [name, Array.from(values)]);
    return [
      timed && lineChart(`${title}, with ${sizes(this.scene, ladder.own)}`, curves, 280),
      table(title, fields, records(columns, keep), { shown, about }),
    ];
  }

  /** The columns of a table of a side's items. Probabilities are those of the fitted level. */
  itemColumns(side, { cluster = false, doubt = false }) {
    const [own, place] = [ladder.level === ladder.own, (i) => side.places[i]];
    const group = (grouping) => [
      capital(grouping.title),
      (i) => grouping.names[grouping.at(place(i))] ?? "",
      (i) => grouping.at(place(i)) >= 0 && this.groupLink(grouping, grouping.at(place(i))),
    ];
    return [
      [
        side.numbered ? "Number" : "Name",
        (i) => side.names[i],
        (i) => this.itemLink(side, place(i)),
      ],
      cluster && ["Cluster", (i) => side.clusterAt(place(i)).number],
      ...side.groupings.map(group),
      (own || doubt) && ["Probability", (i) => side.percent[i] / 100, (i) => `${side.percent[i]}%`],
      own && doubt && ["Or cluster", (i) => side.second[i]],
      side.notes &&
        !doubt && [side.noteTitle, (i) => side.notes[i], (i) => shorten(side.notes[i], 110)],
    ];
  }

  /** A line for each cluster of a side. */
  overview(side) {
    const { scene } = this;
    const words = (name, list, text, node) => [
      name,
      (x) => list(x).map(text).join(", "),
      (x) => listed(list(x).map(node)),
    ];
    const share = ([code, part]) => `${side.classes.names[code]} (${percent(part)})`;
    const classes = words(
      "Known classes",
      (x) =>
        side.classes
          .counts(x)
          .slice(0, 2)
          .map(([code, size]) => [code, size / x.size]),
      share,
      (pair) => this.groupLink(side.classes, pair[0], share(pair)),
    );
    const markers = words(
      "Markers",
      (x) => scene.markersOf(x).slice(0, 6),
      markerName,
      (x) => this.markerLink(x),
    );
    const typical = words(
      side.rankedBy,
      (x) => side.named(x, 5),
      (i) => side.names[i],
      (i) => this.itemLink(side, side.places[i], side.names[i], 44),
    );
    const marked = side === scene.rows && scene.marked.size;
    const node = table(
      `Clusters of the ${side.noun}`,
      [
        [
          "Cluster",
          (x) => x.number,
          (x) => this.clusterLink(x, `${x.number}${x.irrelevant ? " (irrelevant)" : ""}`),
        ],
        ["Size", (x) => x.size],
        ["Share", (x) => x.size / side.size, (x) => percent(x.size / side.size)],
        ladder.level === ladder.own && ["Unsure", (x) => x.unsure],
        side.classes && classes,
        marked && markers,
        !(side.numbered && marked) && typical,
      ],
      side.byNumber(),
      { shown: 10 },
    );
    const columns = this.itemColumns(side, { cluster: true }).filter(Boolean);
    const all = () => saveCsv(side.noun, columns, side.items({ start: 0, end: side.size }));
    const [bar, name] = [node.firstChild, side.listed < side.size ? "Listed" : "All"];
    bar.append(element("span", {}, button(`${name} ${side.noun} as CSV`, all), bar.lastChild));
    return node;
  }

  /** What the clusters of a graph send and receive. */
  traffic() {
    const { graph, symmetric, rows, sheets } = this.scene;
    const total = sheets[0].measure("total")?.read;
    if (!graph || !total) return null;
    const clusters = rows.byNumber();
    const [sent, received] = [total, (a, b) => total(b, a)].map((read) => {
      const totals = clusters.map((a) => sum(clusters.map((b) => read(a, b))));
      return (x) => totals[clusters.indexOf(x)];
    });
    const pairs = clusters
      .flatMap((a) => clusters.map((b) => ({ a, b, total: total(a, b) })))
      .filter(({ a, b, total }) => total && (!symmetric || a.number <= b.number));
    const block = ({ a, b }) => ["block", 0, a.start, b.start];
    const what = sheets[0].binary ? "A total counts links" : "A total adds up the links' values";
    const about = `${what}, and leaves out those of a node with itself.`;
    return [
      table(
        symmetric ? "Links of each cluster" : "Sent and received",
        [
          this.clusterColumn("Cluster", (x) => x),
          [symmetric ? "Total" : "Sent", sent],
          !symmetric && ["Received", received],
          ["Within", (x) => total(x, x)],
        ],
        clusters,
        { shown: 10, about: `${about} It includes those within the cluster.` },
      ),
      table(
        "Links between clusters",
        [
          this.clusterColumn(symmetric ? "Between" : "From", (x) => x.a, block),
          this.clusterColumn(symmetric ? "And" : "To", (x) => x.b, block),
          ["Total", (x) => x.total],
          !symmetric && [
            "Share of sent",
            (x) => x.total / sent(x.a),
            (x) => percent(x.total / sent(x.a)),
          ],
        ],
        pairs.sort((x, y) => y.total - x.total),
        { about },
      ),
    ];
  }

  /** Every measure of every block of a sheet. */
  blockTable(sheet) {
    const { rows, symmetric } = this.scene;
    const blocks = rows
      .byNumber()
      .flatMap((row) => sheet.side.byNumber().map((column) => [row, column]));
    const open = (x, axis) =>
      this.opener(`${x[axis].number}`, "block", sheet.number, x[0].start, x[1].start);
    const ends = this.scene.graph
      ? symmetric
        ? ["between", "and"]
        : ["from", "to"]
      : ["row cluster", "column cluster"];
    return table(
      sheet.name ? `Table of the ${sheet.name} blocks` : "Table of the blocks",
      [
        ...ends.map((name, axis) => [name, (x) => x[axis].number, (x) => open(x, axis)]),
        sheet.sums && [
          "cells",
          (x) => tally(sheet, "counts", ...x)[0] / (symmetric && x[0] === x[1] ? 2 : 1),
        ],
        ...sheet.measures.map((measure) => measureColumn(measure, (x) => x)),
      ],
      blocks.filter(([row, column]) => !symmetric || row.number <= column.number),
      {
        shown: 4,
        about: sheet.measures
          .map(aboutMeasure)
          .filter((x, i, all) => x && all.indexOf(x) === i)
          .join(" "),
      },
    );
  }

  /** Some clusters, each with its size and a few words. */
  glance(clusters, name = titleOf) {
    const line = (x) =>
      element(
        "li",
        {},
        this.clusterLink(x, name(x)),
        element("small", {}, x.size === 1 ? " 1 member" : ` ${whole(x.size)} ${x.side.noun}`),
        element(
          "div",
          {},
          listed(
            this.scene
              .signs(x, 6)
              .map(({ text, selection }) => this.opener(shorten(text, 40), ...selection)),
          ),
        ),
      );
    return element("ul.glance", {}, clusters.map(line));
  }

  start() {
    const { rows } = this.scene;
    return [
      heading(`The ${rows.noun} at a glance`),
      note(
        "Open a cluster or a block, or search for a name.",
        rows.clusters().some((x) => this.scene.describe(x, 1).startsWith("↑")) &&
          " An arrow leads the columns that are high in a cluster.",
      ),
      this.glance(rows.byNumber(), (x) => `Cluster ${x.number}`),
    ];
  }

  members(cluster, title) {
    const { side } = cluster;
    const members = side.members(cluster);
    const unsure = members
      .filter((i) => side.second[i] >= 0)
      .sort((a, b) => side.percent[a] - side.percent[b]);
    const where =
      ladder.level === ladder.own ? "" : `, in the fit with ${sizes(this.scene, ladder.own)}`;
    const some =
      members.length < cluster.size
        ? ` The page lists ${whole(members.length)} of ${whole(cluster.size)}.`
        : "";
    const file = (name) => `${name} of ${titleOf(cluster)}`;
    return [
      table(capital(title), this.itemColumns(side, {}), members, {
        file: file("members"),
        about: `${side.rankedBy} first${where}.${some}`,
      }),
      table(`Unsure ${title}`, this.itemColumns(side, { doubt: true }), unsure, {
        shown: 4,
        file: file("unsure members"),
        about: `Their cluster has a probability under ${percent(content.sure)}${where}.`,
      }),
    ];
  }

  /** The known classes and the batches of one cluster, or of two side by side. */
  groups(...clusters) {
    return clusters[0].side.groupings.map((grouping, number) => {
      const counts = clusters.map((x) => new Map(grouping.counts(x)));
      const own = (cluster, i) => {
        const [size, name] = [
          (code) => counts[i].get(code) ?? 0,
          clusters[1] ? `In ${cluster.number}` : "Members",
        ];
        const share = (code) => size(code) / cluster.size;
        return [[name, size], !clusters[1] && ["Share", share, (code) => percent(share(code))]];
      };
      const node = (code) =>
        this.opener(
          [swatch(code, "square"), shorten(grouping.names[code], 60)],
          "group",
          number,
          code,
        );
      const title = grouping.title === "class" ? "Known classes" : "Batches";
      return table(
        title,
        [[capital(grouping.title), (code) => grouping.names[code], node], ...clusters.flatMap(own)],
        [...new Set(counts.flatMap((x) => [...x.keys()]))],
        { shown: 4, file: `${title} of ${titleOf(clusters[0])}` },
      );
    });
  }

  /** Columns with their means in two groups of rows. */
  contrastTable(title, lines, names, about, file = title) {
    const mean = (name, key) => [
      name,
      (x) => x[key],
      (x) => meanOf(this.scene.sheets[x.sheet]).text(x[key]),
    ];
    const columns = [
      [this.scene.graph ? "Links to" : "Column", markerName, (x) => this.markerLink(x)],
      mean(names[0], "inside"),
      mean(names[1], "outside"),
      ["Gap", (x) => x.effect, (x) => (x.effect < 100 ? x.effect.toFixed(1) : "over 100")],
    ];
    return table(title, columns, lines, {
      about: `${about} The gap is in standard deviations.`,
      file,
    });
  }

  markers(cluster, keep = () => true) {
    return this.contrastTable(
      "Markers",
      this.scene.markersOf(cluster).filter(keep),
      ["Inside", "Outside"],
      "The mean of each column's cells, or the share of a value, in the cluster and in the other rows.",
      `markers of ${titleOf(cluster)}`,
    );
  }

  /** The ways in which a side meets others: pairs of a sheet, and the axis that the side is on. */
  meetings(side) {
    const { rows, sheets, graph, symmetric } = this.scene;
    if (graph) return (symmetric ? [0] : [0, 1]).map((axis) => [sheets[0], axis]);
    return side === rows ? sheets.map((x) => [x, 0]) : [[sheets.find((x) => x.side === side), 1]];
  }

  /** A table's title, and the name of its first column, for one of those meetings. */
  heads(sheet, axis, plain) {
    const { graph, symmetric } = this.scene;
    if (graph && !symmetric)
      return axis ? ["What it receives", "From cluster"] : ["What it sends", "To cluster"];
    return [sheet.name ? `${plain}: ${sheet.name}` : plain, "With cluster"];
  }

  /** The blocks of one cluster, or of two side by side. */
  blocksOf(...clusters) {
    return this.meetings(clusters[0].side).map(([sheet, axis]) => {
      const others = (axis ? this.scene.rows : sheet.side).byNumber();
      const block = (cluster) => (other) => (axis ? [other, cluster] : [cluster, other]);
      const [main] = sheet.leading;
      const value = (cluster, other) => main.read(...block(cluster)(other)) || 0;
      const rank = (x) =>
        clusters[1]
          ? Math.abs(value(clusters[0], x) - value(clusters[1], x))
          : value(clusters[0], x);
      if (!main.unordered && !shared.basis) others.sort((a, b) => rank(b) - rank(a));
      const open = (other) => [
        "block",
        sheet.number,
        ...block(clusters[0])(other).map((x) => x.start),
      ];
      const [title, name] = this.heads(sheet, axis, clusters[1] ? "Their blocks" : "Its blocks");
      const columns = clusters[1]
        ? clusters.map((x) => measureColumn(main, block(x), `In ${x.number}`))
        : sheet.leading.map((x) => measureColumn(x, block(clusters[0]), capital(x.name)));
      return table(
        clusters[1] ? title.replace(/it (\w+)s/, "they $1") : title,
        [this.clusterColumn(name, (x) => x, open), ...columns],
        others,
        {
          shown: 6,
          file: `${title} of ${titleOf(clusters[0])}`,
          about: clusters[1] && `Each block's ${main.name}.`,
        },
      );
    });
  }

  /** A menu of the other clusters of a side. */
  comparing(cluster, chosen) {
    const { side } = cluster;
    const others = side.byNumber().filter((x) => x !== cluster);
    const options = others.map((x) => [x, shorten(this.scene.numbered(x, 3).join(", "), 40)]);
    const open = (x) =>
      this.explorer.select(
        x ? ["pair", side.number, cluster.start, x.start] : ["cluster", side.number, cluster.start],
      );
    return paragraph(
      menu("Compare with", [[undefined, "no other cluster"], ...options], chosen, open),
    );
  }

  cluster(number, place) {
    const [{ scene }, side] = [this, this.scene.sides[number]];
    const cluster = side.clusterAt(place);
    const features = scene.tables.filter(
      ([title]) => ladder.level === ladder.own && title === `Features of the ${side.noun}`,
    );
    const own = (columns) => (i) =>
      columns.find(([name]) => name === "cluster")?.[1][i] === cluster.number;
    const curves = () => {
      const [[sheet, axis]] = this.meetings(side);
      const others = (axis ? scene.rows : sheet.side).byNumber().slice(0, MOST_CURVES);
      const curve = (x) => (axis ? curveOf(sheet, x, cluster) : curveOf(sheet, cluster, x));
      return lineChart(
        sheet.sums ? "Mean curves" : "Fitted curves",
        others.map((x) => [`with ${x.number}`, curve(x), x.number]),
      );
    };
    return [
      heading(swatch(cluster.number), titleOf(cluster)),
      paragraph(
        `${whole(cluster.size)} of the ${whole(side.size)} ${side.noun} (${percent(cluster.size / side.size)}). `,
        cluster.irrelevant &&
          "They are irrelevant: the model takes them to be alike in every cluster of rows. ",
        link("Zoom to it", () => this.explorer.zoomTo(cluster, cluster)),
      ),
      this.comparing(cluster),
      this.groups(cluster),
      this.markers(cluster),
      this.members(cluster, "members"),
      shared.basis && curves(),
      this.blocksOf(cluster),
      features.map(([, columns]) =>
        this.frame(
          [
            "Features that explain membership",
            columns,
            "Each is a log-odds of this cluster against cluster 0.",
          ],
          own(columns),
        ),
      ),
    ];
  }

  pair(number, ...places) {
    const [{ scene }, side] = [this, this.scene.sides[number]];
    const [one, other] = places.map((place) => side.clusterAt(place));
    if (one === other) return this.cluster(number, places[0]);
    const higher = (a, b) =>
      this.contrastTable(
        `Higher in cluster ${a.number}`,
        contrasts(scene, a, b),
        [a, b].map((x) => `In ${x.number}`),
        "The mean of the cells, or the share of a value, in each cluster.",
      ) ?? note(`No column is clearly higher in cluster ${a.number}.`);
    const [profiled, omitted] = [(x) => x.places.length, (x) => x.omitted].map((count) =>
      sum(scene.sheets.map(({ profiles }) => (profiles ? count(profiles) : 0))),
    );
    return [
      heading(`Clusters ${one.number} and ${other.number} of the ${side.noun}`),
      this.glance([one, other], (x) => `Cluster ${x.number}`),
      this.comparing(one, other),
      side === scene.rows &&
        profiled && [
          higher(one, other),
          higher(other, one),
          omitted &&
            note(
              `These are among the ${whole(profiled)} columns that differ most between all the clusters.`,
            ),
        ],
      this.groups(one, other),
      this.blocksOf(one, other),
    ];
  }

  /** A block, opened at one of its cells. */
  cell(number, row, column) {
    const [sheet, { rows }] = [this.scene.sheets[number], this.scene];
    const [title, ...others] = this.block(number, row, column);
    const value = sheet.exact && [": ", element("b", {}, sheet.said(sheet.valueAt(row, column)))];
    const ends = [
      this.itemLink(rows, row),
      this.scene.directed ? " to " : " and ",
      this.itemLink(sheet.side, column),
    ];
    return [title, paragraph(this.scene.directed ? "From " : "At ", ends, value), others];
  }

  block(number, ...places) {
    const [{ scene }, sheet] = [this, this.scene.sheets[number]];
    const [row, column] = [scene.rows.clusterAt(places[0]), sheet.side.clusterAt(places[1])];
    const here = (x) =>
      (x.set ?? "") === sheet.name &&
      ((x.row_cluster === row.number && x.column_cluster === column.number) ||
        (scene.symmetric && x.row_cluster === column.number && x.column_cluster === row.number));
    const intervals = ladder.level === ladder.own ? records(scene.intervals).filter(here) : [];
    const bound = (name) => [
      capital(name),
      (x) => intervals.find((y) => y.parameter === x.parameter)?.[name] ?? NaN,
    ];
    const parts = sheet.leading.find((x) => x.shares);
    const shares = parts?.shares(row, column).map((share, code) => ({ share, code }));
    const level = ({ code }) =>
      sheet.levels ? parts.levels[code] : this.opener(parts.levels[code], "topic", code);
    const inside = (x) => x.sheet === number && x.place >= column.start && x.place < column.end;
    const ends = row === column || !column.side.clustered ? [row] : [row, column];
    const figure = (x) => [
      x.name,
      (x.unordered ? x.text : Number)(x.read(row, column)),
      x.text(x.read(row, column)),
    ];
    return [
      heading(
        scene.directed
          ? `From cluster ${row.number} to cluster ${column.number}`
          : `Block ${row.number}, ${column.number}`,
      ),
      this.glance(ends),
      paragraph(link("Zoom to it", () => this.explorer.zoomTo(column, row))),
      shared.basis &&
        lineChart(
          sheet.sums ? "Mean curve" : "Fitted curve",
          [["mean", curveOf(sheet, row, column)]],
          180,
        ),
      shares &&
        table(
          parts.parameter ? capital(parts.name) : "Shares of the values",
          [
            ["Value", (x) => parts.levels[x.code], level],
            barColumn("Share", (x) => x.share, percent, 1),
          ],
          shares.sort((a, b) => b.share - a.share),
        ),
      table(
        "Its figures",
        [
          ["Figure", (x) => x.name],
          ["Value", (x) => figure(x)[1], (x) => figure(x)[2], "number"],
          ...(intervals.length ? ["lower", "upper"] : []).map(bound),
        ],
        sheet.measures.filter((x) => !x.unordered && !(parts && x.name.startsWith("share of"))),
        { shown: 5, file: `block ${row.number} ${column.number}` },
      ),
      this.groups(row),
      this.markers(row, inside),
      ends.map((x) =>
        this.members(x, scene.graph ? `${x.side.noun} of cluster ${x.number}` : x.side.noun),
      ),
    ];
  }

  /** An item's own cells: by cluster of the other side, and the largest ones. */
  profile(side, place) {
    const { graph, symmetric, rows } = this.scene;
    return this.meetings(side).map(([sheet, axis]) => {
      const [{ groups, cells }, others] = [cellsOf(sheet, axis, place), axis ? rows : sheet.side];
      const open = ({ cluster }) => [
        "block",
        sheet.number,
        ...(axis ? [cluster.start, place] : [place, cluster.start]),
      ];
      const [[title, name], mean] = [this.heads(sheet, axis, "Its cells"), meanOf(sheet)];
      const key = graph && sheet.additive ? "total" : "mean";
      const reach = groups.reduce((most, x) => Math.max(most, Math.abs(x[key])), 0);
      const share = (x) => Math.max(...x.votes) / x.count;
      const columns = sheet.unordered
        ? [
            ["Commonest", (x) => sheet.levels[highest(x.votes)]],
            barColumn("Share", share, percent, 1),
          ]
        : [
            key === "total"
              ? barColumn("Total", (x) => x.total, written, reach)
              : barColumn(capital(mean.name), (x) => x.mean, mean.text, reach),
          ];
      const largest = !graph
        ? sheet.binary
          ? "Where it has a yes"
          : "Its largest cells"
        : symmetric
          ? "Its links"
          : axis
            ? "Where it receives most from"
            : "Where it sends most";
      const partner = (x) => [
        swatch(others.clusterAt(x.place).number),
        this.itemLink(others, x.place),
      ];
      return [
        (graph || sheet.binary || !sheet.ownUnits) &&
          table(
            sheet.name ? `${largest}: ${sheet.name}` : largest,
            [
              ["Name", (x) => others.nameAt(x.place), partner],
              !sheet.binary && ["Value", (x) => x.value, (x) => sheet.said(x.code)],
            ],
            cells,
            { shown: 5, file: `${largest} ${side.nameAt(place)}` },
          ),
        others.clustered &&
          table(
            title,
            [this.clusterColumn(name, (x) => x.cluster, open), ...columns],
            sheet.unordered ? groups : groups.sort((a, b) => b[key] - a[key]),
            { shown: 6, file: `${title} ${side.nameAt(place)}` },
          ),
      ];
    });
  }

  stays(side, position) {
    const open = (x) =>
      link([swatch(x.number), `${x.number}`], () =>
        this.explorer.visitItem(side.number, position, x.from),
      );
    const columns = [
      ["Cluster", (x) => x.number, open],
      ["From", (x) => shared.times[x.from]],
      ["Until", (x) => shared.times[x.to]],
    ];
    return table("Its clusters over time", columns, new Paths(side.number).stays(position));
  }

  item(number, place) {
    const [{ scene }, side] = [this, this.scene.sides[number]];
    const [cluster, [i]] = [side.clusterAt(place), side.items({ start: place, end: place + 1 })];
    const own = ladder.level === ladder.own && i !== undefined && side.clustered;
    const around = { side, start: Math.max(place - 15, 0), end: Math.min(place + 16, side.size) };
    const group = (x) =>
      x.at(place) >= 0 && [
        `Its ${x === side.classes ? "known class" : x.title} is `,
        this.groupLink(x, x.at(place)),
        ". ",
      ];
    const second = own && side.clusters().find((x) => x.number === side.second[i]);
    return [
      heading(side.numbered && "No. ", shorten(side.nameAt(place), 300)),
      paragraph(
        side.clustered && [
          shared.paths.length ? `At ${scene.title} it is in ` : "It is in ",
          this.clusterLink(cluster, titleOf(cluster).replace("C", "c")),
          own ? `, with a probability of ${side.percent[i]}%. ` : ". ",
        ],
        second && [
          "The next most probable is ",
          this.clusterLink(second, `cluster ${second.number}`),
          ". ",
        ],
        cluster.irrelevant && "It is set aside as irrelevant. ",
        side.groupings.map(group),
        link("Zoom to it", () => this.explorer.zoomTo(around, around)),
      ),
      side.notes && i !== undefined && paragraph(`${side.noteTitle}: `, side.notes[i]),
      side.positions && i !== undefined && this.stays(side, side.positions[i]),
      this.profile(side, place),
      side.clustered && this.members(cluster, "members of its cluster")[0],
    ];
  }

  /** A known class, or a batch. */
  group(number, code) {
    const { rows } = this.scene;
    const grouping = rows.groupings[number];
    const lines = rows
      .byNumber()
      .map((cluster) => ({ cluster, size: new Map(grouping.counts(cluster)).get(code) ?? 0 }));
    const total = sum(lines.map((x) => x.size));
    const members = rows
      .items({ start: 0, end: rows.size })
      .filter((i) => grouping.at(rows.places[i]) === code);
    return [
      heading(swatch(code, "square"), shorten(grouping.names[code], 300)),
      paragraph(
        `This ${grouping.title} has ${whole(total)} of the ${whole(rows.size)} ${rows.noun}.`,
      ),
      table(
        "Its clusters",
        [
          this.clusterColumn("Cluster", (x) => x.cluster),
          ["Members", (x) => x.size],
          barColumn("Share", (x) => x.size / total, percent, 1),
        ],
        lines.filter((x) => x.size).sort((a, b) => b.size - a.size),
      ),
      table("Members", this.itemColumns(rows, { cluster: true }).slice(0, 2), members),
    ];
  }

  topic(number) {
    const { rows, sheets } = this.scene;
    const { shares, levels } = sheets[0].leading.find((x) => x.shares);
    const blocks = rows
      .byNumber()
      .flatMap((row) =>
        sheets[0].side
          .byNumber()
          .map((column) => ({ row, column, share: shares(row, column)[number] })),
      );
    const open = (x) => ["block", 0, x.row.start, x.column.start];
    return [
      heading(`Topic ${shorten(levels[number], 200)}`),
      table(
        "Its words",
        [
          ["Word", (x) => x.word],
          ["Probability", (x) => x.probability, (x) => percent(x.probability)],
        ],
        shared.words.filter((x) => x.topic === number),
      ),
      table(
        "Where it is used",
        [
          this.clusterColumn("Rows", (x) => x.row, open),
          this.clusterColumn("Columns", (x) => x.column, open),
          barColumn("Fitted share", (x) => x.share, percent, 1),
        ],
        blocks.sort((a, b) => b.share - a.share),
      ),
    ];
  }
}

/** A table's column for a measure. `block(line)` gives its two clusters. */
function measureColumn(measure, block, name = measure.name) {
  const [value, text] = [
    (x) => measure.read(...block(x)),
    (x) => measure.text(measure.read(...block(x))),
  ];
  return [name, measure.unordered ? text : value, text];
}

/** A sentence on a measure that its name does not explain. */
function aboutMeasure({ name }) {
  if (name.startsWith("adjusted")) {
    return "An adjusted value is what the model leaves to a block once it has allowed for each row's and column's own size, level or scale, and for any batches or covariates.";
  }
  return {
    "standardised mean":
      "A standardised mean counts each cell in standard deviations from its column's mean.",
    "observed over expected":
      "Observed over expected is 1 where a block's mean is what the means of its two clusters alone predict.",
    "mean level": "A mean level counts the lowest level as 0.",
  }[name];
}
