// The last two sections: what was flagged in the data, and the response to a covariate.

function drawFlagged({ x, lines, counts, note }) {
  const bars = Object.entries(lines).map(([reason, y], i) => ({
    type: "bar",
    meta: reason,
    x,
    y,
    marker: { color: PALETTE[i % PALETTE.length] },
    read: reader(x, y, (bar) => `${amount(y[bar])} of ${stepCount(counts[bar])}`),
  }));
  const isFew = bars.every(({ y }) => y.every((count) => count < 5));
  const yaxis = axis("", { fixedrange: true, tickformat: ",d", ...(isFew && { dtick: 1 }) });
  draw("flag-chart", bars, { xaxis: stepAxis(x), yaxis, barmode: "stack", bargap: 0.15 }, { note });
}

function drawEpisode({ series, times, reported, used, reasons }) {
  const known = used.filter(hasValue);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const room = most - least || Math.abs(most) || 1;
  // A value a million times too high would flatten the rest, so it is drawn at the edge.
  const inView = (value) => Math.min(Math.max(value, least - room), most + room);
  const rejected = range(0, times.length).filter((i) => reasons[i] && hasValue(reported[i]));
  const offScale = rejected.some((i) => inView(reported[i]) !== reported[i]);
  const symbol = (value) =>
    value > inView(value) ? "triangle-up" : value < inView(value) ? "triangle-down" : "x";
  const imputed = used.map((value, i) => (reasons[i] ? value : null));
  draw(
    "episode-chart",
    [
      guide(times, used, BLUE),
      line(
        "Reported and kept",
        times,
        used.map((value, i) => (reasons[i] ? null : value)),
        INK,
        { width: 1.5 },
      ),
      {
        ...line("Imputed", times, imputed, BLUE),
        mode: "lines+markers",
        marker: { color: BLUE, size: 5 },
        read: reader(times, imputed, (i) => `${amount(imputed[i])} (${reasons[i]})`),
      },
      {
        meta: "Reported and rejected",
        mode: "markers",
        x: at(times, rejected),
        y: at(reported, rejected).map(inView),
        customdata: at(reported, rejected),
        marker: { color: VERMILION, size: 8, symbol: at(reported, rejected).map(symbol) },
        read: reader(times, reported, (i) => reasons[i] && amount(reported[i])),
      },
    ],
    { xaxis: stepAxis(times), yaxis: valueAxis(known) },
    {
      title: `Reported against imputed: ${fullName(series)}`,
      note: `${unitNote(series.clock)}.${offScale ? " Triangles mark values that are off the scale." : ""}`,
    },
  );
}

function drawResponse({ name, covariate, value, points, curve }) {
  const [grid, lower, fit, upper] = curve ?? [[], [], [], []];
  const clouds = Object.entries(points).map(([label, [x, y]], i) => ({
    meta: label,
    mode: "markers",
    x,
    y,
    marker: {
      color: i ? ORANGE : GREY,
      symbol: i ? "diamond" : "circle",
      size: isPhone ? 4 : 6,
      opacity: 0.6,
    },
  }));
  draw(
    "response-chart",
    [
      ...clouds,
      band("94% band", grid, lower, upper, shade(0.25)),
      line("Fitted response", grid, fit, BLUE, { width: 2.5 }),
    ],
    {
      xaxis: axis(covariate, { hoverformat: formatOf(grid) }),
      yaxis: valueAxis(fit),
      hovermode: "closest",
    },
    { title: name, note: curve ? value : `${value}. There is too little to fit a response to.` },
  );
}

if (report.quality.episodes) {
  drawFlagged(report.quality.flagged);
  const { episodes } = report.quality;
  const names = episodes.map(({ series }) => series.name);
  onChoice([addField("episode", names)], (shown) => drawEpisode(episodes[shown]));
}
if (report.responses.responses)
  onChoice([addField("response")], (shown) => drawResponse(report.responses.responses[shown]));
