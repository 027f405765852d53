// Controls. Names reach the page only as text nodes, so they can never be markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (onclick, ...children) =>
  element("button", { type: "button", onclick }, ...children);

/** Calls `show` with the position of the chosen tab, now and at each change. */
function onTab(id, show) {
  const tabs = [...byId(id).children];
  const panels = document.querySelectorAll(`[data-tab-of="${id}"]`);
  const choose = (chosen) => {
    tabs.forEach((tab, position) => (tab.ariaPressed = position === chosen));
    panels.forEach((panel, position) => (panel.hidden = position % tabs.length !== chosen));
    show(chosen);
  };
  tabs.forEach((tab, position) => (tab.onclick = () => choose(position)));
  choose(0);
}

/** Calls `show` with the chosen one of `items`, now and at each change. */
function onSelect(id, items, show) {
  byId(id).onchange = () => show(items[byId(id).selectedIndex]);
  byId(id).onchange();
}

function byLevel(positions) {
  const levels = new Map(positions.map((position) => [report.series[position].level, []]));
  for (const position of positions) levels.get(report.series[position].level).push(position);
  return [...levels];
}

function listSeries(select, positions) {
  const option = (position) => new Option(fullName(report.series[position]), position);
  const group = ([label, members]) => element("optgroup", { label }, ...members.map(option));
  select.replaceChildren(...byLevel(positions).map(group));
}

if (report.freshness) {
  const hours = (Date.now() - Date.parse(report.freshness.data_end)) / 3.6e6;
  byId("stale").hidden = hours <= report.freshness.stale_hours;
  byId("age").textContent = `, ${Math.floor(hours / 24).toLocaleString("en-US")} days ago`;
}
