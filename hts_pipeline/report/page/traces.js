// What charts are made of. The colours are Okabe and Ito's, which colour-blind readers can tell
// apart. A trace's `meta` is its label, and `read` gives its words for a time, or null.

const BLUE = "#0072b2";
const ORANGE = "#e69f00";
const VERMILION = "#d55e00";
const SKY = "#56b4e9";
const PALETTE = [BLUE, ORANGE, "#009e73", VERMILION, "#cc79a7", SKY, "#f0e442"];
const INK = "#16232f";
const MUTED = "#566573";
const GREY = "#7d8a96";
const GRID = "#e9edf1";
const CARD = "#ffffff";
const CAUTION = "#8a6100";
const isPhone = matchMedia("(max-width: 640px)").matches;

/** Plotly reads tags and entities in any text that it is given. */
const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shade = (opacity) => `rgba(20,134,204,${opacity})`;

function amount(value) {
  if (Math.abs(value) >= 1e15) return value.toExponential(3);
  const digits =
    Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en-US", digits);
}

/** A trace's `read`. `describe` is given the position of a time at which `y` has a value. */
const reader = (x, y, describe) => (time) => {
  const i = x.indexOf(time);
  return hasValue(y[i] ?? null) ? describe(i) : null;
};

function line(label, x, y, color, style = {}) {
  // A value with no neighbour would be invisible as part of a line.
  const alone = y.map((value, i) => hasValue(value) && (y[i - 1] ?? y[i + 1] ?? null) === null);
  const marker = { color, size: alone.map((isAlone) => (isAlone ? 7 : 0)), opacity: 1 };
  const mode = alone.includes(true) ? "lines+markers" : "lines";
  const read = reader(x, y, (i) => amount(y[i]));
  return { meta: label, x, y, mode, marker, line: { color, width: 2, ...style }, read };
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
    read: reader(x, lower, (i) => `${amount(lower[i])} to ${amount(upper[i])}`),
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

/** An axis with a place for each of these times, leads or names, and for nothing between them. */
const stepAxis = (steps, title = "", settings = {}) =>
  axis(title, {
    type: "category",
    categoryorder: "array",
    categoryarray: steps,
    showgrid: false,
    showline: true,
    linecolor: GRID,
    ticks: "outside",
    tickcolor: GRID,
    tickangle: 0,
    showspikes: true,
    spikemode: "across",
    spikecolor: GREY,
    spikedash: "solid",
    spikethickness: 1,
    ...settings,
  });
