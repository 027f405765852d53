// Draws the charts, with their legends and tooltips, for a light or dark screen and for paper.

const DARK = {
  [BLUE]: "#3aa0e0",
  [SKY]: "#a5d8f5",
  [INK]: "#e6edf3",
  [MUTED]: "#9fb0c0",
  [GRID]: "#2a3745",
  [CARD]: "#17212b",
  [CAUTION]: "#f0c05a",
};
const PAPER = { width: 660, height: 230 };
const TICK_PIXELS = 62;
const darkScreen = matchMedia("screen and (prefers-color-scheme: dark)");

/** By its plot's element, what each chart shows: its traces, layout, legend and any zoom. */
const charts = new Map();
const hiddenLabels = new Map();
const listening = new Set();
let isPrinting = false;

const hiddenIn = (legend) =>
  hiddenLabels.get(legend) ?? hiddenLabels.set(legend, new Set()).get(legend);

/** A copy of traces or of a layout, with the colours for where it will be seen. */
function themed(value) {
  if (Array.isArray(value)) return value[0]?.constructor === Object ? value.map(themed) : value;
  if (value?.constructor !== Object) return value;
  const isDark = darkScreen.matches && !isPrinting;
  const entry = ([key, x]) => [key, (isDark && key.endsWith("color") && DARK[x]) || themed(x)];
  return Object.fromEntries(Object.entries(value).map(entry));
}

function swatch(trace) {
  const { fillcolor, line, marker, mode } = themed(trace);
  const sample = element("i", { className: line && !fillcolor ? "line" : "" });
  if (sample.className)
    sample.style.borderTop = `3px ${line.dash ? "dotted" : "solid"} ${line.color}`;
  else sample.style.background = fillcolor ?? marker.color;
  if (mode === "markers") sample.className = "point";
  return sample;
}

/** A legend whose entries hide and show the traces of that label, in each chart that shares it. */
function fillLegend(legend) {
  const isShown = ({ plot }) => !plot.parentElement.hidden;
  const sharing = [...charts.values()].filter((chart) => chart.legend === legend && isShown(chart));
  const hidden = hiddenIn(legend);
  const traces = sharing
    .flatMap((chart) => chart.traces)
    .filter((trace) => trace.meta && trace.y.some(hasValue));
  const entries = [...new Map(traces.map((trace) => [trace.meta, trace]))].map(
    ([label, sample]) => {
      const toggle = () => {
        entry.ariaPressed = hidden.has(label);
        if (!hidden.delete(label)) hidden.add(label);
        sharing.forEach(paint);
      };
      const entry = button(toggle, swatch(sample), label);
      return Object.assign(entry, { ariaPressed: !hidden.has(label) });
    },
  );
  legend.replaceChildren(...entries);
}

/** Lists what each trace has at one step. Plotly's own would add the nearest of other steps. */
function showTooltip({ plot, traces, layout, legend, heading }, { points, event }) {
  if (!layout.xaxis.categoryarray) return;
  const step = layout.xaxis.categoryarray[points[0].pointIndex];
  const rows = [...traces].reverse().flatMap((trace) => {
    const text = hiddenIn(legend).has(trace.meta) ? null : trace.read?.(step);
    const name = element("span", {}, trace.meta);
    return text ? [element("div", {}, swatch(trace), name, element("strong", {}, text))] : [];
  });
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(element("p", {}, heading(step)), ...rows);
  tooltip.hidden = false;
  const [gap, width] = [14, tooltip.offsetWidth];
  const fits = event.clientX + gap + width < document.documentElement.clientWidth;
  tooltip.style.left = `${Math.max(fits ? event.clientX + gap : event.clientX - gap - width, 0)}px`;
  tooltip.style.top = `${scrollY + plot.getBoundingClientRect().top + gap}px`;
}

const hideTooltip = () => (byId("tooltip").hidden = true);
addEventListener("pointerdown", hideTooltip);

const sizeOf = (plot) =>
  isPrinting ? PAPER : { width: plot.clientWidth, height: plot.clientHeight };

function paint(chart) {
  const { plot, zoom, heading } = chart;
  const hidden = hiddenIn(chart.legend);
  chart.size = sizeOf(plot);
  if (!chart.size.width) return;
  const traces = chart.traces.map((trace) => ({ ...trace, visible: !hidden.has(trace.meta) }));
  const xaxis = { ...chart.layout.xaxis, ...(zoom && { range: zoom }) };
  const steps = xaxis.categoryarray;
  if (steps) {
    // An unseen trace with a point at every step tells which one the pointer is at.
    const level = traces.flatMap((trace) => (trace.visible ? trace.y : [])).find(hasValue) ?? 0;
    for (const trace of traces) trace.hoverinfo = "skip";
    traces.push({ x: steps, y: steps.map(() => level), mode: "none", hoverinfo: "none" });
    const seen = zoom ? steps.filter((_, i) => zoom[0] <= i && i <= zoom[1]) : steps;
    const room = Math.max(Math.floor(chart.size.width / TICK_PIXELS) - 1, 3);
    if (heading !== String) Object.assign(xaxis, ticksOf(seen, room));
  }
  const layout = { ...chart.layout, ...chart.size, xaxis };
  const options = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
  Plotly.react(plot, themed(traces), themed(layout), options);
  if (!listening.has(plot)) listen(plot);
}

function listen(plot) {
  listening.add(plot);
  // A tap is a click, without a hover.
  for (const name of ["plotly_hover", "plotly_click"])
    plot.on(name, (pointed) => showTooltip(charts.get(plot), pointed));
  plot.on("plotly_unhover", hideTooltip);
  plot.on("plotly_relayout", () => {
    const { autorange, range, categoryarray } = plot.layout.xaxis;
    if (categoryarray) paint(Object.assign(charts.get(plot), { zoom: !autorange && [...range] }));
  });
}

/**
 * Draws in a figure of the template, under its section's caveats. On a `stepAxis`, `heading` writes
 * a step for the tooltip, and is `String` where the steps are names.
 */
function draw(id, traces, layout, { title, note = "", heading = timeText, legend } = {}) {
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
    font: { size: 11, color: CAUTION },
  };
  const shared = {
    font: { family: getComputedStyle(plot).fontFamily, size: 12, color: MUTED },
    paper_bgcolor: CARD,
    plot_bgcolor: CARD,
    margin: { l: 4, r: 18, t: labels.length ? 20 : 8, b: 4 },
    showlegend: false,
    ...(layout.xaxis.categoryarray && { hovermode: "x", hoverdistance: -1 }),
    hoverlabel: { bgcolor: CARD, bordercolor: GREY, font: { color: INK }, namelength: -1 },
    // A finger on a chart should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    annotations: labels.length ? [caveat] : [],
  };
  const chart = {
    plot,
    traces: traces.map((trace) => ({ name: literal(trace.meta ?? ""), ...trace })),
    layout: { ...shared, ...layout },
    heading,
    legend: legend ?? figure.querySelector(".legend"),
  };
  charts.set(plot, chart);
  fillLegend(chart.legend);
  paint(chart);
  resizes.observe(plot);
}

// A legend that wraps resizes its plot too, which the window's own event would miss.
const resizes = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const [chart, { width, height }] = [charts.get(target), sizeOf(target)];
    if (width !== chart.size.width || height !== chart.size.height) paint(chart);
  }
});

function repaint(forPaper) {
  isPrinting = forPaper;
  for (const chart of charts.values()) {
    fillLegend(chart.legend);
    paint(chart);
  }
}

// Scripts cannot measure the printed page, so paper has one size of chart, which its styles share.
for (const [side, pixels] of Object.entries(PAPER))
  document.documentElement.style.setProperty(`--paper-${side}`, `${pixels}px`);
addEventListener("beforeprint", () => repaint(true));
addEventListener("afterprint", () => repaint(false));
darkScreen.addEventListener("change", () => repaint(isPrinting));
