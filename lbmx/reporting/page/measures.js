// Every figure about the cells: the blocks' means and totals, and what tells two clusters apart.
// They are added up from the sums that measures.py took, so they hold at any level.

const [FEW_CELLS, LEAST_EFFECT, MOST_CONTRASTS] = [10, 0.2, 30];
const sum = (values) => values.reduce((a, b) => a + b, 0);
const highest = (values) => (values.some((x) => x > 0) ? values.indexOf(Math.max(...values)) : NaN);

/** One of a sheet's sums over a block, for each feature. A cluster that is left out is all. */
function tally(sheet, name, row, column) {
  const [height, width] = [sheet.scene.rows.leaves, sheet.side.leaves];
  const [first, last] = row ? [row.first, row.last] : [0, height - 1];
  return sheet.features.map((_, feature) => {
    let total = 0;
    for (let j = column?.first ?? 0; j <= (column?.last ?? width - 1); j++) {
      const start = (feature * width + j) * height;
      for (let i = first; i <= last; i++) total += sheet.sums[name][start + i];
    }
    return total;
  });
}

/** Each feature's mean over a block: the shares of the levels, or a mean curve. */
function featureMeans(sheet, row, column) {
  const counts = tally(sheet, "counts", row, column);
  return tally(sheet, "totals", row, column).map((total, i) => total / counts[i]);
}

/** How the mean of a sheet's cells is called and written. */
function meanOf(sheet) {
  if (sheet.binary)
    return { name: sheet.scene.graph ? "share linked" : "share of yes", text: percent };
  if (sheet.unordered) return { name: "share", text: percent };
  if (!sheet.levels || sheet.numeric) return { name: "mean", text: written };
  const text = (x) => (Number.isNaN(x) ? "" : `${sheet.levels[Math.round(x)]} (${written(x)})`);
  return { name: "mean level", text, levels: sheet.levels };
}

function commonest(name, levels, shares) {
  const read = (row, column) => highest(shares(row, column));
  return { name, levels, unordered: true, shares, read, text: (code) => levels[code] ?? "" };
}

/** What the cells give for a block. A measure has a `name`, `read(row, column)` and `text(value)`. */
function measured(sheet) {
  const total = (name, row, column) => sum(tally(sheet, name, row, column));
  const mean = (row, column, name = "totals") =>
    total(name, row, column) / total("counts", row, column);
  if (sheet.unordered) {
    const shares = (row, column) => featureMeans(sheet, row, column);
    const each = (level, i) => ({
      name: `share of ${level}`,
      text: percent,
      read: (...x) => shares(...x)[i],
    });
    return [commonest("commonest value", sheet.levels, shares), ...sheet.levels.map(each)];
  }
  const found = [{ ...meanOf(sheet), read: mean }];
  if (sheet.sums.standard) {
    found.push({
      name: "standardised mean",
      text: written,
      read: (...x) => mean(...x, "standard"),
    });
  }
  if (sheet.additive) {
    // Within a cluster of an undirected graph, each link has two cells.
    const once = (row, column) => (sheet.scene.symmetric && row && row === column ? 0.5 : 1);
    const ratio = (row, column) => (mean(row, column) * mean()) / mean(row) / mean(null, column);
    found.push(
      { name: "total", text: written, read: (...x) => total("totals", ...x) * once(...x) },
      { name: "observed over expected", text: written, read: ratio },
    );
  }
  return found;
}

/** The same for the fit's own parameters. */
function fitted(sheet) {
  const starts = accumulate([0, ...sheet.shapes.map(([K, L]) => K * L)]);
  return sheet.fitted.map(({ name, values, levels, shares }) => {
    const depth = shares ? levels.length : 1;
    const own = (row, column) => {
      const { level } = ladder;
      const at = depth * (starts[level] + row.number * sheet.shapes[level][1] + column.number);
      return Array.from(values.subarray(at, at + depth));
    };
    const chance = (x) => percent(Number(x.toFixed(9))); // a fit keeps it just off 0 and 1
    const plain = /^(adjusted )?(probabilit|chance|topics)/.test(name) ? chance : written;
    const text = levels ? (x) => levels[Math.round(x)] ?? "" : plain;
    const measure = shares
      ? commonest(name, levels, own)
      : { levels, text, read: (...x) => own(...x)[0] };
    return {
      ...measure,
      name: name.startsWith("adjusted") ? name : `fitted ${name}`,
      parameter: name.replace(/^adjusted /, ""),
    };
  });
}

/** A block's mean curve: that of its cells or, without them, the fitted one. */
function curveOf(sheet, row, column) {
  if (sheet.sums) return featureMeans(sheet, row, column);
  const weights = sheet.measures
    .filter((x) => x.parameter.startsWith("mean["))
    .map((x) => x.read(row, column));
  return shared.times.map((_, t) =>
    sum(weights.map((x, b) => x * shared.basis[t * weights.length + b])),
  );
}

/** The observed cells of a profiled column in a cluster of rows: their number, mean and spread. */
function profileIn({ profiles, scene }, line, cluster) {
  const at = range(cluster.last - cluster.first + 1).map(
    (i) => line * scene.rows.leaves + cluster.first + i,
  );
  const [count, total] = [profiles.counts, profiles.totals].map((x) => sum(at.map((i) => x[i])));
  const between = (i) =>
    profiles.counts[i] * (profiles.totals[i] / (profiles.counts[i] || 1) - total / count) ** 2;
  return {
    count,
    total,
    mean: total / count,
    squares: sum(at.map((i) => profiles.squares[i] + between(i))),
  };
}

/** The columns that are higher in one cluster of rows than in another, by Cohen's d. */
function contrasts(scene, one, other) {
  const lines = scene.sheets.flatMap((sheet) =>
    Array.from(sheet.profiles?.places ?? [], (place, line) => {
      const [a, b] = [one, other].map((cluster) => profileIn(sheet, line, cluster));
      const seen =
        a.count >= Math.min(FEW_CELLS, one.size / 2) &&
        b.count >= Math.min(FEW_CELLS, other.size / 2);
      const gap = Math.abs(a.mean - b.mean) > 1e-9 * Math.abs(a.mean) ? a.mean - b.mean : 0;
      const effect = gap / Math.sqrt((a.squares + b.squares) / Math.max(a.count + b.count - 2, 1));
      const level = sheet.features[sheet.profiles.features[line]];
      return {
        sheet: sheet.number,
        place,
        level,
        inside: a.mean,
        outside: b.mean,
        effect: seen ? effect : 0,
      };
    }),
  );
  const ranked = lines
    .filter((x) => x.effect >= LEAST_EFFECT)
    .sort((a, b) => b.effect - a.effect || 0);
  const key = (x) => `${x.sheet} ${x.place} ${scene.sheets[x.sheet].unordered && x.level}`;
  return Array.from(Map.groupBy(ranked, key).values(), ([x]) => x)
    .slice(0, MOST_CONTRASTS)
    .map((x) => ({ ...x, name: scene.sheets[x.sheet].side.nameAt(x.place) }));
}

/**
 * The cells of one row (axis 0) or one column, by cluster of the other side, and its largest ones.
 * Where the page holds bins, a profiled column has its means, and nothing else is known.
 */
function cellsOf(sheet, axis, place) {
  const others = axis ? sheet.scene.rows : sheet.side;
  if (!sheet.exact) {
    const line = axis && sheet.features?.length === 1 ? sheet.profiles.places.indexOf(place) : -1;
    const clusters = line < 0 ? [] : others.byNumber();
    return {
      groups: clusters.map((cluster) => ({ cluster, ...profileIn(sheet, line, cluster) })),
      cells: [],
    };
  }
  const cells = [];
  const groups = others.byNumber().map((cluster) => {
    const found = { cluster, count: 0, total: 0, votes: sheet.levels?.map(() => 0) };
    for (let at = cluster.start; at < cluster.end; at++) {
      const code = axis ? sheet.valueAt(at, place) : sheet.valueAt(place, at);
      if (Number.isNaN(code) || (sheet.scene.graph && at === place)) continue;
      const value = sheet.numeric ? Number(sheet.levels[code]) : code;
      found.count++;
      found.total += value;
      if (found.votes) found.votes[code]++;
      if (value > 0 && !sheet.unordered) cells.push({ place: at, value, code });
    }
    return { ...found, mean: found.total / found.count };
  });
  return { groups: groups.filter((x) => x.count), cells: cells.sort((a, b) => b.value - a.value) };
}
