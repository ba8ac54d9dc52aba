// Elements, tables and figures. A user's text enters the page as a text node, or through `label`.

const [INK, FAINT, ACCENT] = ["#1c2329", "#e3e7ea", "#d55e00"];
const REACH = 25; // pixels, from a click to the mark that it means
const FONT = "system-ui, sans-serif";
const LEGEND = {
  orientation: "h",
  y: 1,
  yanchor: "bottom",
  traceorder: "normal",
  itemclick: false,
  itemdoubleclick: false,
};
const colourOf = (number) => content.colours.distinct[number % content.colours.distinct.length];
/** A key to so many traces, unless their colours repeat. It would then only crowd the plot out. */
const keyed = (count) => ({
  showlegend: count > 1 && count <= content.colours.distinct.length,
  legend: LEGEND,
});
const whole = (number) => number.toLocaleString("en");
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function written(value, digits = 3) {
  if (typeof value !== "number") return value ?? "";
  if (Number.isNaN(value)) return "";
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return whole(value);
  const magnitude = Math.ceil(Math.log10(Math.abs(value)));
  if (magnitude < -9 || magnitude > 15) return value.toExponential(digits - 1);
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, magnitude) });
}

/** Two digits, and more where those would make a share look like all. */
function percent(share) {
  if (Number.isNaN(share)) return "";
  const digits = share >= 0.995 && share < 1 ? 1 + Math.ceil(-Math.log10(1 - share)) : 2;
  return `${written(Number((100 * share).toPrecision(Math.min(digits, 7))), 7)}%`;
}

function shorten(text, length) {
  const letters = [
    ...String(text)
      .toWellFormed()
      .replace(/[\p{Cc}\s\ufffe\uffff]+/gu, " "),
  ];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : letters.join("");
}

let saving = false; // while it is true, labels keep whole names

/** Text for plotly, which would take tags in it for markup, and dollars for a formula. */
function label(text, length = 28) {
  return shorten(text, saving ? 300 : length).replace(
    /[&<>%$]/g,
    (letter) => `&#${letter.charCodeAt(0)};`,
  );
}

const pen = document.createElement("canvas").getContext("2d");

function widthOf(text, font = "11px") {
  pen.font = `${font} ${FONT}`;
  return pen.measureText(text).width;
}

/**
 * A label that is at most so many pixels wide. Of several words, it has those that fit whole.
 * In a saved image the first is never cut: it takes more room or, if `boxed`, is left out.
 */
function fitting(words, pixels, font, boxed = false) {
  words = [words].flat();
  while (words.length > 1 && widthOf(words.join(", "), font) > pixels) words.pop();
  const text = words.join(", ");
  if (saving) return boxed && widthOf(text, font) > pixels ? "" : label(text);
  let length = Math.min([...text].length, Math.ceil(pixels / 3));
  for (let width; length > 1 && (width = widthOf(shorten(text, length), font)) > pixels;) {
    length = Math.min(length - 1, Math.ceil((length * pixels) / width));
  }
  return label(text, Math.max(length, 1));
}

/** `element("p.note", { title }, ...children)`. Keys with a dash, and `role`, are attributes. */
function element(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (/-|^role$/.test(key)) node.setAttribute(key, value);
    else node[key] = value;
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const note = (...text) => element("p.note", {}, text);
const link = (text, onclick) => element("button.link", { onclick }, text);
const button = (text, onclick, name = text) =>
  element("button", { onclick, title: name, "aria-label": name }, text);

/** A cluster's colour is a disc, and a class's a square. */
function swatch(number, shape = "disc") {
  const node = element(`i.swatch.${shape}`);
  node.style.background = colourOf(number);
  return node;
}

/** A menu of `[value, text]` pairs, with its label; nothing if there is no choice. */
function menu(name, options, value, change) {
  if (options.length < 2) return null;
  const node = element(
    "select",
    { "aria-label": name },
    options.map(([, text]) => new Option(text)),
  );
  node.selectedIndex = options.findIndex((option) => option[0] === value);
  node.onchange = () => change(options[node.selectedIndex][0]);
  return element("label", {}, name, " ", node);
}

function download(address, title, suffix) {
  const name = title
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 80);
  element("a", { href: address, download: `${name}.${suffix}` }).click();
}

/** A field of CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it. */
function field(value) {
  if (typeof value === "number") {
    const single = !Number.isInteger(value) && Math.fround(value) === value;
    return Number.isNaN(value) ? "" : String(single ? Number(value.toPrecision(7)) : value);
  }
  let text = String(value ?? "").replace(/\r\n?/g, "\n");
  if (/^(?![-+]\d*\.?\d+(?:[eE][-+]?\d+)?$)\s*[-+=@]|^\t/.test(text)) text = `'${text}`;
  return /[",;\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveCsv(title, columns, lines) {
  const text = (line) => `${columns.map(([, value]) => field(value(line))).join(",")}\n`;
  const head = `\ufeff${columns.map(([name]) => field(name)).join(",")}\n`;
  const file = new Blob([head, Array.from(lines, text).join("")], { type: "text/csv" });
  const address = URL.createObjectURL(file);
  download(address, title, "csv");
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/**
 * A table that shows `shown` lines at first and no empty column, and downloads whole.
 * A column is `[name, value of a line, node for a line, "text" or "number"]`; the last two are optional.
 */
function table(title, given, lines, { shown = 8, file = title, about } = {}) {
  if (!lines.length) return null;
  const all = given.filter(Boolean);
  const columns = all.filter(([, value], j) => !j || lines.some((x) => written(value(x)) !== ""));
  const kinds = columns.map(
    ([, value, , kind], j) =>
      kind ?? (j && typeof value(lines[0]) === "number" ? "number" : "text"),
  );
  const cell = (line, [, value, node], j) =>
    element(`td.${kinds[j]}`, {}, node ? node(line) : written(value(line)));
  const [body, more] = [element("tbody"), link("", () => extend(100))];
  function extend(count) {
    const next = Array.from(lines.slice(body.rows.length, body.rows.length + count));
    body.append(
      ...next.map((line) =>
        element(
          "tr",
          {},
          columns.map((x, j) => cell(line, x, j)),
        ),
      ),
    );
    more.textContent = `Show more (${whole(lines.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === lines.length;
  }
  extend(lines.length <= shown + 2 ? lines.length : shown);
  const head = columns.map(([name], j) => element(`th.${kinds[j]}`, { scope: "col" }, name));
  const save = button("CSV", () => saveCsv(file, all, lines), `Download CSV: ${title}`);
  return element(
    "section.table",
    { "aria-label": title },
    element("div.bar", {}, element("h3", {}, title), save),
    about && note(about),
    element(
      "div.wide",
      {},
      element("table", {}, element("thead", {}, element("tr", {}, head)), body),
    ),
    more,
  );
}

/** A column of numbers, each over a bar that is full at `reach`. */
function barColumn(name, value, text, reach) {
  const node = (line) => {
    const bar = element(value(line) < 0 ? "span.meter.below" : "span.meter", {}, text(value(line)));
    bar.style.setProperty("--share", `${(100 * Math.abs(value(line))) / reach || 0}%`);
    return bar;
  };
  return [name, value, node];
}

function merged(base, changes) {
  const isPlain = (value) => value?.constructor === Object;
  const entries = Object.entries(changes).map(([key, value]) => [
    key,
    isPlain(value) && isPlain(base[key]) ? merged(base[key], value) : value,
  ]);
  return { ...base, ...Object.fromEntries(entries) };
}

/** A trace's cells, bars or points, each with its `customdata` and its ends across and down. */
function marksOf({ type, customdata, x, y, x0, base, width, orientation }) {
  const around = (middle, length) => [middle - length / 2, middle + length / 2];
  return customdata.flatMap((data, i) => {
    if (type === "heatmap")
      return data.map((cell, j) => ({ data: cell, ends: [around(x0 + j, 1), around(i, 1)] }));
    if (type !== "bar") return { data, ends: [around(x[i], 0), around(y[i], 0)] };
    if (orientation === "h")
      return { data, ends: [[base[i], base[i] + x[i]], around(y[i], width[i])] };
    return y[i] ? { data, ends: [around(i, width), [base[i], base[i] + y[i]]] } : [];
  });
}

/**
 * A plot under its title, its controls and its downloads. `compose()` gives its traces and layout.
 * `click` gets a point's `customdata`, and `clickName` the axis and the place of a tick's label.
 */
class Figure {
  constructor(title, height) {
    this.plot = element("div.plot", { role: "img", "aria-label": title });
    this.plot.style.height = typeof height === "number" ? `${height}px` : height;
    [this.controls, this.caption] = [element("span.controls"), note()];
    const save = (format) => async () => download(await this.image(format), title, format);
    const saves = ["PNG", "SVG"].map((x) =>
      button(x, save(x.toLowerCase()), `Download ${x}: ${title}`),
    );
    const bar = element(
      "div.bar",
      {},
      element("h3", {}, title),
      this.controls,
      element("span", {}, saves),
    );
    this.node = element("section.figure", { "aria-label": title }, bar, this.plot, this.caption);
    this.plot.classList.toggle("named", Boolean(this.clickName));
    this.plot.addEventListener("click", (event) => {
      const tick = event.target.closest?.('[class$="tick"]');
      if (tick) this.clickName?.(tick.classList[0].replace("tick", ""), tick.__data__.x);
      else if (this.click) this.pick(event);
    });
  }

  /** The frame of the data, on the screen. */
  box() {
    return this.plot.querySelector('.nsewdrag[data-subplot="xy"]').getBoundingClientRect();
  }

  /** Click on the nearest mark. Plotly's own clicks need a hover first, and take scrolls for taps. */
  pick({ clientX, clientY }) {
    const [box, { xaxis, yaxis }] = [this.box(), this.plot.layout];
    const shares = [(clientX - box.left) / box.width, (box.bottom - clientY) / box.height];
    if (shares.some((share) => share < 0 || share > 1)) return;
    const ranges = [xaxis.range, yaxis.range];
    const point = ranges.map(([low, high], i) => low + shares[i] * (high - low));
    const units = ranges.map(([low, high], i) => [box.width, box.height][i] / Math.abs(high - low));
    let [least, nearest] = [REACH, undefined];
    for (const { data, ends } of this.plot.data.filter((x) => x.customdata).flatMap(marksOf)) {
      const gaps = ends.map(
        ([low, high], i) => units[i] * Math.max(low - point[i], point[i] - high, 0),
      );
      if (Math.hypot(...gaps) < least) [least, nearest] = [Math.hypot(...gaps), data];
    }
    if (nearest !== undefined) this.click(nearest);
  }

  figure() {
    const { traces, layout } = this.compose();
    const numbers = { exponentformat: "none", separatethousands: true };
    const axis = () => ({
      gridcolor: FAINT,
      zeroline: false,
      fixedrange: true,
      automargin: true,
      ...numbers,
    });
    const base = {
      font: { family: FONT, size: 12, color: INK },
      margin: { l: 8, r: 8, t: 8, b: 8 },
      hoverlabel: { bgcolor: INK, bordercolor: INK, font: { color: "white" }, align: "left" },
      colorway: content.colours.distinct,
      showlegend: false,
      dragmode: false, // so that a finger scrolls the page
      xaxis: axis(),
      yaxis: axis(),
    };
    return { data: traces, layout: merged(base, layout) };
  }

  /** The figure as it is shown, made larger by what its whole names need. */
  async image(format) {
    saving = true;
    const { data, layout } = this.figure();
    saving = false;
    const size = { l: Math.max(this.plot.clientWidth, 700), b: this.plot.clientHeight };
    for (const [edge, axis] of Object.entries({ l: layout.yaxis, b: layout.xaxis })) {
      const texts = (axis.ticktext ?? []).map((text) => String(text).replace(/&#\d+;/g, "&"));
      const needed = Math.max(0, ...texts.map((text) => widthOf(text, "12px"))) + 45;
      if (!this.clickName || needed <= layout.margin[edge]) continue;
      size[edge] += needed - layout.margin[edge];
      layout.margin[edge] = needed;
      if (edge === "b") axis.tickangle = 90;
    }
    const levels = data.flatMap((trace) => trace.colorbar?.ticktext ?? []);
    size.l += Math.max(0, ...levels.map((text) => widthOf(text)));
    const options = { format, width: size.l, height: size.b, scale: format === "png" ? 2 : 1 };
    return Plotly.toImage({ data, layout: { ...layout, width: size.l, height: size.b } }, options);
  }

  render() {
    const [{ data, layout }, first] = [this.figure(), !this.plot.data];
    Plotly.react(this.plot, data, layout, {
      displayModeBar: false,
      showTips: false,
      doubleClick: "autosize",
    });
    return first;
  }
}

/** The colours of a heat map, and their key in slot `slot` of `slots`. */
function colouring(title, values, { levels, unordered, centre, text }, slot, slots) {
  const colorbar = {
    title: { text: label(title, 44 / Math.sqrt(slots)), side: "right", font: { size: 11 } },
    thickness: 10,
    outlinewidth: 0,
    tickfont: { size: 10 },
    len: Math.min(1 / slots, unordered ? 1 : 0.6),
    y: 1 - slot / slots,
    yanchor: "top",
    x: 1,
    xpad: 26,
    ypad: 5,
    exponentformat: "none",
    separatethousands: true,
    ...(text === percent && { tickformat: "~%" }),
  };
  const spread = (stops) => stops.map((colour, i) => [i / (stops.length - 1), colour]);
  const { sequential, diverging } = content.colours;
  if (levels) {
    const count = levels.length;
    const ticks = range(count <= 30 ? count : 0);
    Object.assign(colorbar, { tickvals: ticks, ticktext: ticks.map((i) => label(levels[i], 22)) });
    if (!unordered) return { colorbar, colorscale: spread(sequential), zmin: 0, zmax: count - 1 };
    const steps = range(count).flatMap((i) => [i, i + 1].map((x) => [x / count, colourOf(i)]));
    colorbar.len = Math.min(colorbar.len, 0.1 + 0.05 * count);
    return { colorbar, colorscale: steps, zmin: -0.5, zmax: count - 0.5 };
  }
  // A few extreme values do not set the scale of a large picture.
  const stride = Math.ceil(values.length / 20_000) | 1;
  const seen = Float64Array.from(
    values.filter((x, i) => i % stride === 0 && Number.isFinite(x)),
  ).sort();
  const zeros = seen[0] === 0 ? bisect(seen, 0) : 0;
  const trim = seen.length > 1000 ? Math.floor((seen.length - zeros) * (zeros ? 0.04 : 0.01)) : 0;
  let [zmin, zmax] = [zeros ? 0 : (seen[trim] ?? 0), seen.at(-1 - trim) ?? 1];
  // Nor do differences that are only rounding.
  if (zmax - zmin <= 1e-5 * Math.abs(zmax))
    [zmin, zmax] = [Math.min(0, seen[0]), Math.max(0, seen.at(-1)) || 1];
  if (!centre && zmin >= 0 === zmax >= 0)
    return { colorbar, colorscale: spread(sequential), zmin, zmax };
  const reach = Math.max(-zmin, zmax);
  return { colorbar, colorscale: spread(diverging), zmin: -reach, zmax: reach };
}
