// What all charts share. The colours are Okabe and Ito's, which colour-blind readers can tell apart.

const BLUE = "#0072b2";
const ORANGE = "#e69f00";
const VERMILION = "#d55e00";
const SKY = "#56b4e9";
const PALETTE = [BLUE, ORANGE, "#009e73", VERMILION, "#cc79a7", SKY, "#f0e442"];
const INK = "#16232f";
const GREY = "#7d8a96";
const GRID = "#e9edf1";
const isPhone = matchMedia("(max-width: 640px)").matches;

/** Plotly reads tags and entities in any text that it is given. */
const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shade = (opacity) => `rgba(0,114,178,${opacity})`;

function line(label, x, y, color, style = {}) {
  // A value with no neighbour would be invisible as part of a line.
  const alone = y.map((value, i) => hasValue(value) && (y[i - 1] ?? y[i + 1] ?? null) === null);
  const marker = { color, size: alone.map((isAlone) => (isAlone ? 7 : 0)), opacity: 1 };
  const mode = alone.includes(true) ? "lines+markers" : "lines";
  return { meta: label, x, y, mode, marker, line: { color, width: 2, ...style } };
}

/** A thin line that only leads the eye. */
const guide = (x, y, color) => ({
  x,
  y,
  mode: "lines",
  line: { color, width: 1 },
  hoverinfo: "skip",
});

/** A filled band. Each unbroken stretch is a shape of its own, so that gaps stay empty. */
function band(label, x, lower, upper, fillcolor) {
  const outline = { x: [], y: [] };
  let stretch = [];
  for (const i of range(0, x.length + 1)) {
    if (i < x.length && hasValue(lower[i])) stretch.push(i);
    else if (stretch.length) {
      const back = [...stretch].reverse();
      outline.x.push(...at(x, stretch), ...at(x, back), null);
      outline.y.push(...at(lower, stretch), ...at(upper, back), null);
      stretch = [];
    }
  }
  const edge = { color: fillcolor, width: x.length === 1 ? 24 : 0 };
  return {
    meta: label,
    ...outline,
    mode: "lines",
    line: edge,
    fill: "toself",
    fillcolor,
    hoverinfo: "skip",
  };
}

/** The d3 format that suits values as large as these. */
function formatOf(values) {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest >= 1e15 ? ".4~e" : largest >= 1000 ? ",.0f" : ",.4~r";
}

function axis(title, settings = {}) {
  const text = title && { text: literal(title), standoff: 8, font: { size: 12 } };
  return {
    title: text,
    automargin: true,
    zeroline: false,
    gridcolor: GRID,
    ticklabelstandoff: 4,
    ...settings,
  };
}

const unitNote = (clock) => (clock ? `${report.unit}, in local time (${clock})` : report.unit);

function valueAxis(values) {
  // Plotly's own ticks shorten large numbers, to 20M or 3B.
  const tickformat = values.some((value) => Math.abs(value) >= 1e7) ? "" : ",~r";
  return axis("", { hoverformat: formatOf(values), fixedrange: true, tickformat });
}

function timeAxis(times, settings = {}) {
  const [first] = times;
  const format =
    typeof first === "number" ? "d" : first.length > 10 ? "%a %-d %b %Y, %H:%M" : "%-d %b %Y";
  const type = typeof first === "number" ? "linear" : "date";
  // Between a few months, plotly would mark weeks, and around one date its milliseconds.
  const isFew = times.length < 7 && first.length === 10;
  const ticks = {
    ...(isFew && { tickvals: times, tickformat: "%-d %b<br>%Y" }),
    ticks: "outside",
    tickcolor: GRID,
    tickangle: 0,
    showline: true,
    linecolor: GRID,
  };
  return axis("", {
    type,
    hoverformat: format,
    showgrid: false,
    nticks: isPhone ? 5 : 0,
    ...ticks,
    ...settings,
  });
}

function swatch({ fillcolor, line, marker, mode }) {
  const sample = element("i", { className: line && !fillcolor ? "line" : "" });
  if (sample.className)
    sample.style.borderTop = `3px ${line.dash ? "dotted" : "solid"} ${line.color}`;
  else sample.style.background = fillcolor ?? marker.color;
  if (mode === "markers") sample.className = "point";
  return sample;
}

/** A legend whose entries hide and show the traces of that label in each of `plots`. */
function fillLegend(legend, plots) {
  const traces = plots
    .flatMap((plot) => plot.data)
    .filter((trace) => trace.meta && trace.y.some(hasValue));
  const entries = [...new Map(traces.map((trace) => [trace.meta, trace]))].map(
    ([label, sample]) => {
      const toggle = () => {
        const visible = entry.ariaPressed === "false";
        entry.ariaPressed = visible;
        for (const plot of plots) {
          const same = range(0, plot.data.length).filter((i) => plot.data[i].meta === label);
          if (same.length) Plotly.restyle(plot, { visible }, same);
        }
      };
      const entry = Object.assign(button(toggle, swatch(sample), label), { ariaPressed: true });
      return entry;
    },
  );
  legend.replaceChildren(...entries);
}

/** Draws in a figure of the template, under its section's caveats. A trace's `meta` is its label. */
function draw(id, traces, layout, { title, note = "", legend = true } = {}) {
  const figure = byId(id);
  const plot = figure.querySelector(".plot");
  const { labels } = report[figure.closest("section").id];
  if (title) figure.querySelector("h3").textContent = title;
  figure.querySelector(".note").textContent = note;
  Object.assign(plot, { role: "img", ariaLabel: figure.querySelector("figcaption").innerText });
  const caveat = {
    text: labels.join(" · "),
    xref: "paper",
    yref: "paper",
    x: 1,
    y: 1,
    xanchor: "right",
    yanchor: "bottom",
    showarrow: false,
    font: { size: 11, color: "#8a6100" },
  };
  const shared = {
    font: { family: getComputedStyle(plot).fontFamily, size: 12, color: "#566573" },
    margin: { l: 4, r: 10, t: labels.length ? 20 : 8, b: 4 },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: "white", bordercolor: "#c3ccd5", font: { color: INK }, namelength: -1 },
    // A finger on a chart should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    annotations: labels.length ? [caveat] : [],
  };
  const named = traces.map((trace) => ({ name: literal(trace.meta ?? ""), ...trace }));
  Plotly.react(plot, named, { ...shared, ...layout }, { displayModeBar: false, showTips: false });
  if (legend) fillLegend(figure.querySelector(".legend"), [plot]);
  resizes.observe(plot);
  return plot;
}

// A legend that wraps resizes its plot too, which the window's own event would miss.
const resizes = new ResizeObserver((changes) => {
  for (const { target } of changes) if (target.offsetParent) Plotly.Plots.resize(target);
});
