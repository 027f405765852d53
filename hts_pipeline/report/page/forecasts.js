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
  return [
    band("94% interval", x, q03, q97, shade(0.16 * strength)),
    band("50% interval", x, q25, q75, shade(0.3 * strength)),
    line(label, x, middle, strength < 1 ? SKY : BLUE, { width: strength < 1 ? 1.5 : 2.5 }),
  ];
}

function drawGlance({ steps, lag_name }) {
  const positions = range(...steps).map((step) => fans.origins[newest] + step);
  const x = at(timesOf(0), positions);
  const traces = fan(0, x, (origins) => origins[newest].slice(...steps));
  draw(
    "glance-chart",
    [line(lag_name, x, seasonBefore(0, positions), GREY, { dash: "dot" }), ...traces],
    { xaxis: stepAxis(x), yaxis: valueAxis(traces[0].y) },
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
  const { name } = report.series[series];
  const isAdjusted = chosen === newest && Object.hasOwn(fans.adjusted, name);
  const adjusted = at(isAdjusted ? fans.adjusted[name] : [], range(0, horizon));
  const traces = [
    ...(chosen ? fan(series, at(times, past), lastMade, "Earlier forecasts", 0.7) : []),
    line(fans.lag_name, at(times, ahead), seasonBefore(series, ahead), GREY, {
      width: 1.5,
      dash: "dot",
    }),
    line("Adjusted", at(times, ahead), adjusted, ORANGE, { width: 2.5 }),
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
    x0: past.length - 1,
    x1: past.length - 1,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: GREY, width: 1, dash: "dash" },
  };
  draw(
    "fan-chart",
    traces,
    { xaxis: stepAxis(x), yaxis: valueAxis(traces.flatMap((trace) => trace.y)), shapes: [divider] },
    {
      title: fullName(report.series[series]),
      note: `${clockNote(series)}. ${fans.captions[chosen]}`,
    },
  );
}

function showHeadline({ caption, tiles }) {
  const tile = ({ label, value, unit, detail }) =>
    element(
      "div",
      {},
      element("dt", {}, label),
      element("dd", { className: "figure" }, `${value} `, element("small", {}, unit)),
      element("dd", {}, detail),
    );
  byId("headline-caption").textContent = caption;
  byId("headline").replaceChildren(...tiles.map(tile));
}

function showSeries(series) {
  const link = (other) =>
    Object.assign(
      button(() => choose({ "fan-series": report.series[other].name }), report.series[other].name),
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
  showHeadline(fans.headlines[series]);
}

function drawMethods({ origin, forecasts }, bottom, model, asErrors) {
  const trail = lineage(bottom);
  const shown = trail.length > 3 ? [trail[0], ...trail.slice(-2)] : trail;
  const methods = Object.entries(forecasts[model]);
  const positions = range(origin, origin + methods[0][1][0].length);
  for (const place of range(0, 3)) byId(`method-chart-${place}`).hidden = place >= shown.length;
  shown.forEach((series, place) => {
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
    draw(
      `method-chart-${place}`,
      [line("Observed", x, drawn(observed), INK), ...lines],
      { xaxis: stepAxis(x), yaxis: valueAxis(drawn(methods[0][1][series])) },
      {
        title: fullName(report.series[series]),
        note: `${asErrors ? "Forecast − observed, " : ""}${clockNote(series)}. By ${model}.`,
        legend: byId("method-legend"),
      },
    );
  });
}

drawGlance(report.glance);

const everySeries = range(0, report.series.length);
addSeriesList("fan-series", everySeries, 0);
addField("fan-origin", at(timesOf(0), fans.origins).map(String), newest);
onChoice(["fan-series"], showSeries);
onChoice(["fan-series", "fan-origin"], drawFan);

if (report.methods.forecasts) {
  const models = Object.keys(report.methods.forecasts);
  // Zones come last, and have no forecasts by other methods.
  const [compared] = Object.values(report.methods.forecasts[models[0]]);
  const totals = new Set(report.series.slice(0, compared.length).flatMap((x) => x.parents));
  const bottoms = range(0, compared.length).filter((series) => !totals.has(series));
  addSeriesList("method-series", bottoms, report.methods.series);
  onChoice(
    ["method-series", addField("method-model", models), addTabs("method-view")],
    (series, model, view) => drawMethods(report.methods, series, models[model], view === 1),
  );
}
