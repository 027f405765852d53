// The accuracy section. Every score is shown with the number of values behind it.

const BLUES = [BLUE, "#1f85bf", "#3c98cc", "#5aabd9", "#7dbde2", "#9dcdea", "#bcdef2"];
const behind = (value) => `${value} on %{customdata:,} ${report.step}s`;

function drawErrors(id, { x, lines, counts, note }, xaxis) {
  const traces = Object.entries(lines).map(([label, y], i) => ({
    ...line(label, x, y, i ? GREY : BLUE, { width: i ? 1.5 : 2.5, dash: i ? "dot" : undefined }),
    customdata: counts,
    hovertemplate: behind("%{y:.2f}%"),
  }));
  const yaxis = axis("", { ticksuffix: "%", rangemode: "tozero", fixedrange: true });
  draw(id, traces, { xaxis, yaxis }, { note });
}

function drawCoverage(coverage) {
  const stated = Object.keys(coverage[0]?.shares ?? {});
  const x = stated.map((width) => `${width}% interval`);
  const bars = coverage.map(({ name, shares, count }, i) => ({
    type: "bar",
    meta: `${name} (${count.toLocaleString("en-US")} ${report.step}${count === 1 ? "" : "s"})`,
    name,
    x,
    y: stated.map((width) => 100 * shares[width]),
    marker: { color: BLUES[Math.round((6 * i) / Math.max(coverage.length - 1, 1))] },
    texttemplate: "%{y:.0f}",
    textposition: "inside",
    insidetextanchor: "start",
    textangle: 0,
    textfont: { color: i < coverage.length / 3 ? "white" : INK },
    customdata: x.map(() => count),
    hovertemplate: behind("%{y:.1f}%"),
  }));
  const targets = stated.map((width, i) => ({
    type: "line",
    x0: i - 0.45,
    x1: i + 0.45,
    y0: Number(width),
    y1: Number(width),
    line: { color: INK, width: 2 },
  }));
  draw(
    "coverage-chart",
    bars,
    {
      xaxis: axis("", { fixedrange: true, showgrid: false }),
      yaxis: axis("", { ticksuffix: "%", range: [0, 101], fixedrange: true }),
      shapes: targets,
      bargap: 0.22,
      bargroupgap: 0.06,
    },
    { note: "How often each interval held the outcome. The black line is what it promised." },
  );
}

function drawRivals({ verdict, series, ours, theirs, counts }) {
  const errors = [...ours, ...theirs].filter((error) => error > 0);
  const ends = [Math.min(...errors) / 1.25, Math.max(...errors) * 1.25];
  const scale = {
    type: "log",
    range: ends.map(Math.log10),
    ticksuffix: "%",
    fixedrange: true,
    tickvals: [0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 50, 100],
  };
  const points = (label, color, symbol, isIn) => {
    const members = range(0, series.length).filter(isIn);
    return {
      meta: label,
      mode: "markers",
      x: at(theirs, members),
      y: at(ours, members),
      text: at(series, members).map(literal),
      customdata: at(counts, members),
      marker: { color, symbol, size: 9, opacity: 0.85, line: { color: "white", width: 1 } },
      hovertemplate: `<b>%{text}</b><br>${behind("Ours %{y:.2f}%, theirs %{x:.2f}%<br>")}<extra></extra>`,
    };
  };
  draw(
    "rival-chart",
    [
      guide(ends, ends, GREY),
      points("Ours is closer", BLUE, "circle", (i) => ours[i] < theirs[i]),
      points("The operator's is closer", ORANGE, "diamond", (i) => ours[i] >= theirs[i]),
    ],
    {
      xaxis: axis("The operator's MAPE", scale),
      yaxis: axis("Our MAPE", scale),
      hovermode: "closest",
    },
    { note: verdict },
  );
}

if (report.accuracy.levels) {
  onTab("level", (chosen) => {
    const { over_time, by_lead, coverage } = report.accuracy.levels[chosen];
    const wholeSteps = by_lead.x.length < 12 ? { dtick: 1 } : {};
    const leads = axis(`Lead, in ${report.step}s`, {
      showgrid: false,
      showline: true,
      linecolor: GRID,
      ...wholeSteps,
    });
    drawErrors("time-chart", over_time, timeAxis(over_time.x));
    drawErrors("lead-chart", by_lead, leads);
    if (byId("coverage-chart")) drawCoverage(coverage);
  });
  if (report.accuracy.rivals) drawRivals(report.accuracy.rivals);
}
