// Elements, tables and figures. A user's text enters the page as a text node, or through `label`.

const content = JSON.parse(document.getElementById("content").textContent);
const [INK, FAINT, ACCENT] = ["#1c2329", "#e3e7ea", "#d55e00"];
const FONT = "system-ui, sans-serif";
const colourOf = (number) => content.colours.distinct[number % content.colours.distinct.length];
const whole = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(share && share < 0.095 ? 1 : 0)}%`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function written(value, digits = 3) {
  if (typeof value !== "number") return value ?? "";
  if (Number.isNaN(value)) return "";
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return whole(value);
  const magnitude = Math.ceil(Math.log10(Math.abs(value)));
  if (magnitude < -4 || magnitude > 15) return value.toExponential(digits - 1);
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, magnitude) });
}

function shorten(text, length) {
  const letters = [
    ...String(text)
      .toWellFormed()
      .replace(/[\p{Cc}\s\ufffe\uffff]+/gu, " "),
  ];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : letters.join("");
}

/** Text for plotly, which would take tags in it for markup, and dollars for a formula. */
function label(text, length = 28) {
  return shorten(text, length).replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

const pen = document.createElement("canvas").getContext("2d");

function widthOf(text, font = "11px") {
  pen.font = `${font} ${FONT}`;
  return pen.measureText(text).width;
}

/** A label that is at most so many pixels wide. Of several words, it has those that fit whole. */
function fitting(words, pixels, font) {
  words = [words].flat();
  while (words.length > 1 && widthOf(words.join(", "), font) > pixels) words.pop();
  const text = words.join(", ");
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
 * A table that shows `shown` lines at first, and downloads whole.
 * A column is `[name, value of a line, node for a line]`; the last is optional.
 */
function table(title, columns, lines, { shown = 8, file = title, about } = {}) {
  columns = columns.filter(Boolean);
  if (!lines.length) return null;
  const kinds = columns.map(([, value], j) =>
    j && typeof value(lines[0]) === "number" ? "number" : "text",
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
  const save = button("CSV", () => saveCsv(file, columns, lines), `Download CSV: ${title}`);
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

/** A table that Python made, with its own columns. */
function frame(title, columns, keep, options) {
  const fields = columns.map(([name]) => [name, (line) => line[name]]);
  return table(title, fields, records(columns, keep), options);
}

function merged(base, changes) {
  const isPlain = (value) => value?.constructor === Object;
  const entries = Object.entries(changes).map(([key, value]) => [
    key,
    isPlain(value) && isPlain(base[key]) ? merged(base[key], value) : value,
  ]);
  return { ...base, ...Object.fromEntries(entries) };
}

/** A plot under its title, its controls and its downloads. */
class Figure {
  constructor(title, height) {
    this.plot = element("div.plot", { role: "img", "aria-label": title });
    this.plot.style.height = typeof height === "number" ? `${height}px` : height;
    [this.controls, this.caption] = [element("span.controls"), note()];
    const save = (format) => async () => {
      const { data, layout: drawn, clientWidth: width, clientHeight: height } = this.plot;
      const layout = structuredClone({ ...drawn, width, height, ...this.saved });
      const options = {
        format,
        width: layout.width,
        height: layout.height,
        scale: format === "png" ? 2 : 1,
      };
      download(await Plotly.toImage({ data, layout }, options), title, format);
    };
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
  }

  /** `click` gets the `customdata` of a point. */
  draw(traces, layout, click) {
    const axis = () => ({ gridcolor: FAINT, zeroline: false, fixedrange: true, automargin: true });
    const base = {
      font: { family: FONT, size: 12, color: INK },
      margin: { l: 8, r: 8, t: 8, b: 8 },
      hoverlabel: { bgcolor: INK, bordercolor: INK, font: { color: "white" }, align: "left" },
      colorway: content.colours.distinct,
      showlegend: false,
      xaxis: axis(),
      yaxis: axis(),
    };
    const config = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
    const first = !this.plot.data;
    Plotly.react(this.plot, traces, merged(base, layout), config);
    this.click = click;
    if (first) this.plot.on("plotly_click", (event) => this.click?.(event.points[0].customdata));
    return first;
  }
}

/** The colours of a heat map, and their key in slot `slot` of `slots`. */
function colouring(title, values, { levels, unordered, centre }, slot, slots) {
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
  if (zmin === zmax) [zmin, zmax] = [Math.min(0, seen[0]), Math.max(0, seen.at(-1)) || 1];
  if (!centre && zmin >= 0 === zmax >= 0)
    return { colorbar, colorscale: spread(sequential), zmin, zmax };
  const reach = Math.max(-zmin, zmax);
  return { colorbar, colorscale: spread(diverging), zmin: -reach, zmax: reach };
}
