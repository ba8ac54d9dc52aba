// The blocks, the tree of splits, the criterion, and small charts.

const CRITERIA = {
  elbow: [
    "Elbow",
    "The elbow of a level is what a cluster gained on the way to it, over what one gains after it. Each peak is a level worth a look.",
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
    const names = [...new Set(scene.sheets.flatMap((sheet) => sheet.parameters()))];
    Object.assign(this, {
      scene,
      parameter: names.includes(this.parameter) ? this.parameter : names[0],
    });
    const options = scene.curves ? [] : names.map((name) => [name, shorten(name, 40)]);
    fill(
      this.controls,
      menu("Parameter", options, this.parameter, (parameter) =>
        Object.assign(this, { parameter }).render(),
      ),
    );
    fill(
      this.caption,
      scene.curves
        ? "Each block has its mean curve, and all are on one scale."
        : scene.aboutParameters,
      " Click on a block to open it.",
    );
  }

  render() {
    const { scene } = this;
    const rows = scene.rows.clusters();
    const columns = scene.sheets.flatMap((sheet) =>
      sheet.side.clusters().map((cluster) => ({ sheet, cluster })),
    );
    this.plot.style.height = `${clamp(110 + 26 * rows.length, 240, 640)}px`;
    const roomy = columns.length * 44 < this.plot.clientWidth - 250 && rows.length <= 30;
    const traces = scene.sheets.map((sheet) => {
      const name = sheet.parameters().includes(this.parameter) ? this.parameter : sheet.parameter;
      const [style, own] = [sheet.reader(name), sheet.side.clusters()];
      const grid = (make) => rows.map((row, k) => own.map((column, l) => make(row, column, k, l)));
      const z = grid(scene.curves ? () => 0 : style.read);
      const said = (k, l, length) =>
        style.levels ? label(style.levels[z[k][l]], length) : written(z[k][l]);
      const top = z.flat().reduce((most, x) => Math.max(most, Math.abs(x) || 0), 0) || 1;
      const decimals = clamp(2 - Math.round(Math.log10(top)), 0, 20);
      const brief = (_, __, k, l) =>
        style.levels
          ? fitting(style.levels[z[k][l]] ?? "", (this.plot.clientWidth - 320) / columns.length - 6)
          : written(Number(z[k][l].toFixed(decimals)) + 0);
      return {
        type: "heatmap",
        z,
        x0: columns.findIndex((column) => column.sheet === sheet),
        customdata: grid((row, column) => [sheet.number, row.start, column.start]),
        hovertext: grid(
          (row, column, k, l) =>
            `Block ${row.number}, ${column.number}${scene.curves ? "" : `<br>${label(name)}: ${said(k, l, 40)}`}`,
        ),
        hoverinfo: "text",
        ...(roomy &&
          !scene.curves && { text: grid(brief), texttemplate: "%{text}", textfont: { size: 11 } }),
        ...(roomy && { xgap: 1, ygap: 1 }),
        ...colouring(
          sheet.name ? `${sheet.name}: ${name}` : name,
          z.flat(),
          style,
          sheet.number,
          scene.sheets.length,
        ),
        showscale: !scene.curves,
      };
    });
    if (scene.curves) {
      const frame = (x) => [-0.5, 0.5].map((half) => x.side.clusters().indexOf(x) + half);
      traces.push(blockCurves(scene, ([row, column]) => [frame(column), frame(row)], colourOf(0)));
    }
    const names = (clusters, most, length) => {
      const shown = range(clusters.length).filter(
        (i) => i % Math.ceil(clusters.length / most) === 0,
      );
      const text = (x) => fitting(scene.numbered(x, 3), length);
      return {
        type: "linear",
        tickvals: shown,
        ticktext: shown.map((i) => text(clusters[i])),
        tickfont: { size: 11 },
        showgrid: false,
        ticks: "",
      };
    };
    const layout = {
      height: this.plot.clientHeight,
      plot_bgcolor: FAINT,
      xaxis: {
        ...names(
          columns.map((x) => x.cluster),
          (this.plot.clientWidth - 250) / 13,
          90,
        ),
        range: [-0.5, columns.length - 0.5],
      },
      yaxis: { ...names(rows, 44, 160), range: [rows.length - 0.5, -0.5] },
    };
    this.draw(traces, layout, ([sheet, row, column]) =>
      this.explorer.select({ sheet: scene.sheets[sheet], row, column }),
    );
  }
}

/** A trace of all mean curves on one scale. `frames` gives a block's ends, across and down. */
function blockCurves(scene, frames, color) {
  const [sheet] = scene.sheets;
  const times = Array.from(scene.curves.times, (t) => (typeof t === "number" ? t : Date.parse(t)));
  const blocks = scene.rows
    .clusters()
    .flatMap((row) => sheet.side.clusters().map((column) => [row, column]));
  const curves = blocks.map((block) => sheet.curve(...block));
  const all = Float64Array.from(curves.flat()).sort();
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

  render() {
    const { scene, side } = this;
    const nodes = new Map();
    for (const level of range(scene.depth)) {
      for (const cluster of side.clusters(level)) {
        const key = `${cluster.first} ${cluster.last}`;
        if (!nodes.has(key)) nodes.set(key, { cluster, from: level });
        nodes.get(key).to = level + 1;
      }
    }
    const [bars, at] = [[...nodes.values()], (level) => Math.sqrt(level + 1)];
    const middle = (level) => (at(level) + at(level + 1)) / 2;
    const unit = [
      (this.plot.clientWidth - 16) / (at(scene.depth) - 1),
      (this.plot.clientHeight - 50) / side.size,
    ];
    const annotations = [];
    const colours = bars.map(({ cluster, from, to }) => {
      const present = side.clusterAt(cluster.start);
      const [above, here] = [cluster.size > present.size, cluster.size === present.size];
      const [room, font] = [(at(to) - at(from)) * unit[0] - 6, here ? "bold 11px" : "11px"];
      if (cluster.size * unit[1] > 12 && room > (here ? 8 : 40)) {
        const words = here ? scene.numbered(present, 5) : scene.words(cluster, 5);
        const shown = room > (here ? 65 : 40) ? fitting(words, room, font) : present.number;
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
        customdata: range(bars.length),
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
    for (const level of range(scene.depth)) {
      if (!marked.length || (middle(level) - middle(marked.at(-1))) * unit[0] > 24)
        marked.push(level);
    }
    const layout = {
      hovermode: "closest",
      xaxis: {
        range: [1, at(scene.depth)],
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
          x0: middle(scene.level),
          x1: middle(scene.level),
          y0: 0,
          y1: side.size,
          line: { color: INK, width: 1.5, dash: "dot" },
          opacity: 0.55,
        },
      ],
    };
    this.draw(traces, layout, (i) => {
      const { cluster, from, to } = bars[i];
      this.explorer.select({ side, place: cluster.start }, clamp(scene.level, from, to - 1));
    });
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
    const keys = scene.criteria.map(([key]) => key).slice(scene.sized);
    Object.assign(this, { scene, key: keys.includes(scene.criterion) ? scene.criterion : keys[0] });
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

  render() {
    const { scene, key } = this;
    const [lines, [[leading, counts]]] = [records(scene.criteria), scene.criteria];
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
      points(range(scene.depth), {
        mode: "lines+markers",
        line: { color: colourOf(0), width: 1.5 },
        showlegend: false,
      }),
      points([scene.recommended], {
        name: "Recommended",
        marker: { symbol: "star", size: 14, color: ACCENT },
      }),
      points([scene.level], {
        name: "Shown",
        marker: { symbol: "circle-open", size: 20, color: INK, line: { width: 1.5 } },
      }),
    ];
    const layout = {
      showlegend: true,
      legend: {
        orientation: "h",
        x: 1,
        xanchor: "right",
        y: 1,
        yanchor: "bottom",
        itemclick: false,
        itemdoubleclick: false,
      },
      xaxis: {
        title: { text: `Clusters of ${label(leading === "rows" ? scene.rows.noun : leading)}` },
        dtick: Math.ceil(scene.depth / 12),
      },
      yaxis: {
        title: { text: criterionName(key) },
        exponentformat: "none",
        separatethousands: true,
      },
    };
    this.draw(traces, layout, (level) => this.explorer.move(level));
    fill(
      this.caption,
      (CRITERIA[key] ?? CRITERIA[key.split("_")[0]])?.[1],
      " Click on a point to go to its level.",
    );
  }
}

/** A level's numbers of clusters, in words. */
function sizes(scene, level) {
  const [rows, ...others] = scene.sides
    .filter((side) => side.clustered)
    .map((side) => side.clusters(level).length);
  if (others.length) return `${rows} × ${others.reduce((a, b) => a + b)} clusters`;
  return rows === 1 ? "1 cluster" : `${rows} clusters`;
}

/** A chart that is drawn once it is in the page, and so has a width. */
function chart(title, height, traces, layout) {
  const figure = new Figure(title, height);
  queueMicrotask(() => figure.plot.isConnected && figure.draw(traces, layout));
  return figure.node;
}

/** A line for each `[name, values, colour]`, told apart by their dashes too. */
function lineChart(title, x, series, height = 240) {
  const dashes = ["solid", "dash", "dot", "dashdot"];
  const traces = series.map(([name, y, number], i) => ({
    x: Array.from(x, (value) => (typeof value === "number" ? value : label(value, 40))),
    y: Array.from(y),
    name: label(name),
    mode: "lines",
    line: { color: colourOf(number ?? i), dash: dashes[i % dashes.length] },
  }));
  return chart(title, height, traces, {
    showlegend: series.length > 1,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
  });
}

/** A bar for each `[name, value, colour]`. */
function barChart(title, bars) {
  const trace = {
    type: "bar",
    orientation: "h",
    x: bars.map(([, value]) => value),
    y: range(bars.length),
    marker: { color: bars.map(([, , number]) => colourOf(number)) },
    hovertext: bars.map(([name, value]) => `${label(name, 60)}: ${written(value)}`),
    hoverinfo: "text",
  };
  const yaxis = {
    tickvals: trace.y,
    ticktext: bars.map(([name]) => label(name, 24)),
    range: [bars.length - 0.5, -0.5],
    tickfont: { size: 11 },
    showgrid: false,
    ticklabelstandoff: 4,
  };
  return chart(title, 44 + 17 * bars.length, [trace], { yaxis });
}
