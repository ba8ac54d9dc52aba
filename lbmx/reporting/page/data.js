// What payload.py packed, and the questions that the page asks of it.
// A "place" is an item's position in the drawn order, which is the same at every level.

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
  const Type = { i4: Int32Array, f4: Float32Array, f8: Float64Array }[value.packed];
  const [width, bytes] = [Type.BYTES_PER_ELEMENT, new Uint8Array(planes.length)];
  for (let plane = 0, at = 0; plane < width; plane++) {
    for (let i = plane; i < bytes.length; i += width) bytes[i] = planes[at++];
  }
  return new Type(bytes.buffer);
}

/** A table's lines as objects; with `keep`, only those whose number it accepts. */
function records(table, keep = () => true) {
  if (!table?.length) return [];
  const line = (i) => Object.fromEntries(table.map(([name, values]) => [name, values[i]]));
  return range(table[0][1].length).filter(keep).map(line);
}

/** The rows, the nodes, or a set of columns. Only `listed` items have their names in the page. */
class Side {
  constructor(content, scene) {
    Object.assign(this, content, { scene, levels: [] });
    this.numbered = !Array.isArray(this.names);
    if (this.numbered) accumulate(this.names);
    this.listed = accumulate(this.places).length;
    this.size = this.edges.at(-1);
  }

  /** A level's clusters, in the drawn order. Each is a run of leaves, and so of places. */
  clusters(level = this.scene.level) {
    if (this.levels[level]) return this.levels[level];
    const [leaves, found] = [this.unsure.length, []];
    for (let leaf = 0; leaf < leaves; leaf++) {
      const number = this.groups[level * leaves + leaf];
      if (found.at(-1)?.number !== number) {
        found.push({ side: this, number, first: leaf, start: this.edges[leaf], unsure: 0 });
      }
      const [cluster, end] = [found.at(-1), this.edges[leaf + 1]];
      Object.assign(cluster, { last: leaf, end, size: end - cluster.start });
      cluster.unsure += this.unsure[leaf];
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

  classAt(place) {
    return this.classes.length ? this.classCodes[bisect(this.classEnds, place)] : -1;
  }

  /** Pairs of a known class's code and its number of members, the commonest first. */
  classCounts({ start, end }) {
    const counts = new Map();
    for (let run = bisect(this.classEnds, start); this.classes.length && start < end; run++) {
      const [code, stop] = [this.classCodes[run], Math.min(this.classEnds[run], end)];
      if (code >= 0) counts.set(code, (counts.get(code) ?? 0) + stop - start);
      start = stop;
    }
    return [...counts].sort((a, b) => b[1] - a[1]);
  }

  /** The items whose names hold the text: whole names first, then beginnings, then the others. */
  search(text) {
    const fold = (name) =>
      name
        .toLowerCase()
        .normalize("NFD")
        .replace(/[\u0300-\u036f]/g, "");
    this.folded ??= Array.from(this.names, (name) => fold(String(name)));
    const [wanted, found] = [fold(text), [[], [], []]];
    this.folded.forEach((name, item) => {
      const at = name.indexOf(wanted);
      if (at >= 0) found[at ? 2 : name === wanted ? 0 : 1].push(item);
    });
    return found;
  }
}

/** The cells between the rows and one side, stored by row. A stored cell may be a bin of `steps`. */
class Sheet {
  constructor(content, scene, number) {
    Object.assign(this, content, content.cells, { scene, number, side: scene.sides[content.side] });
    this.unordered = this.levels && !this.ordered;
    if (!this.cells) return;
    this.height = Math.ceil(scene.sides[0].size / this.steps[0]);
    this.width = Math.ceil(this.side.size / this.steps[1]);
    this.starts = accumulate(
      Int32Array.from(range(this.height + 1), (i) => this.counts[i - 1] ?? 0),
    );
    const { starts, values, gaps: columns } = this;
    const sums = { rows: new Float64Array(this.height), total: 0 };
    for (const name of ["columns", "squares", "seen"]) sums[name] = new Float64Array(this.width);
    if (this.absentIsZero) sums.seen.fill(this.height);
    let [low, high, binary] = [this.absentIsZero ? 0 : Infinity, -Infinity, true];
    let stored = 0;
    for (let row = 0; row < this.height; row++) {
      for (let at = starts[row]; at < starts[row + 1]; at++) {
        if (at > starts[row]) columns[at] += columns[at - 1];
        const value = values[at];
        const column = columns[at];
        const missing = value !== value;
        if (missing === this.absentIsZero) sums.seen[column] += missing ? -1 : 1;
        if (missing) continue;
        sums.rows[row] += value;
        sums.columns[column] += value;
        sums.squares[column] += value * value;
        sums.total += value;
        stored++;
        if (value < low) low = value;
        if (value > high) high = value;
        binary &&= value === 0 || value === 1;
      }
    }
    Object.assign(this, { columns, sums, low, high, binary });
    this.density = stored / this.height / this.width;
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
    const { rows, columns, squares, seen, total } = this.sums;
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

  /** The mean of the cells among some rows and some columns, each given by `start` and `end`. */
  mean(rows, columns) {
    const span = ({ start, end }, step) => [Math.floor(start / step), Math.ceil(end / step)];
    return this.means(span(rows, this.steps[0]), span(columns, this.steps[1]), "values")[0][0];
  }

  /** The lines of `summary()` for one block at the present level. */
  block(row, column) {
    const find = (k, l) => this.scene.lines().get(`${this.number} ${k} ${l}`);
    return find(row.number, column.number) ?? find(column.number, row.number) ?? [];
  }

  /** The parameters that can colour the blocks. The first may stand for several shares. */
  parameters() {
    const lines = this.block(this.scene.sides[0].clusters()[0], this.side.clusters()[0]);
    return [...new Set([this.parameter, ...lines.map((line) => line.parameter)])];
  }

  /** How to read a parameter off a block, and its `levels` if it is one of several. */
  reader(name) {
    const within = (lines) => lines.filter((line) => line.parameter.startsWith(`${name}[`));
    const shares = within(this.block(this.scene.sides[0].clusters()[0], this.side.clusters()[0]));
    const read = (row, column) => {
      const lines = this.block(row, column);
      if (!shares.length) return lines.find((line) => line.parameter === name)?.estimate ?? NaN;
      const estimates = within(lines).map((line) => line.estimate);
      return estimates.indexOf(Math.max(...estimates));
    };
    const levels = shares.map((line) => line.parameter.slice(name.length + 1, -1));
    if (shares.length) return { read, levels, unordered: true };
    return { read, levels: name === "position" ? this.levels : null };
  }

  /** A block's mean curve. */
  curve(row, column) {
    const { times, basis } = this.scene.curves;
    const means = this.block(row, column).filter((line) => line.parameter.startsWith("mean["));
    const at = (t) =>
      means.reduce((sum, x, b) => sum + x.estimate * basis[t * means.length + b], 0);
    return range(times.length).map(at);
  }
}

/** One matrix, and the level at which it is seen. */
class Scene {
  constructor(content) {
    Object.assign(this, { recommended: 0 }, content, content.ladder, {
      level: content.own,
      byLevel: [],
    });
    this.sides = content.sides.map((side) => new Side(side, this));
    this.sheets = content.sheets.map((sheet, number) => new Sheet(sheet, this, number));
    this.rows = this.sides[0];
    this.graph = this.sides.length === 1;
    this.depth = this.rows.groups.length / this.rows.unsure.length;
    this.marked = Map.groupBy(records(content.markers), (line) => `${line.first} ${line.last}`);
  }

  /** The present level's parameters, by block. */
  lines() {
    const levels = this.blocks[0][1];
    return (this.byLevel[this.level] ??= Map.groupBy(
      records(this.blocks, (i) => levels[i] === this.level),
      (line) => `${line.sheet} ${line.row_cluster} ${line.column_cluster}`,
    ));
  }

  markersOf(cluster) {
    return (
      (cluster.side === this.rows && this.marked.get(`${cluster.first} ${cluster.last}`)) || []
    );
  }

  /** A few words that tell a cluster from the others: markers (↑), members or a class. */
  words(cluster, count) {
    const { side } = cluster;
    const first = (words) => [...new Set(words)].slice(0, count);
    const members = Array.from(side.typical(cluster).slice(0, 20), (i) => side.names[i]);
    const markers = this.markersOf(cluster).filter((line) => !this.sides[line.side].numbered);
    // Among several tables, a cluster is known by its members, since its markers differ in each.
    if (markers.length && (side.numbered || !this.title)) {
      return first(markers.map(markerName)).map((name, i) => (i ? name : `↑ ${name}`));
    }
    if (!side.numbered) return first(members);
    const classes = side.classCounts(cluster).filter(([, size]) => size > cluster.size / 4);
    return first(classes.map(([code]) => side.classes[code].replace(/^\d+$/, "class $&")));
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
