// Controls. What each has chosen is kept in the address, as in #fans&fan-series=ERCO, so that a
// link, a reload and Back all restore the view. Names reach the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (onclick, ...children) =>
  element("button", { type: "button", onclick }, ...children);

const controls = new Map();
const views = [];
let address = parseAddress(location.hash);

/** The id of the place to scroll to, and the name that each control has chosen. */
function parseAddress(hash) {
  const [place, ...choices] = hash.slice(1).split("&");
  return { place, choices: Object.fromEntries(new URLSearchParams(choices.join("&"))) };
}

function refresh() {
  for (const view of views) view();
}

const scrollToPlace = () => address.place && byId(address.place)?.scrollIntoView();

/** Changes some choices. Going to a `place` as well is a step that Back undoes. */
function choose(changes, place) {
  address = { place: place ?? address.place, choices: { ...address.choices, ...changes } };
  const choices = String(new URLSearchParams(address.choices));
  try {
    const hash = `#${address.place}${choices && "&"}${choices}`;
    history[place ? "pushState" : "replaceState"](null, "", hash);
  } catch {
    // Some previews of attachments have no address to change.
  }
  refresh();
  if (place) scrollToPlace();
}

/** The position of a control's choice. A name that this page lacks counts as none. */
function chosen(id) {
  const { names, initial } = controls.get(id);
  const position = names.indexOf(address.choices[id]);
  return position < 0 ? initial : position;
}

/** Calls `show` with the positions that these controls have chosen, now and at each change. */
function onChoice(ids, show) {
  let shown;
  const view = () => {
    const positions = ids.map(chosen);
    if (String(positions) === shown) return;
    shown = String(positions);
    ids.forEach((id, i) => controls.get(id).display(positions[i]));
    show(...positions);
  };
  views.push(view);
  view();
}

/** A list or a slider whose value is a position in `names`. */
function addField(id, names = [...byId(id).options].map((x) => x.textContent), initial = 0) {
  const field = byId(id);
  controls.set(id, { names, initial, display: (position) => (field.value = position) });
  field.oninput = () => choose({ [id]: names[field.value] });
  return id;
}

function addTabs(id) {
  const tabs = [...byId(id).children];
  const panels = document.querySelectorAll(`[data-tab-of="${id}"]`);
  const display = (shown) => {
    tabs.forEach((tab, position) => (tab.ariaPressed = position === shown));
    panels.forEach((panel, position) => (panel.hidden = position % tabs.length !== shown));
  };
  controls.set(id, { names: tabs.map((tab) => tab.textContent), initial: 0, display });
  for (const tab of tabs) tab.onclick = () => choose({ [id]: tab.textContent });
  return id;
}

function byLevel(positions) {
  const levels = new Map(positions.map((position) => [report.series[position].level, []]));
  for (const position of positions) levels.get(report.series[position].level).push(position);
  return [...levels];
}

/** A list of these series, by level. Its choice is a position in the report's series. */
function addSeriesList(id, positions, initial) {
  const option = (position) => new Option(fullName(report.series[position]), position);
  const group = ([label, members]) => element("optgroup", { label }, ...members.map(option));
  byId(id).replaceChildren(...byLevel(positions).map(group));
  const listed = new Set(positions);
  const names = report.series.map(({ name }, position) => (listed.has(position) ? name : null));
  return addField(id, names, initial);
}

for (const card of document.querySelectorAll(".chooses")) {
  const panels = card.querySelectorAll("[data-panel]");
  onChoice([addField(card.querySelector("select").id)], (shown) =>
    panels.forEach((panel, position) => (panel.hidden = position !== shown)),
  );
}

for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const { place, choices } = parseAddress(link.hash);
    choose(choices, place);
  };
}

addEventListener("hashchange", () => {
  address = parseAddress(location.hash);
  refresh();
  scrollToPlace();
});

if (report.freshness) {
  const hours = (Date.now() - Date.parse(report.freshness.data_end)) / 3.6e6;
  byId("stale").hidden = hours <= report.freshness.stale_hours;
  byId("age").textContent = `, ${Math.floor(hours / 24).toLocaleString("en-US")} days ago`;
}
