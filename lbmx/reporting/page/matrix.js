// The ordered matrix. Plotly draws and zooms it; the cells in view are binned anew at each move.

const PIXEL = 2; // of the screen, at least, for a bin of cells
const SCALES = {
  values: "Values",
  log: "Log of the values",
  relative: "Observed over expected",
  standard: "Standardised columns",
  blocks: "The blocks",
};
const ASIDE = 0.1; // the most of an axis that irrelevant columns take
const TOUCH = matchMedia("(pointer: coarse)").matches;

/** A side along an axis, from `start`. If `even`, each cluster has the same length. */
class Ruler {
  constructor(side, start, even) {
    const clusters = side.clusters();
    const natural = clusters.map((x) => (even ? 1 : x.size));
    const [kept, aside] = [false, true].map((flag) =>
      sum(natural.filter((_, i) => clusters[i].irrelevant === flag)),
    );
    const squeeze = Math.min(1, (kept * ASIDE) / (1 - ASIDE) / aside) || 1;
    const lengths = natural.map((x, i) => (clusters[i].irrelevant ? x * squeeze : x));
    Object.assign(this, { side, start, end: start + side.size, stretched: even || squeeze < 1 });
    this.edges = [0, ...clusters.map((cluster) => cluster.end)];
    this.drawn = accumulate([0, ...lengths]).map((x) => (x * side.size) / sum(lengths));
  }

  convert(value, from, to) {
    if (!this.stretched) return value;
    const i = clamp(bisect(from, value) - 1, 0, from.length - 2);
    return to[i] + ((value - from[i]) * (to[i + 1] - to[i])) / (from[i + 1] - from[i]);
  }

  coordinate(place) {
    return this.start + this.convert(place, this.edges, this.drawn);
  }

  exact(coordinate) {
    return this.convert(coordinate - this.start, this.drawn, this.edges);
  }

  place(coordinate) {
    return clamp(Math.floor(this.exact(coordinate) + 1e-6), 0, this.side.size - 1);
  }

  /** The pixels that cover a view, the bin that each shows, and the bins' edges in stored cells. */
  grid([from, to], pixels, step) {
    const [low, high] = [Math.max(from, this.start), Math.min(to, this.end)];
    if (low >= high) return null;
    const least = ((to - from) * (to - from > pixels * step ? PIXEL : 1)) / pixels;
    const width = this.stretched ? least : step * Math.ceil(least / step);
    const origin = this.start + Math.floor((low - this.start) / width) * width;
    const [edges, bins] = [[], []];
    for (let i = 0; origin + i * width < high - 1e-6 * width; i++) {
      const cell = Math.floor(this.place(origin + i * width) / step);
      if (cell !== edges.at(-1)) edges.push(cell);
      bins.push(edges.length - 1);
    }
    const end = Math.min(this.exact(origin + bins.length * width), this.side.size);
    edges.push(Math.max(Math.ceil(end / step - 1e-6), edges.at(-1) + 1));
    return { first: origin + width / 2, width, edges, bins, step };
  }
}

/** Ticks for the rulers' clusters in view, and for their items if all the names have room. */
function ticks(scene, rulers, [from, to], pixels, length, least) {
  const [numbers, words, names, unit] = [[], [], [], pixels / (to - from)];
  for (const ruler of rulers) {
    for (const cluster of ruler.side.clusters()) {
      const low = Math.max(ruler.coordinate(cluster.start), from);
      const high = Math.min(ruler.coordinate(cluster.end), to);
      if (low >= high) continue;
      const room = (high - low) * unit;
      if (ruler.side.clustered)
        numbers.push([
          (low + high) / 2,
          cluster.number,
          room,
          ["cluster", ruler.side.number, cluster.start],
        ]);
      const [start, end] = [ruler.place(low), Math.ceil(ruler.exact(high) - 1e-6)];
      if (room / Math.max(ruler.exact(high) - ruler.exact(low), 1e-9) < least) {
        words.push([
          (low + high) / 2,
          fitting(scene.words(cluster, 4), length),
          room,
          scene.signs(cluster, 1)[0]?.selection,
        ]);
        continue;
      }
      for (let place = start; place < end; place++) {
        names.push([
          ruler.coordinate(place + 0.5),
          fitting(ruler.side.nameAt(place), length),
          0,
          ["item", ruler.side.number, place],
        ]);
      }
    }
  }
  const spaced = (marks, gap) => {
    const kept = [];
    for (const mark of marks.toSorted((a, b) => b[2] - a[2])) {
      if (kept.every((other) => Math.abs(other[0] - mark[0]) * unit >= gap)) kept.push(mark);
    }
    const axis = {
      tickvals: kept.map((mark) => mark[0]),
      ticktext: kept.map((mark) => String(mark[1])),
    };
    return { axis, opens: new Map(kept.map((mark) => [mark[0], mark[3]])) };
  };
  return {
    numbers: spaced(numbers, 20),
    words: spaced([...words, ...names], names.length ? 0.99 * least : 16),
  };
}

class MatrixView extends Figure {
  constructor(explorer) {
    super("The matrix", "clamp(440px, 100vh - 230px, 720px)");
    Object.assign(this, { explorer, drag: TOUCH ? false : "zoom" });
    [this.tip, this.cursor] = [
      element("div.tip", { hidden: true, role: "status" }),
      element("div.cursor", { hidden: true }),
    ];
    const keys = "Arrow keys move, + and − zoom, 0 shows all, and Enter opens the block.";
    this.stage = element("div.stage", {
      tabIndex: 0,
      role: "application",
      "aria-label": `Matrix. ${keys}`,
    });
    this.plot.replaceWith((this.key = element("div")), this.stage);
    this.stage.append(this.plot, this.cursor, this.tip);
    this.node.append(
      note(
        TOUCH
          ? "Tap a block or a name to open it, and zoom with the buttons."
          : `Drag to zoom, Shift-drag to pan, and click on a block or a name to open it. ${keys}`,
      ),
    );
    this.stage.onpointermove = (event) =>
      this.point(event.buttons || event.pointerType === "touch" ? null : this.under(event));
    this.stage.onpointerleave = this.stage.onblur = () => this.point(null);
    this.stage.onclick = (event) => this.open(this.under(event));
    // While a finger zooms or pans, plotly keeps its taps from becoming clicks.
    this.stage.onpointerdown = (event) => (this.touched = event);
    this.stage.onpointerup = (event) => {
      const moved = Math.hypot(event.x - this.touched?.x, event.y - this.touched?.y);
      if (event.pointerType === "touch" && this.drag && moved < 8) this.open(this.under(event));
    };
    this.stage.onkeydown = (event) => this.press(event);
    this.stage.onwheel = (event) => {
      if (!event.ctrlKey || !this.under(event)) return;
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.under(event));
    };
  }

  /** Start on a scene. One with the shape of the last keeps its zoom and its settings. */
  show(scene) {
    const extent = [scene.sheets.reduce((sum, x) => sum + x.side.size, 0), scene.rows.size];
    const numbers = scene.sheets.filter((sheet) => sheet.cells && !sheet.levels);
    const counts = (sheet) => sheet.low >= 0 && (sheet.absentIsZero || sheet.values.includes(0));
    const offered = {
      values: scene.sheets[0].cells,
      log:
        numbers.length === scene.sheets.length &&
        numbers.every((sheet) => sheet.low >= 0 && !sheet.binary),
      relative: scene.sheets.length === 1 && numbers.some(counts),
      standard: !scene.graph && numbers.some((sheet) => !sheet.binary),
      blocks: true,
    };
    if (String(extent) !== String(this.extent) || !offered[this.scale]) {
      const [first] = scene.sheets;
      const preferred = {
        standard: scene.sheets.some((sheet) => sheet.ownUnits),
        relative: !scene.graph && !first.binary && first.side.size > 200,
        log: first.absentIsZero && first.high > (15 * first.margins.total) / first.values.length,
        values: true,
        blocks: true,
      };
      this.scale = Object.keys(preferred).find((scale) => preferred[scale] && offered[scale]);
      Object.assign(this, { extent, view: extent.map((size) => [0, size]), even: false, at: null });
    }
    this.scene = scene;
    const details = new Details(this.explorer);
    const key = (grouping) => {
      const names = grouping.names.slice(0, content.colours.distinct.length);
      const entry = (_, code) =>
        element("span", {}, swatch(code, "square"), details.groupLink(grouping, code));
      const more = grouping.names.length - names.length;
      return element(
        "p.classes",
        {},
        element("b", {}, capital(grouping.title)),
        names.map(entry),
        more && `and ${whole(more)} more, in the same colours`,
      );
    };
    fill(this.key, scene.rows.groupings.map(key));
    // The keyboard reaches these by the search, and so gets to the matrix at once.
    for (const name of this.key.querySelectorAll("button")) name.tabIndex = -1;
    const change = (changes) => Object.assign(this, changes).render();
    const even = element("input", { type: "checkbox", checked: this.even });
    even.onchange = () => change({ even: even.checked, view: extent.map((size) => [0, size]) });
    fill(
      this.controls,
      menu(
        "Colour",
        Object.entries(SCALES).filter(([key]) => offered[key]),
        this.scale,
        (scale) => change({ scale }),
      ),
      element("label", {}, even, "Equal clusters"),
      menu(
        "Drag to",
        [...(TOUCH ? [[false, "scroll"]] : []), ["zoom", "zoom"], ["pan", "pan"]],
        this.drag,
        (drag) => change({ drag }),
      ),
      element(
        "span",
        {},
        button("+", () => this.zoom(0.5), "Zoom in"),
        button("−", () => this.zoom(2), "Zoom out"),
        button("All", () => this.zoom(Infinity), "Show the whole matrix"),
      ),
    );
  }

  look(view) {
    this.view = view.map(([low, high], axis) => {
      const span = clamp(
        high - low,
        this.even || this.across.some((x) => x.stretched) ? 1e-4 : 1,
        this.extent[axis],
      );
      const start = span < this.extent[axis] ? clamp(low, 0, this.extent[axis] - span) : 0;
      return [start, start + span];
    });
    this.render();
  }

  zoom(factor, about = this.view.map(([low, high]) => (low + high) / 2)) {
    if (factor === Infinity) return this.look(this.extent.map((size) => [0, size]));
    this.look(
      this.view.map((ends, axis) => ends.map((x) => about[axis] + (x - about[axis]) * factor)),
    );
  }

  /** The coordinates of some places of a side: across (axis 0) or down. */
  span(axis, { side, start, end }) {
    const ruler = axis ? this.down : this.across.find((each) => each.side === side);
    return ruler?.side === side ? [ruler.coordinate(start), ruler.coordinate(end)] : null;
  }

  /** Fill the view with some rows and some columns; with all of a side that is not given. */
  fit(columns, rows) {
    this.look(
      [columns, rows].map(
        (part, axis) => (part && this.span(axis, part)) ?? [0, this.extent[axis]],
      ),
    );
    this.node.scrollIntoView({ block: "nearest" });
  }

  under({ clientX, clientY }) {
    const box = this.box();
    const shares = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    if (shares.some((share) => share < 0 || share >= 1)) return null;
    return this.view.map(([low, high], axis) => low + shares[axis] * (high - low));
  }

  cellAt([x, y]) {
    const number = Math.max(
      this.across.findLastIndex((ruler) => ruler.start <= x),
      0,
    );
    const [sheet, across] = [this.scene.sheets[number], this.across[number]];
    return { sheet, across, row: this.down.place(y), column: across.place(x) };
  }

  open(at) {
    if (!at) return;
    const { sheet, row, column } = this.cellAt(at);
    this.explorer.select(["cell", sheet.number, row, column]);
  }

  clickName(axis, at) {
    const selection = this.opens[axis]?.get(at);
    if (selection) this.explorer.select(selection);
  }

  /** Say what lies at a point. */
  point(at, marked = false) {
    [this.tip.hidden, this.cursor.hidden] = [!at, !(at && marked)];
    if (!at) return;
    const [{ sheet, row, column }, { rows }] = [this.cellAt(at), this.scene];
    const name = (side, place, end) => {
      const known = side.groupings
        .filter((x) => x.at(place) >= 0)
        .map((x) => `, ${x.title} ${shorten(x.names[x.at(place)], 40)}`);
      const more = side.clustered && ` in cluster ${side.clusterAt(place).number}${known.join("")}`;
      return element(
        "div",
        {},
        this.scene.directed && end,
        element("b", {}, side.numbered && "No. ", shorten(side.nameAt(place), 60)),
        element("small", {}, more),
      );
    };
    const [measure] = sheet.leading;
    const value = measure.read(rows.clusterAt(row), sheet.side.clusterAt(column));
    const kind =
      !sheet.cells || sheet.exact ? "Value" : `Bin of ${sheet.steps.map(whole).join(" × ")} cells`;
    const what = `${kind}${shared.basis ? " (mean of the curve)" : ""}: `;
    fill(
      this.tip,
      name(rows, row, "From "),
      name(sheet.side, column, "To "),
      sheet.cells &&
        element("div", {}, what, element("b", {}, sheet.said(sheet.valueAt(row, column)))),
      element("small", {}, `Block's ${measure.name}: ${measure.text(value)}`),
    );
    const [box, stage] = [this.box(), this.stage.getBoundingClientRect()];
    const [x, y] = this.view.map(([low, high], axis) => (at[axis] - low) / (high - low));
    const [left, top] = [
      box.left - stage.left + x * box.width,
      box.top - stage.top + y * box.height,
    ];
    for (const node of [this.tip, this.cursor])
      Object.assign(node.style, { left: `${left}px`, top: `${top}px` });
    this.tip.style.translate = [x, y]
      .map((share) => (share < 0.55 ? "14px" : "calc(-100% - 14px)"))
      .join(" ");
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const inside = this.at?.every((x, axis) => x >= this.view[axis][0] && x < this.view[axis][1]);
    const at = inside ? this.at : this.view.map(([low, high]) => (low + high) / 2);
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] }[
      event.key
    ];
    const factor = { "+": 0.5, "=": 0.5, "-": 2, 0: Infinity }[event.key];
    if (move) {
      const [axis, sign] = move;
      const [low, high] = this.view[axis];
      const cell = this.cellAt(at);
      const [ruler, place] = axis ? [this.down, cell.row] : [cell.across, cell.column];
      const [next, far] = [
        ruler.coordinate(place + 0.5 + sign),
        at[axis] + (sign * (high - low)) / 50,
      ];
      at[axis] = clamp(
        sign > 0 ? Math.max(next, far) : Math.min(next, far),
        1e-3,
        this.extent[axis] - 1e-3,
      );
      const shift = at[axis] < low || at[axis] >= high ? at[axis] - (low + high) / 2 : 0;
      if (shift) this.look(this.view.with(axis, [low + shift, high + shift]));
    } else if (factor) this.zoom(factor, at);
    else if (event.key === "Enter" || event.key === " ") this.open(at);
    else return;
    event.preventDefault();
    this.point((this.at = at), true);
  }

  heatmap(sheet, across, pixels, slots) {
    const { rows } = this.scene;
    const plain = sheet.levels || (this.scale === "standard" && sheet.binary);
    const scale = this.scale !== "blocks" && plain ? "values" : this.scale;
    const steps = scale === "blocks" ? [1, 1] : sheet.steps;
    const [x, y] = [
      across.grid(this.view[0], pixels[0], steps[1]),
      this.down.grid(this.view[1], pixels[1], steps[0]),
    ];
    if (!x) return [];
    let [values, style, title] = [null, { ...sheet, centre: scale === "standard" }, null];
    if (scale === "blocks") {
      [style, title] = [sheet.leading[0], sheet.leading[0].name];
      const columns = x.edges.slice(0, -1).map((place) => sheet.side.clusterAt(place));
      const line = (row) => {
        const found = new Map(
          sheet.side.clusters().map((column) => [column, style.read(row, column)]),
        );
        return columns.map((column) => found.get(column));
      };
      const lines = new Map(rows.clusters().map((row) => [row, line(row)]));
      values = y.edges.slice(0, -1).map((place) => lines.get(rows.clusterAt(place)));
    } else {
      values = sheet.means(y.edges, x.edges, scale);
      if (scale === "log")
        values = values.map((line) => line.map((value) => Math.log10(1 + value)));
      title = {
        values: "value",
        log: "log10(1 + value)",
        relative: "observed / expected",
        standard: "standard deviations",
      }[scale];
      const merged = [y, x].map(
        (grid) => (grid.step * (grid.edges.at(-1) - grid.edges[0])) / (grid.edges.length - 1),
      );
      if (merged.some((count) => count > 1)) this.merged = merged.map(Math.round);
      if (scale === "values" && sheet.binary && this.merged)
        [style, title] = [meanOf(sheet), meanOf(sheet).name];
      else if (scale === "values" && sheet.binary)
        [style, title] = [{ levels: ["no", "yes"] }, this.scene.graph ? "linked" : ""];
    }
    const z = y.bins.map((i) => x.bins.map((j) => values[i][j]));
    const all = z.flat();
    this.gaps ||= all.some(Number.isNaN);
    // A block counts once, or a small one would be left out of the scale as extreme.
    const seen = scale === "blocks" ? [...new Set(all)] : all;
    const colours = colouring(sheet.name || title, seen, style, sheet.number, slots);
    // Or else a single count in a rare column would set the scale.
    if (scale === "relative") colours.zmax = Math.min(colours.zmax, 8);
    if (style.levels?.[1] === "yes" && sheet.binary) {
      const [no, yes] = [0, -2].map((at) => content.colours.sequential.at(at));
      Object.assign(colours, {
        colorscale: [
          [0, no],
          [0.5, no],
          [0.5, yes],
          [1, yes],
        ],
        zmin: -0.5,
        zmax: 1.5,
      });
      Object.assign(colours.colorbar, {
        len: Math.min(colours.colorbar.len, 0.15),
        outlinewidth: 0.5,
      });
    }
    return [{ type: "heatmap", z, x0: x.first, dx: x.width, y0: y.first, dy: y.width, ...colours }];
  }

  /** The known classes and the batches beside the rows. A saved image needs their key inside it. */
  strips(pixels) {
    const y = this.down.grid(this.view[1], pixels * PIXEL, 1);
    return this.scene.rows.groupings.flatMap((grouping, x0) => {
      const z = y.bins.map((i) => [
        grouping.counts({ start: y.edges[i], end: y.edges[i + 1] })[0]?.[0] ?? NaN,
      ]);
      const colours = colouring("", [], { levels: grouping.names, unordered: true }, 0, 1);
      const keys = grouping.names
        .slice(0, saving ? content.colours.distinct.length : 0)
        .map((name, code) => ({
          name: label(grouping.title === "class" ? name : `${grouping.title} ${name}`),
          x: [null],
          y: [null],
          mode: "markers",
          marker: { color: colourOf(code), symbol: "square", size: 10 },
        }));
      return [
        {
          type: "heatmap",
          xaxis: "x3",
          z,
          x0,
          y0: y.first,
          dy: y.width,
          ...colours,
          colorbar: {},
          showscale: false,
        },
        ...keys,
      ];
    });
  }

  shapes(dark) {
    const [width, height] = this.extent;
    const level = (y) => `M0,${y}L${width},${y}`;
    const upright = (x) => `M${x},0L${x},${height}`;
    const cuts = (ruler) =>
      ruler.side.clustered ? ruler.edges.slice(1, -1).map((place) => ruler.coordinate(place)) : [];
    const lines = [...cuts(this.down).map(level), ...this.across.flatMap(cuts).map(upright)];
    const sets = this.across.slice(1).map((ruler) => upright(ruler.start));
    const path = (parts, line) =>
      parts.length ? [{ type: "path", path: parts.join(""), line }] : [];
    const chosen = this.explorer.outlines().flatMap(([columns, rows]) => {
      const [x0, x1] = (columns && this.span(0, columns)) ?? [0, width];
      const [y0, y1] = (rows && this.span(1, rows)) ?? [0, height];
      const outline = (color, width) => ({ type: "rect", x0, x1, y0, y1, line: { color, width } });
      return [outline("white", 4), outline(dark ? INK : ACCENT, 2)];
    });
    const thin = { color: `rgba(28, 35, 41, ${lines.length > 40 ? 0.35 : 0.6})`, width: 0.8 };
    const around = { xref: "x domain", yref: "y domain", x0: 0, x1: 1, y0: 0, y1: 1 };
    const frame = { type: "rect", ...around, line: { color: INK, width: 1 } };
    return [...path(lines, thin), frame, ...path(sets, { color: INK, width: 2.5 }), ...chosen];
  }

  compose() {
    const { scene, view } = this;
    let start = 0;
    this.down = new Ruler(scene.rows, 0, this.even);
    this.across = scene.sheets.map(
      ({ side }) => new Ruler(side, (start += side.size) - side.size, this.even),
    );
    const classes = scene.rows.groupings.length;
    const narrow = this.plot.clientWidth < 600;
    const worded = (side) =>
      !side.numbered ||
      side.classes ||
      (side === scene.rows && scene.marked.size && !scene.sides[1].numbered);
    const margin = {
      l: worded(scene.rows) && !narrow ? 150 : 56,
      r: narrow ? 70 : 96,
      t: scene.directed ? 40 : 22,
      b: worded(scene.sheets[0].side) ? 92 : 44,
    };
    const pixels = [
      this.plot.clientWidth - margin.l - margin.r,
      this.plot.clientHeight - margin.t - margin.b,
    ].map((x) => Math.max(x, 100));
    const x = ticks(scene, this.across, view[0], pixels[0], 1.25 * margin.b - 14, 13);
    const y = ticks(scene, [this.down], view[1], pixels[1], margin.l - 10, 10);
    this.merged = this.gaps = null;
    const traces = scene.sheets.flatMap((sheet, i) =>
      this.heatmap(sheet, this.across[i], pixels, scene.sheets.length),
    );
    if (shared.basis) {
      const frames = ([row, column]) => [this.span(0, column), this.span(1, row)];
      traces.push(blockCurves(scene, frames, INK));
    }
    const dark = traces.some((trace) => trace.zmin < 0);
    const axis = {
      type: "linear",
      showgrid: false,
      zeroline: false,
      fixedrange: false,
      automargin: false,
      tickfont: { size: 11 },
    };
    const end = (text) => scene.directed && { title: { text, standoff: 2, font: { size: 12 } } };
    this.opens = { x: x.words.opens, y: y.words.opens, x2: x.numbers.opens, y2: y.numbers.opens };
    const strip = (classes * 12) / pixels[0];
    const layout = {
      margin,
      dragmode: this.drag,
      hovermode: false,
      plot_bgcolor: content.colours.missing,
      xaxis: {
        ...axis,
        range: [...view[0]],
        domain: [classes ? strip + 5 / pixels[0] : 0, 1],
        tickangle: 50,
        ...x.words.axis,
        tickfont: { size: 10 },
      },
      yaxis: {
        ...axis,
        range: view[1].toReversed(),
        ...y.words.axis,
        ...end("From"),
        anchor: classes ? "x3" : "x",
      },
      xaxis2: {
        ...axis,
        overlaying: "x",
        matches: "x",
        side: "top",
        tickangle: 0,
        ...x.numbers.axis,
        ...end("To"),
      },
      yaxis2: {
        ...axis,
        overlaying: "y",
        matches: "y",
        side: "right",
        anchor: "x",
        ...y.numbers.axis,
      },
      shapes: this.shapes(dark),
      showlegend: saving,
      legend: { orientation: "h", x: 0, y: 1.05, yanchor: "bottom", font: { size: 11 } },
    };
    if (classes) {
      layout.xaxis3 = {
        domain: [0, strip],
        range: [-0.5, classes - 0.5],
        visible: false,
        fixedrange: true,
      };
      traces.push(...this.strips(pixels[1]));
    }
    traces.push({ x: [], y: [], xaxis: "x2", yaxis: "y2", showlegend: false }); // or these axes go undrawn
    return { traces, layout };
  }

  render() {
    if (super.render()) {
      this.plot.on("plotly_relayout", (event) => {
        if (event["xaxis.autorange"]) return this.zoom(Infinity);
        const { xaxis, yaxis } = this.plot.layout;
        this.look([xaxis.range, yaxis.range.toReversed()]);
      });
    }
    fill(this.caption, this.budget().join(" "));
  }

  /** What is in view, and what the page and the screen have averaged. */
  budget() {
    const { sheets, sides, rows } = this.scene;
    const count = (ruler, [low, high]) =>
      Math.max(
        0,
        Math.ceil(ruler.exact(Math.min(high, ruler.end)) - 1e-6) -
          Math.floor(ruler.exact(Math.max(low, ruler.start)) + 1e-6),
      );
    const columns = this.across.reduce((sum, ruler) => sum + count(ruler, this.view[0]), 0);
    const binned = sheets.find((sheet) => sheet.cells && !sheet.exact);
    const how = sheets.every((sheet) => sheet.unordered) ? "commonest value" : "mean";
    return [
      `In view: ${whole(count(this.down, this.view[1]))} of ${whole(rows.size)} rows and ${whole(columns)} of ${whole(this.extent[0])} columns.`,
      this.merged && `A spot is the ${how} of about ${this.merged.map(whole).join(" × ")} cells.`,
      this.merged && !binned && "Zoom in to see each cell.",
      binned &&
        `To stay under 10 MB, the page holds bins of ${binned.steps.map(whole).join(" × ")} cells, so zooming shows no finer detail.`,
      this.scene.directed && "A link runs from its row to its column.",
      this.gaps && "Grey is missing.",
      sides.some((side) => side.clusters().some((x) => x.irrelevant)) &&
        "Irrelevant columns take at most a tenth of the width.",
      !sheets[0].cells && "The page was made without the data, so it shows the fitted blocks.",
      ...sides.map(
        (side) =>
          side.listed < side.size &&
          `It names ${whole(side.listed)} of the ${whole(side.size)} ${side.noun}: the most typical and the least sure.`,
      ),
      ladder.level < ladder.depth - 1 &&
        this.scale !== "blocks" &&
        "The order follows the finer levels too, so a patch inside a block may be noise.",
      shared.basis &&
        "A cell's colour is the mean of its curve, and each block has its mean curve drawn on it.",
      this.scale === "relative" &&
        "Expected is what the totals of the rows and columns alone predict.",
    ].filter(Boolean);
  }
}
