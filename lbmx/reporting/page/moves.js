// Clusters over time: who moved and when, and the flows between clusters.

/** The cluster of each of a side's items at every time, at the present level. */
class Paths {
  constructor(number) {
    const { names, leaves, groups } = shared.paths[number];
    const width = groups.length / ladder.depth;
    const own = groups.subarray(ladder.level * width, (ladder.level + 1) * width);
    Object.assign(this, { number, names, size: Math.max(...own) + 1 });
    this.at = (position, time) => own[leaves[position * shared.times.length + time]];
  }

  /** How many items are in cluster k at one time and in l at another. */
  flows(from, to) {
    const counts = range(this.size).map(() => new Array(this.size).fill(0));
    this.names.forEach((_, i) => counts[this.at(i, from)][this.at(i, to)]++);
    return counts;
  }

  /** Each change of cluster as `time * items + position`, the earliest first. */
  moves() {
    const found = [];
    for (let time = 1; time < shared.times.length; time++) {
      this.names.forEach((_, i) => {
        if (this.at(i, time) !== this.at(i, time - 1)) found.push(time * this.names.length + i);
      });
    }
    return found;
  }

  /** One item's spells in a cluster. */
  stays(position) {
    const found = [];
    for (const time of range(shared.times.length)) {
      const number = this.at(position, time);
      if (found.at(-1)?.number !== number) found.push({ number, from: time });
      found.at(-1).to = time;
    }
    return found;
  }
}

class MovesView extends Figure {
  constructor(explorer) {
    super("Moves over time", 340);
    Object.assign(this, { explorer, number: 0, tables: element("div") });
    this.node = element("div", {}, this.node, this.tables);
    fill(
      this.caption,
      "A bar is a cluster at one time, as tall as it is large. A band is the members that go from one bar to the next. Click on a bar to open it.",
    );
  }

  show(scene) {
    this.scene = scene;
    const change = (number) => Object.assign(this, { number }).render();
    fill(
      this.controls,
      menu(
        "Of the",
        scene.sides.map((x, i) => [i, x.noun]),
        this.number,
        change,
      ),
    );
  }

  compose() {
    const [paths, times] = [new Paths(this.number), content.scenes.map((scene) => scene.time)];
    const bands = range(paths.size).map(() => ({ x: [], y: [] }));
    for (let i = 1; i < times.length; i++) {
      const counts = paths.flows(times[i - 1], times[i]);
      const ends = accumulate([0, ...range(paths.size).map((l) => sum(counts.map((x) => x[l])))]);
      let start = 0;
      counts.forEach((line, k) =>
        line.forEach((count, l) => {
          if (!count) return;
          bands[k].x.push(i - 0.85, i - 0.15, i - 0.15, i - 0.85, i - 0.85, null);
          bands[k].y.push(start, ends[l], ends[l] + count, start + count, start, null);
          [start, ends[l]] = [start + count, ends[l] + count];
        }),
      );
    }
    const members = times.map((time) => paths.flows(time, time).map(sum));
    const band = (points, k) => ({
      ...points,
      mode: "none",
      fill: "toself",
      fillcolor: `${colourOf(k)}55`,
      hoverinfo: "skip",
      showlegend: false,
    });
    const bars = (k) => ({
      type: "bar",
      name: `Cluster ${k}`,
      y: members.map((sizes) => sizes[k]),
      base: members.map((sizes) => sum(sizes.slice(0, k))),
      width: 0.3,
      marker: { color: colourOf(k) },
      customdata: times.map((_, i) => [i, k]),
      hovertext: times.map(
        (t, i) => `${label(shared.times[t])}: ${whole(members[i][k])} in cluster ${k}`,
      ),
      hoverinfo: "text",
    });
    const step = Math.ceil((times.length * 90) / this.plot.clientWidth);
    const tickvals = range(times.length).filter((i) => i % step === 0);
    const layout = {
      barmode: "overlay",
      hovermode: "closest",
      ...keyed(paths.size),
      xaxis: {
        tickvals,
        ticktext: tickvals.map((i) => label(shared.times[times[i]])),
        showgrid: false,
      },
      yaxis: {
        range: [paths.names.length, 0],
        title: { text: label(capital(this.scene.sides[this.number].noun)) },
      },
    };
    return { traces: [...bands.map(band), ...range(paths.size).map(bars)], layout };
  }

  click([scene, number]) {
    this.explorer.visit(scene, ({ sides }) => {
      const cluster = sides[this.number].clusters().find((x) => x.number === number);
      return cluster && ["cluster", this.number, cluster.start];
    });
  }

  render() {
    super.render();
    const paths = new Paths(this.number);
    const [moves, count] = [paths.moves(), paths.names.length];
    const [position, time] = [(move) => move % count, (move) => Math.floor(move / count)];
    const [from, to] = [1, 0].map((back) => (move) => paths.at(position(move), time(move) - back));
    const open = (move) => () => this.explorer.visitItem(this.number, position(move), time(move));
    const name = (move) => paths.names[position(move)];
    const flows = [...Map.groupBy(moves, (move) => `${from(move)} ${to(move)}`).values()];
    fill(
      this.tables,
      table(
        "Flows between clusters",
        [
          ["From", ([move]) => from(move), ([move]) => [swatch(from(move)), `${from(move)}`]],
          ["To", ([move]) => to(move), ([move]) => [swatch(to(move)), `${to(move)}`]],
          ["Moves", (own) => own.length],
          ["Movers", (own) => new Set(own.map(position)).size],
        ],
        flows.sort((a, b) => b.length - a.length),
        {
          shown: 5,
          about:
            "The changes of cluster from one time to the next, and how many members made them.",
        },
      ),
      table(
        "Who moved, and when",
        [
          ["Name", name, (move) => link(shorten(name(move), 200), open(move))],
          ["Time", (move) => shared.times[time(move)]],
          ["From", from],
          ["To", to],
        ],
        moves,
        {
          about: `${whole(new Set(moves.map(position)).size)} of the ${whole(count)} moved at least once. A time is the first in the new cluster.`,
        },
      ) ?? note("Nobody changes cluster at this level."),
    );
  }
}
