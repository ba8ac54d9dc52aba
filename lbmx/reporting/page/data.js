// What payload.py packed, and the questions that the page asks of it.
// A "place" is an item's position in the drawn order, which is the same at every level.

const content = JSON.parse(document.getElementById("content").textContent);
const shared = {}; // what all the scenes have in common
const ladder = {}; // the levels, with the present one as `level`

const range = (count) => Array.from({ length: count }, (_, i) => i);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const markerName = (line) => (line.level ? `${line.name}: ${line.level}` : String(line.name));

/** How many of the increasing `values` are at most `value`. */
function bisect(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function accumulate(values) {
  for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
  return values;
}

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** The same structure, with each packed array opened. */
async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(unpack));
  if (!value.packed) return Object.fromEntries(await unpack(Object.entries(value)));
  const planes = await inflate(value.data);
  if (value.packed === "text") return JSON.parse(new TextDecoder().decode(planes));
  const Type = {
    i1: Int8Array,
    i2: Int16Array,
    i4: Int32Array,
    f4: Float32Array,
    f8: Float64Array,
  }[value.packed];
  const [width, bytes] = [Type.BYTES_PER_ELEMENT, new Uint8Array(planes.length)];
  for (let plane = 0, at = 0; plane < width; plane++) {
    for (let i = plane; i < bytes.length; i += width) bytes[i] = planes[at++];
  }
  return width < 4 ? new Int32Array(new Type(bytes.buffer)) : new Type(bytes.buffer);
}

/** A table's lines as objects; with `keep`, only those whose number it accepts. */
function records(table, keep = () => true) {
  if (!table?.length) return [];
  const line = (i) => Object.fromEntries(table.map(([name, values]) => [name, values[i]]));
  return range(table[0][1].length).filter(keep).map(line);
}

/** The known classes of the rows, or their batches, as runs of places. */
class Grouping {
  constructor(content) {
    Object.assign(this, content);
  }

  at(place) {
    return this.codes[bisect(this.ends, place)];
  }

  /** Pairs of a code and its number of members, the commonest first. */
  counts({ start, end }) {
    const counts = new Map();
    for (let run = bisect(this.ends, start); start < end; run++) {
      const [code, stop] = [this.codes[run], Math.min(this.ends[run], end)];
      if (code >= 0) counts.set(code, (counts.get(code) ?? 0) + stop - start);
      start = stop;
    }
    return [...counts].sort((a, b) => b[1] - a[1]);
  }
}

/** The rows, the nodes, or a set of columns. Only `listed` items have their names in the page. */
class Side {
  constructor(content, scene, number) {
    Object.assign(this, content, { scene, number, levels: [], leaves: content.unsure.length });
    this.groupings = content.groupings.map((each) => new Grouping(each));
    this.classes = this.groupings.find(({ title }) => title === "class");
    this.numbered = !Array.isArray(this.names);
    if (this.numbered) accumulate(this.names);
    this.listed = accumulate(this.places).length;
    this.size = this.edges.at(-1);
  }

  /** A level's clusters, in the drawn order. Each is a run of leaves, and so of places. */
  clusters(level = ladder.level) {
    if (this.levels[level]) return this.levels[level];
    const [leaves, found] = [this.leaves, []];
    for (let leaf = 0; leaf < leaves; leaf++) {
      const number = this.groups[level * leaves + leaf];
      if (found.at(-1)?.number !== number) {
        found.push({
          side: this,
          number,
          first: leaf,
          start: this.edges[leaf],
          unsure: 0,
          irrelevant: true,
        });
      }
      const [cluster, end] = [found.at(-1), this.edges[leaf + 1]];
      Object.assign(cluster, { last: leaf, end, size: end - cluster.start });
      cluster.unsure += this.unsure[leaf];
      cluster.irrelevant &&= this.irrelevant[leaf] === end - this.edges[leaf];
    }
    return (this.levels[level] = found);
  }

  byNumber() {
    return this.clusters().toSorted((a, b) => a.number - b.number);
  }

  clusterAt(place, level) {
    return this.clusters(level).find((cluster) => place < cluster.end);
  }

  /** The listed items among the places from `start` to before `end`, as their indices. */
  items({ start, end }) {
    const from = bisect(this.places, start - 1);
    return new Int32Array(bisect(this.places, end - 1) - from).map((_, i) => from + i);
  }

  nameAt(place) {
    const [item] = this.items({ start: place, end: place + 1 });
    return item === undefined ? "(not listed)" : String(this.names[item]);
  }

  /** A cluster's ranked members, the most typical first. */
  typical(cluster) {
    this.ranked ??= this.items({ start: 0, end: this.size })
      .filter((i) => this.rank[i])
      .sort((a, b) => this.rank[a] - this.rank[b]);
    const inside = (i) => this.places[i] >= cluster.start && this.places[i] < cluster.end;
    return (cluster.typical ??= this.ranked.filter(inside));
  }

  members(cluster) {
    const members = this.items(cluster);
    const others = members.filter((i) => !this.rank[i]);
    members.set(this.typical(cluster));
    members.set(others, members.length - others.length);
    return members;
  }

  /** Its most typical members that have different names. */
  named(cluster, count) {
    const byName = Map.groupBy(this.typical(cluster).slice(0, 30), (i) => this.names[i]);
    return Array.from(byName.values(), ([i]) => i).slice(0, count);
  }

  indexOf(name) {
    return this.names.indexOf(this.numbered ? Number(name) : String(name));
  }
}

/** The cells between the rows and one side, stored by row. A stored cell may be a bin of `steps`. */
class Sheet {
  constructor(content, scene, number) {
    Object.assign(this, content, content.cells, { scene, number, side: scene.sides[content.side] });
    this.unordered = this.levels && !this.ordered;
    this.additive = this.features?.length === 1 && !this.levels && !this.signed;
    // A mean that is only worked back from adjusted parameters gives way to that of the cells.
    const own = fitted(this);
    const derived = (x) => x.name === "fitted mean" && own.at(1)?.name.startsWith("adjusted");
    this.measures = this.sums ? [...measured(this), ...own.filter((x) => !derived(x))] : own;
    this.leading = this.leadingMeasures();
    if (!this.cells) return;
    this.exact = this.steps[0] * this.steps[1] === 1;
    this.height = Math.ceil(scene.sides[0].size / this.steps[0]);
    this.width = Math.ceil(this.side.size / this.steps[1]);
    this.starts = accumulate(
      Int32Array.from(range(this.height + 1), (i) => this.counts[i - 1] ?? 0),
    );
    const { starts, values, gaps: columns } = this;
    const margins = { rows: new Float64Array(this.height), total: 0 };
    for (const name of ["columns", "squares", "seen"]) margins[name] = new Float64Array(this.width);
    if (this.absentIsZero) margins.seen.fill(this.height);
    let [low, high] = [this.absentIsZero ? 0 : Infinity, -Infinity];
    for (let row = 0; row < this.height; row++) {
      for (let at = starts[row]; at < starts[row + 1]; at++) {
        if (at > starts[row]) columns[at] += columns[at - 1];
        const value = values[at];
        const column = columns[at];
        const missing = value !== value;
        if (missing === this.absentIsZero) margins.seen[column] += missing ? -1 : 1;
        if (missing) continue;
        margins.rows[row] += value;
        margins.columns[column] += value;
        margins.squares[column] += value * value;
        margins.total += value;
        if (value < low) low = value;
        if (value > high) high = value;
      }
    }
    Object.assign(this, { columns, margins, low, high });
  }

  measure(name) {
    return this.measures.find((each) => each.name === name);
  }

  /** The measures that describe a block best. The first one colours it. */
  leadingMeasures() {
    const names = [
      "fitted topics",
      "standardised mean",
      this.measures[0].name,
      this.scene.graph && "total",
    ];
    return [...new Set(names.map((name) => this.measure(name)))].filter(Boolean);
  }

  /** A cell in words. */
  said(value) {
    if (Number.isNaN(value)) return "missing";
    if (this.binary && this.exact) return value ? "yes" : "no";
    return this.levels
      ? this.levels[Math.round(value)]
      : written(value, this.exact && !shared.basis ? 7 : 4);
  }

  valueAt(row, column) {
    const [i, j] = [Math.floor(row / this.steps[0]), Math.floor(column / this.steps[1])];
    const own = this.columns.subarray(this.starts[i], this.starts[i + 1]);
    const at = bisect(own, j) - 1;
    return own[at] === j ? this.values[this.starts[i] + at] : this.absentIsZero ? 0 : NaN;
  }

  /** Each stored cell adds `value * weight - shift` to a bin's sum, and `down * across` to its size. */
  terms(scale) {
    const ones = (length) => new Float64Array(length).fill(1);
    const { rows, columns, squares, seen, total } = this.margins;
    const terms = { weight: ones(this.width), shift: new Float64Array(this.width) };
    Object.assign(terms, { down: ones(this.height), across: ones(this.width) });
    if (scale === "relative")
      return { ...terms, down: rows, across: columns.map((x) => x / total) };
    if (scale !== "standard") return terms;
    const means = columns.map((sum, j) => sum / (seen[j] || 1));
    const weight = means.map((mean, j) => {
      const variance = squares[j] / seen[j] - mean ** 2;
      return variance > 1e-13 * mean ** 2 ? variance ** -0.5 : 0;
    });
    return { ...terms, weight, shift: means.map((mean, j) => mean * weight[j]) };
  }

  /** The mean of each bin, or its commonest category. Edges are increasing, and count stored cells. */
  means(rowEdges, columnEdges, scale) {
    const { starts, columns, values, absentIsZero } = this;
    const { weight, shift, down, across } = ((this.known ??= {})[scale] ??= this.terms(scale));
    const [width, depth] = [columnEdges.length - 1, this.unordered ? this.levels.length : 0];
    const binOf = new Int32Array(this.width).fill(-1);
    const [widths, shifts] = [new Float64Array(width), new Float64Array(width)];
    for (let bin = 0; bin < width; bin++) {
      for (let j = columnEdges[bin]; j < columnEdges[bin + 1]; j++) {
        binOf[j] = bin;
        widths[bin] += across[j];
        shifts[bin] += shift[j];
      }
    }
    return range(rowEdges.length - 1).map((line) => {
      const [sums, sizes] = [new Float64Array(width), new Float64Array(width)];
      const votes = new Int32Array(width * depth);
      let height = 0;
      for (let row = rowEdges[line]; row < rowEdges[line + 1]; row++) {
        height += down[row];
        for (let at = starts[row]; at < starts[row + 1]; at++) {
          const j = columns[at];
          const bin = binOf[j];
          const value = values[at];
          if (bin < 0) continue;
          const missing = value !== value;
          // Where absent cells are zeros, all are counted below, and a missing one is taken off.
          if (missing === absentIsZero) {
            sizes[bin] += (missing ? -1 : 1) * down[row] * across[j];
            sums[bin] -= (missing ? -1 : 1) * shift[j];
          }
          if (missing) continue;
          sums[bin] += value * weight[j];
          if (depth) votes[bin * depth + value]++;
        }
      }
      return sums.map((sum, bin) => {
        const all = absentIsZero ? height * widths[bin] : 0;
        const size = sizes[bin] + all;
        if (size <= 1e-9 * all) return scale === "relative" && !all ? 0 : NaN;
        if (!depth) return (sum - (absentIsZero ? height * shifts[bin] : 0)) / size;
        const own = votes.subarray(bin * depth, (bin + 1) * depth);
        own[0] += size - own.reduce((a, b) => a + b);
        return own.indexOf(Math.max(...own));
      });
    });
  }
}

/** One matrix: a table, or a time. */
class Scene {
  constructor(content, number) {
    Object.assign(this, content, { number, graph: content.sides.length === 1 });
    this.directed = this.graph && !this.symmetric;
    this.sides = content.sides.map((side, i) => new Side(side, this, i));
    this.rows = this.sides[0];
    this.sheets = content.sheets.map((sheet, i) => new Sheet(sheet, this, i));
    this.marked = Map.groupBy(records(content.markers), (line) => `${line.first} ${line.last}`);
  }

  markersOf(cluster) {
    return (
      (cluster.side === this.rows && this.marked.get(`${cluster.first} ${cluster.last}`)) || []
    );
  }

  /** What tells a cluster from the others: markers (↑), members or a class, each with its place. */
  signs(cluster, count) {
    const { side } = cluster;
    if (cluster.irrelevant)
      return [{ text: "irrelevant", selection: ["cluster", side.number, cluster.start] }];
    const markers = this.markersOf(cluster).filter((x) => !this.sheets[x.sheet].side.numbered);
    // Among several tables, a cluster is known by its members, since its markers differ in each.
    if (markers.length && (side.numbered || !this.title)) {
      return markers.slice(0, count).map((x, i) => ({
        text: (i ? "" : "↑ ") + markerName(x),
        selection: ["item", this.sheets[x.sheet].side.number, x.place],
      }));
    }
    if (!side.numbered) {
      return side
        .named(cluster, count)
        .map((i) => ({ text: side.names[i], selection: ["item", side.number, side.places[i]] }));
    }
    const classes =
      side.classes?.counts(cluster).filter(([, size]) => size > cluster.size / 4) ?? [];
    return classes.slice(0, count).map(([code]) => ({
      text: side.classes.names[code].replace(/^\d+$/, "class $&"),
      selection: ["group", 0, code],
    }));
  }

  words(cluster, count) {
    return this.signs(cluster, count).map(({ text }) => text);
  }

  describe(cluster, count) {
    return this.words(cluster, count).join(", ");
  }

  /** Those words, with the cluster's number before the first. */
  numbered(cluster, count) {
    const [first = "", ...others] = this.words(cluster, count);
    return [
      cluster.side.clustered ? [cluster.number, first].filter((x) => x !== "").join(": ") : first,
      ...others,
    ];
  }
}
