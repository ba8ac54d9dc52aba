// The blocks, the tree of splits, the criterion, the factors, and curves.

const CRITERIA = {
  neighbours: [
    "Neighbours",
    "This is how well the clusters keep each item with those that are most like it, and higher is better.",
  ],
  residuals: [
    "Neighbours",
    "This is how well the clusters keep each item with those that are most like it. The recommended level is the coarsest that leaves no pattern in the cells, and need not be the highest.",
  ],
  icl: ["ICL", "ICL weighs a model's fit against its size, and higher is better."],
  bic: ["BIC", "BIC weighs a model's fit against its size, and higher is better."],
  elbo: ["ELBO", "The ELBO measures the fit alone, so it rises with the number of clusters."],
  held_out: [
    "Held out",
    "This is the mean log-likelihood of cells that the search did not see, and higher is better.",
  ],
  modularity: [
    "Modularity",
    "Modularity is high where similar words share a cluster and others do not.",
  ],
  explained: ["Explained", "This is the share of the scores' variance that lies between clusters."],
};
const criterionName = (key) => CRITERIA[key]?.[0] ?? key.toUpperCase().replace("_", " ");

class BlocksView extends Figure {
  constructor(explorer) {
    super("The blocks", 400);
    this.explorer = explorer;
  }

  show(scene) {
    const names = [...new Set(scene.sheets.flatMap((sheet) => sheet.measures.map((x) => x.name)))];
    Object.assign(this, { scene, name: names.includes(this.name) ? this.name : null });
    const options = names.map((name) => [name, shorten(name, 40)]);
    if (scene.sheets.length > 1) options.unshift([null, "each set's own"]);
    const chosen = this.name ?? (scene.sheets.length > 1 ? null : scene.sheets[0].leading[0].name);
    const change = (name) => Object.assign(this, { name }).render();
    fill(this.controls, !shared.basis && menu("Show", options, chosen, change));
  }

  columns() {
    return this.scene.sheets.flatMap((sheet) => sheet.side.clusters());
  }

  measureOf(sheet) {
    return sheet.measure(this.name) ?? sheet.leading[0];
  }

  click(block) {
    this.explorer.select(["block", ...block]);
  }

  clickName(axis, at) {
    const cluster = (axis === "y" ? this.scene.rows.clusters() : this.columns())[at];
    this.explorer.select(["cluster", cluster.side.number, cluster.start]);
  }

  render() {
    const { rows, sheets } = this.scene;
    this.plot.style.height = `${clamp(150 + 26 * rows.clusters().length, 180 + 100 * Math.min(sheets.length, 4), 680)}px`;
    const curves = `Each block has its ${sheets[0].sums ? "mean" : "fitted"} curve, and all are on one scale.`;
    const about = shared.basis
      ? [curves]
      : new Set(sheets.map((x) => aboutMeasure(this.measureOf(x))));
    fill(this.caption, [...about, "Click on a block to open it."].filter(Boolean).join(" "));
    super.render();
  }

  compose() {
    const [{ scene }, columns] = [this, this.columns()];
    const [rows, narrow] = [scene.rows.clusters(), this.plot.clientWidth < 600];
    const room = (this.plot.clientWidth - (narrow ? 150 : 270)) / columns.length;
    const roomy = room > 44 && rows.length <= 30 && !shared.basis;
    const traces = scene.sheets.map((sheet) => {
      const [measure, own] = [this.measureOf(sheet), sheet.side.clusters()];
      const grid = (make) => rows.map((row, k) => own.map((column, l) => make(row, column, k, l)));
      const z = grid((row, column) => (shared.basis ? 0 : measure.read(row, column)));
      const said = (k, l) =>
        `<br>${label(measure.name, 40)}: ${label(measure.text(z[k][l]) || "no cells", 40)}`;
      const title = sheet.name ? `${sheet.name}: ${measure.name}` : measure.name;
      const brief = (_, __, k, l) => fitting(measure.text(z[k][l]), room - 4, "11px", true);
      return {
        type: "heatmap",
        z,
        x0: columns.indexOf(own[0]),
        customdata: grid((row, column) => [sheet.number, row.start, column.start]),
        hovertext: grid(
          (row, column, k, l) =>
            `Block ${row.number}, ${column.number}${shared.basis ? "" : said(k, l)}`,
        ),
        hoverinfo: "text",
        ...(roomy && {
          text: grid(brief),
          texttemplate: "%{text}",
          textfont: { size: 11 },
          xgap: 1,
          ygap: 1,
        }),
        ...colouring(title, z.flat(), measure, sheet.number, scene.sheets.length),
        showscale: !shared.basis && !(roomy && scene.sheets.length > 1),
      };
    });
    if (shared.basis) {
      const frame = (x) => [-0.5, 0.5].map((half) => x.side.clusters().indexOf(x) + half);
      traces.push(blockCurves(scene, ([row, column]) => [frame(column), frame(row)], colourOf(0)));
    }
    const names = (clusters, most, length, title) => {
      const shown = range(clusters.length).filter(
        (i) => i % Math.ceil(clusters.length / most) === 0,
      );
      return {
        type: "linear",
        tickvals: shown,
        ticktext: shown.map((i) => fitting(scene.numbered(clusters[i], 3), length)),
        tickfont: { size: 11 },
        showgrid: false,
        ticks: "",
        ...(scene.directed && { title: { text: title } }),
      };
    };
    const layout = {
      height: this.plot.clientHeight,
      plot_bgcolor: FAINT,
      xaxis: {
        ...names(columns, (room * columns.length) / 13, Math.max(room - 12, 90), "To"),
        range: [-0.5, columns.length - 0.5],
      },
      yaxis: { ...names(rows, 44, narrow ? 60 : 160, "From"), range: [rows.length - 0.5, -0.5] },
    };
    return { traces, layout };
  }
}

/** A trace of all mean curves on one scale. `frames` gives a block's ends, across and down. */
function blockCurves(scene, frames, color) {
  const [sheet] = scene.sheets;
  const times = timeAxis().map((t) => (typeof t === "number" ? t : Date.parse(t)));
  const blocks = scene.rows
    .clusters()
    .flatMap((row) => sheet.side.clusters().map((column) => [row, column]));
  const curves = blocks.map((block) => curveOf(sheet, ...block));
  const all = Float64Array.from(curves.flat().filter(Number.isFinite)).sort();
  const place = (values, [low, high], [from, to]) => [
    ...values.map(
      (value) => from + (to - from) * (0.07 + (0.86 * (value - low)) / (high - low || 1)),
    ),
    null,
  ];
  const x = blocks.flatMap((block) => place(times, [times[0], times.at(-1)], frames(block)[0]));
  const y = blocks.flatMap((block, i) => place(curves[i], [all.at(-1), all[0]], frames(block)[1]));
  return { x, y, mode: "lines", line: { color, width: 2 }, hoverinfo: "skip", showlegend: false };
}

/** Each cluster is a bar as tall as it is large, from the level that makes it to the one that splits it. */
class TreeView extends Figure {
  constructor(explorer) {
    super("How the clusters split", 460);
    this.explorer = explorer;
    fill(
      this.caption,
      "A bar is a cluster, as tall as it is large, from the level that makes it to the one that splits it. The line is the present level. Click on a bar to open it.",
    );
  }

  show(scene) {
    Object.assign(this, { scene, side: scene.rows });
    const options = scene.sides.filter((side) => side.clustered).map((side) => [side, side.noun]);
    fill(
      this.controls,
      menu("Of the", options, this.side, (side) => Object.assign(this, { side }).render()),
    );
  }

  click([place, from, to]) {
    this.explorer.select(["cluster", this.side.number, place], clamp(ladder.level, from, to - 1));
  }

  compose() {
    const { scene, side } = this;
    const nodes = new Map();
    for (const level of range(ladder.depth)) {
      for (const cluster of side.clusters(level)) {
        const key = `${cluster.first} ${cluster.last}`;
        if (!nodes.has(key)) nodes.set(key, { cluster, from: level });
        nodes.get(key).to = level + 1;
      }
    }
    const [bars, at] = [[...nodes.values()], (level) => Math.sqrt(level + 1)];
    const middle = (level) => (at(level) + at(level + 1)) / 2;
    const unit = [
      (this.plot.clientWidth - 16) / (at(ladder.depth) - 1),
      (this.plot.clientHeight - 50) / side.size,
    ];
    const annotations = [];
    const colours = bars.map(({ cluster, from, to }) => {
      const present = side.clusterAt(cluster.start);
      const [above, here] = [cluster.size > present.size, cluster.size === present.size];
      const [room, font] = [(at(to) - at(from)) * unit[0] - 6, here ? "bold 11px" : "11px"];
      if (cluster.size * unit[1] > 12 && room > (here ? 8 : 40)) {
        const own = here ? scene.numbered(present, 5) : scene.words(cluster, 5);
        const words = cluster.size < side.size ? own : ["All"];
        const shown =
          room > (here ? 65 : 40)
            ? fitting(words, room, font, true) || (here ? present.number : "")
            : present.number;
        annotations.push([
          at(from),
          cluster.start + cluster.size / 2,
          here ? `<b>${shown}</b>` : shown,
        ]);
      }
      return above ? FAINT : tint(colourOf(present.number), here ? 0.55 : 0.22);
    });
    const traces = [
      {
        type: "bar",
        orientation: "h",
        base: bars.map(({ from }) => at(from)),
        x: bars.map(({ from, to }) => at(to) - at(from)),
        y: bars.map(({ cluster }) => cluster.start + cluster.size / 2),
        width: bars.map(({ cluster }) => cluster.size),
        marker: { color: colours, line: { color: "white", width: 1 } },
        customdata: bars.map(({ cluster, from, to }) => [cluster.start, from, to]),
        hovertext: bars.map(
          ({ cluster }) =>
            `${whole(cluster.size)} ${label(side.noun)}<br>${label(scene.describe(cluster, 6), 70)}`,
        ),
        hoverinfo: "text",
      },
      {
        x: annotations.map(([x]) => x + 3 / unit[0]),
        y: annotations.map(([, y]) => y),
        text: annotations.map(([, , text]) => text),
        mode: "text",
        textposition: "middle right",
        textfont: { size: 11 },
        hoverinfo: "skip",
      },
    ];
    const marked = [];
    for (const level of range(ladder.depth)) {
      if (!marked.length || (middle(level) - middle(marked.at(-1))) * unit[0] > 24)
        marked.push(level);
    }
    const layout = {
      hovermode: "closest",
      xaxis: {
        range: [1, at(ladder.depth)],
        showgrid: false,
        tickangle: 0,
        tickvals: marked.map(middle),
        ticktext: marked.map((level) => side.clusters(level).length),
        title: { text: `Clusters of ${label(side.noun)}` },
      },
      yaxis: { range: [side.size, 0], visible: false },
      shapes: [
        {
          type: "line",
          x0: middle(ladder.level),
          x1: middle(ladder.level),
          y0: 0,
          y1: side.size,
          line: { color: INK, width: 1.5, dash: "dot" },
          opacity: 0.55,
        },
      ],
    };
    return { traces, layout };
  }
}

function tint(colour, strength) {
  const channel = (at) =>
    Math.round(255 - strength * (255 - parseInt(colour.slice(at, at + 2), 16)));
  return `rgb(${[1, 3, 5].map(channel)})`;
}

class CriterionView extends Figure {
  constructor(explorer) {
    super("How many clusters", 260);
    this.explorer = explorer;
  }

  show(scene) {
    const keys = ladder.criteria.map(([key]) => key).slice(ladder.sized);
    Object.assign(this, {
      scene,
      key: keys.includes(ladder.criterion) ? ladder.criterion : keys[0],
    });
    fill(
      this.controls,
      menu(
        "Criterion",
        keys.map((key) => [key, criterionName(key)]),
        this.key,
        (key) => Object.assign(this, { key }).render(),
      ),
    );
  }

  click(level) {
    this.explorer.move(level);
  }

  render() {
    fill(
      this.caption,
      (CRITERIA[this.key] ?? CRITERIA[this.key.split("_")[0]])?.[1],
      " Click on a point to go to its level.",
    );
    super.render();
  }

  compose() {
    const { scene, key } = this;
    const [lines, [[leading, counts]]] = [records(ladder.criteria), ladder.criteria];
    const points = (levels, more) => ({
      x: levels.map((level) => counts[level]),
      y: levels.map((level) => lines[level][key]),
      customdata: levels,
      hovertext: levels.map(
        (level) => `${sizes(scene, level)}<br>${criterionName(key)} ${written(lines[level][key])}`,
      ),
      hoverinfo: "text",
      mode: "markers",
      ...more,
    });
    const traces = [
      points(range(ladder.depth), {
        mode: "lines+markers",
        line: { color: colourOf(0), width: 1.5 },
        showlegend: false,
      }),
      points([ladder.recommended], {
        name: "Recommended",
        marker: { symbol: "star", size: 14, color: ACCENT },
      }),
      points([ladder.level], {
        name: "Shown",
        marker: { symbol: "circle-open", size: 20, color: INK, line: { width: 1.5 } },
      }),
    ];
    const layout = {
      showlegend: true,
      legend: { ...LEGEND, x: 1, xanchor: "right" },
      xaxis: {
        title: { text: `Clusters of ${label(leading === "rows" ? scene.rows.noun : leading)}` },
        dtick: Math.ceil(ladder.depth / 12),
      },
      yaxis: { title: { text: criterionName(key) } },
    };
    return { traces, layout };
  }
}

/** The rows on their first two factors. */
class FactorsView extends Figure {
  constructor(explorer) {
    super("The factors", 340);
    this.explorer = explorer;
    fill(
      this.caption,
      "A factor is a way in which rows differ by degrees within their clusters. A point is a row, in the colour of its cluster. Click on one to open it.",
    );
  }

  show(scene) {
    this.scene = scene;
  }

  click(place) {
    this.explorer.select(["item", 0, place]);
  }

  compose() {
    const { rows, factors } = this.scene;
    const [places, { scores }] = [Array.from(factors.places), factors];
    const [numbers, several] = [
      places.map((x) => rows.clusterAt(x).number),
      scores.length > places.length,
    ];
    const trace = {
      x: scores.slice(0, places.length),
      y: several ? scores.slice(places.length, 2 * places.length) : numbers,
      mode: "markers",
      marker: { color: numbers.map(colourOf), size: 7 },
      customdata: places,
      hovertext: places.map((x, i) => `${label(rows.nameAt(x), 60)}, cluster ${numbers[i]}`),
      hoverinfo: "text",
    };
    const yaxis = several
      ? { title: { text: "Factor 2" } }
      : { title: { text: "Cluster" }, dtick: 1 };
    return { traces: [trace], layout: { xaxis: { title: { text: "Factor 1" } }, yaxis } };
  }
}

/** A level's numbers of clusters, in words. Linked tables give those of the table in view. */
function sizes(scene, level) {
  const shapes = scene.sheets.map((sheet) => sheet.shapes[level]);
  const [[rows]] = shapes;
  if (scene.sides[1]?.clustered) return `${rows} × ${sum(shapes.map(([, L]) => L))} clusters`;
  return rows === 1 ? "1 cluster" : `${rows} clusters`;
}

/** The times, as numbers or as dates. */
function timeAxis() {
  return shared.times.map((time) => (Number.isNaN(Number(time)) ? time : Number(time)));
}

/** A line over time for each `[name, values, colour]`, told apart by their dashes too. */
function lineChart(title, series, height = 240) {
  const [figure, dashes] = [new Figure(title, height), ["solid", "dash", "dot", "dashdot"]];
  figure.compose = () => ({
    traces: series.map(([name, y, number], i) => ({
      x: timeAxis(),
      y,
      name: label(name),
      mode: "lines",
      line: { color: colourOf(number ?? i), dash: dashes[i % dashes.length] },
    })),
    layout: keyed(series.length),
  });
  queueMicrotask(() => figure.plot.isConnected && figure.render()); // once it has a width
  return figure.node;
}
