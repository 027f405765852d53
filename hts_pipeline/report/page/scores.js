// The accuracy section. Every score is shown with the number of values behind it.

const BLUES = [BLUE, "#1f85bf", "#3c98cc", "#5aabd9", "#7dbde2", "#9dcdea", "#bcdef2"];
const stepCount = (count) =>
  `${count.toLocaleString("en-US")} ${report.step}${count === 1 ? "" : "s"}`;

function drawErrors(id, { x, lines, counts, note }, axisTitle, options) {
  const traces = Object.entries(lines).map(([label, y], i) => ({
    ...line(label, x, y, i ? GREY : BLUE, { width: i ? 1.5 : 2.5, dash: i ? "dot" : undefined }),
    customdata: counts,
    read: reader(x, y, (point) => `${y[point].toFixed(2)}% on ${stepCount(counts[point])}`),
  }));
  const yaxis = axis("", { ticksuffix: "%", rangemode: "tozero", fixedrange: true });
  draw(id, traces, { xaxis: stepAxis(x, axisTitle), yaxis }, { note, ...options });
}

function drawCoverage(coverage, title) {
  const stated = Object.keys(coverage[0]?.shares ?? {});
  const x = stated.map((width) => `${width}% interval`);
  const bars = coverage.map(({ name, shares, count }, i) => ({
    type: "bar",
    meta: `${name} (${stepCount(count)})`,
    x,
    y: stated.map((width) => 100 * shares[width]),
    marker: { color: BLUES[Math.round((6 * i) / Math.max(coverage.length - 1, 1))] },
    texttemplate: "%{y:.0f}",
    textposition: "inside",
    insidetextanchor: "start",
    textangle: 0,
    textfont: { color: i < coverage.length / 3 ? "white" : "black" },
    read: reader(x, stated, (bar) => `${(100 * shares[stated[bar]]).toFixed(1)}%`),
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
      xaxis: stepAxis(x, "", { fixedrange: true, showspikes: false, ticks: "" }),
      yaxis: axis("", { ticksuffix: "%", range: [0, 101], fixedrange: true }),
      shapes: targets,
      bargap: 0.22,
      bargroupgap: 0.06,
    },
    {
      title,
      note: "How often each interval held the outcome. The line across is what it promised.",
      heading: String,
    },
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
      marker: { color, symbol, size: 9, opacity: 0.85, line: { color: CARD, width: 1 } },
      hovertemplate:
        "<b>%{text}</b><br>Ours %{y:.2f}%, theirs %{x:.2f}%<br>" +
        `on %{customdata:,} ${report.step}s<extra></extra>`,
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
  onChoice([addTabs("level")], (shown) => {
    const { name, over_time, by_lead, coverage } = report.accuracy.levels[shown];
    drawErrors("time-chart", over_time, "", { title: `Error over time: ${name}` });
    drawErrors("lead-chart", by_lead, `Lead, in ${report.step}s`, {
      title: `Error by lead: ${name}`,
      heading: (lead) => `Lead ${lead}`,
    });
    if (byId("coverage-chart")) drawCoverage(coverage, `Calibration: ${name}`);
  });
  if (report.accuracy.rivals) drawRivals(report.accuracy.rivals);
}
