// The report of content.py, with its arrays unpacked and null for each missing value.

function unpack({ shape, width, packed }) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const flat = new (width === 4 ? Float32Array : Float64Array)(bytes.buffer);
  let next = 0;
  const value = (number) => (Number.isFinite(number) ? number : null);
  const nest = ([length, ...rest]) =>
    Array.from({ length }, () => (rest.length ? nest(rest) : value(flat[next++])));
  return nest(shape);
}

const report = JSON.parse(document.getElementById("data").textContent, (_, value) =>
  typeof value?.packed === "string" ? unpack(value) : value,
);

const range = (start, stop) =>
  Array.from({ length: Math.max(stop - start, 0) }, (_, i) => start + i);
const at = (values, positions) => positions.map((position) => values[position] ?? null);
const hasValue = (value) => value !== null;
const fullName = ({ name, title }) => (title ? `${name} · ${title}` : name);
const timesOf = (series) => report.timeline.clocks[report.series[series].clock];
/** What a series was at the same times in the season before, on its own clock. */
const seasonBefore = (series, positions) =>
  at(
    report.timeline.observed[series],
    at(report.timeline.earlier[report.series[series].clock], positions),
  );
const childrenOf = (series) =>
  range(0, report.series.length).filter((child) => report.series[child].parents.includes(series));

/** The series from the top of the hierarchy down to this one. */
function lineage(series) {
  const [parent] = report.series[series].parents;
  return parent === undefined ? [series] : [...lineage(parent), series];
}
