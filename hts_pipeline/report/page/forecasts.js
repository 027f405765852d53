// The first three sections: the glance, the fan charts, and each method at three levels.

const { timeline, fans } = report;
const newest = fans.origins.length - 1;
const horizon = fans.values.forecast[0][0].length;
const MOST_PARTS = 30;

const clockNote = (series) => unitNote(report.series[series].clock);

/** Two bands and a line. `pick` gives the values to draw from one series' (origins, horizon). */
function fan(series, x, pick, label = "Forecast", strength = 1) {
  const [middle, q03, q25, q75, q97] = ["forecast", "q03", "q25", "q75", "q97"].map((name) =>
    pick(fans.values[name][series]),
  );
  const bound = (i) => `%{customdata[${i}]:${formatOf(q97)}}`;
  return [
    band("94% interval", x, q03, q97, shade(0.16 * strength)),
    band("50% interval", x, q25, q75, shade(0.3 * strength)),
    {
      ...line(label, x, middle, strength < 1 ? SKY : BLUE, { width: strength < 1 ? 1.5 : 2.5 }),
      customdata: x.map((_, i) => [q25[i], q75[i], q03[i], q97[i]]),
      hovertemplate: `%{y}<br>50%: ${bound(0)} to ${bound(1)}<br>94%: ${bound(2)} to ${bound(3)}`,
    },
  ];
}

function drawGlance({ steps, lag, lag_name }) {
  const positions = range(...steps).map((step) => fans.origins[newest] + step);
  const x = at(timesOf(0), positions);
  const traces = fan(0, x, (origins) => origins[newest].slice(...steps));
  const earlier = at(
    timeline.observed[0],
    positions.map((position) => position - lag),
  );
  draw(
    "glance-chart",
    [...traces, line(lag_name, x, earlier, GREY, { dash: "dot" })],
    { xaxis: timeAxis(x), yaxis: valueAxis(traces[0].y) },
    { note: clockNote(0) },
  );
}

function drawFan(series, chosen) {
  const origin = fans.origins[chosen];
  const start = Math.max(origin - Math.ceil(fans.lookback / (isPhone ? 2 : 1)), 0);
  const times = timesOf(series);
  const [past, ahead] = [range(start, origin), range(origin, origin + horizon)];
  const whole = [...past, ...ahead];
  // Each past value comes with the last forecast that was made before it.
  const lastMade = (origins) =>
    past.map((position) => {
      const made = fans.origins.findLastIndex((earlier) => earlier <= position);
      return origins[made]?.[position - fans.origins[made]] ?? null;
    });
  const x = at(times, whole);
  const observed = at(timeline.observed[series], whole);
  const traces = [
    ...(chosen ? fan(series, at(times, past), lastMade, "Earlier forecasts", 0.7) : []),
    ...fan(series, at(times, ahead), (origins) => origins[chosen]),
    guide(
      at(times, [origin - 1, origin]),
      [observed[past.length - 1], fans.values.forecast[series][chosen][0]],
      BLUE,
    ),
    line("Observed", x, observed, INK, { width: 1.5 }),
    line("Imputed", x, at(timeline.filled[series], whole), VERMILION, { width: 1.5, dash: "dot" }),
  ];
  const divider = {
    type: "line",
    x0: times[origin - 1],
    x1: times[origin - 1],
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: GREY, width: 1, dash: "dash" },
  };
  draw(
    "fan-chart",
    traces,
    { xaxis: timeAxis(x), yaxis: valueAxis(traces.flatMap((trace) => trace.y)), shapes: [divider] },
    {
      title: fullName(report.series[series]),
      note: `${clockNote(series)}. ${fans.captions[chosen]}`,
    },
  );
}

function showSeries(series) {
  const link = (other) =>
    Object.assign(
      button(() => showSeries(other), report.series[other].name),
      {
        title: report.series[other].title,
        ariaPressed: other === series,
      },
    );
  const trail = lineage(series);
  // A series at the bottom offers its siblings.
  const parts = childrenOf(series).length ? childrenOf(series) : childrenOf(trail.at(-2));
  const row = ([level, members]) => {
    const rest = members.length - MOST_PARTS;
    const more = rest > 0 ? [element("small", {}, `and ${rest} more in the list`)] : [];
    return element(
      "div",
      {},
      element("small", {}, level),
      ...members.slice(0, MOST_PARTS).map(link),
      ...more,
    );
  };
  byId("trail").replaceChildren(...trail.map(link));
  byId("parts").replaceChildren(...byLevel(parts).map(row));
  byId("fan-series").value = series;
  drawFan(series, byId("fan-origin").valueAsNumber);
}

function drawMethods({ origin, forecasts }, asErrors) {
  const trail = lineage(Number(byId("method-series").value));
  const shown = trail.length > 3 ? [trail[0], ...trail.slice(-2)] : trail;
  const methods = Object.entries(Object.values(forecasts)[byId("method-model").selectedIndex]);
  const positions = range(origin, origin + methods[0][1][0].length);
  for (const place of range(0, 3)) byId(`method-chart-${place}`).hidden = place >= shown.length;
  const plots = shown.map((series, place) => {
    const x = at(timesOf(series), positions);
    const observed = at(timeline.observed[series], positions);
    const error = (value, i) =>
      hasValue(value) && hasValue(observed[i]) ? value - observed[i] : null;
    const drawn = (values) => (asErrors ? values.map(error) : values);
    const lines = methods.map(([method, values], i) => {
      if (method === "base")
        return line(method, x, drawn(values[series]), GREY, { width: 3, dash: "dot" });
      // Yellow, the last colour, is too faint for a line; further methods are dashed instead.
      const style = { width: 1.5, dash: i > 6 ? "dash" : undefined };
      return line(method, x, drawn(values[series]), PALETTE[(i + 5) % 6], style);
    });
    return draw(
      `method-chart-${place}`,
      [line("Observed", x, drawn(observed), INK), ...lines],
      { xaxis: timeAxis(x, { nticks: 5 }), yaxis: valueAxis(drawn(methods[0][1][series])) },
      {
        title: fullName(report.series[series]),
        note: (asErrors ? "Forecast − observed, " : "") + clockNote(series),
        legend: false,
      },
    );
  });
  fillLegend(byId("method-legend"), plots);
}

drawGlance(report.glance);

const everySeries = range(0, report.series.length);
listSeries(byId("fan-series"), everySeries);
byId("fan-origin").value = newest;
byId("fan-series").onchange = byId("fan-origin").oninput = () =>
  showSeries(Number(byId("fan-series").value));
for (const link of document.querySelectorAll("a[data-series]")) {
  link.onclick = () => showSeries(Number(link.dataset.series));
}
showSeries(0);

if (report.methods.forecasts) {
  const totals = new Set(report.series.flatMap((series) => series.parents));
  listSeries(
    byId("method-series"),
    everySeries.filter((series) => !totals.has(series)),
  );
  byId("method-series").value = report.methods.series;
  onTab("method-view", (view) => {
    const redraw = () => drawMethods(report.methods, view === 1);
    byId("method-series").onchange = byId("method-model").onchange = redraw;
    redraw();
  });
}
