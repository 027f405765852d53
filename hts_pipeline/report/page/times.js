// How times are written. Each is a period's number, an ISO date, or a date and a wall-clock time
// with any zone. The text is also its place on an axis, so an hour that comes twice has two.

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const WEEKDAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");
const DAY_SECONDS = 86400;
const FIRST_MONDAY = 4 * DAY_SECONDS;
const ROUND_NUMBERS = range(0, 19).flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power));

function calendarOf(time) {
  const [date, clock, zone = ""] = time.split(" ");
  const moment = new Date(`${date}T${clock ?? "00:00"}Z`);
  const [year, month] = [moment.getUTCFullYear(), moment.getUTCMonth()];
  return {
    clock,
    zone,
    year,
    quarter: `Q${Math.floor(month / 3) + 1}`,
    month: MONTHS[month],
    day: `${moment.getUTCDate()} ${MONTHS[month]}`,
    weekday: WEEKDAYS[moment.getUTCDay()],
    seconds: moment / 1000 - FIRST_MONDAY,
    months: 12 * year + month,
  };
}

function timeText(time) {
  if (typeof time === "number") return String(time);
  const named = calendarOf(time);
  if (report.named_by === "year") return String(named.year);
  if (report.named_by !== "day") return `${named[report.named_by]} ${named.year}`;
  const day = `${named.weekday} ${named.day} ${named.year}`;
  return named.clock ? `${day}, ${named.clock} ${named.zone}`.trim() : day;
}

/** The spans between ticks, shortest first, each with the part of the calendar that names it. */
const TICK_SPANS = [
  ...[1e-3, 1, 10, 60, 300, 900, 1800].map((size) => ["seconds", size, "clock"]),
  ...[1, 2, 3, 6, 12].map((hours) => ["seconds", 3600 * hours, "clock"]),
  ...[1, 2, 4, 7, 14].map((days) => ["seconds", DAY_SECONDS * days, "day"]),
  ...[1, 2, 3, 6].map((size) => ["months", size, "month"]),
  ...ROUND_NUMBERS.map((years) => ["months", 12 * years, "year"]),
];

/** The positions of the values that each begin a span of this size. */
const beginnings = (values, size) =>
  range(0, values.length).filter((i) =>
    i ? Math.floor(values[i] / size) !== Math.floor(values[i - 1] / size) : values[0] % size === 0,
  );

/** Up to `room` ticks, each at one of the times, so that none falls between two periods. */
function ticksOf(times, room) {
  const choose = (values, size) =>
    times.length <= room ? range(0, times.length) : beginnings(values, size);
  if (typeof times[0] === "number") {
    const size = ROUND_NUMBERS.find((size) => choose(times, size).length <= room);
    const tickvals = at(times, choose(times, size));
    return { tickvals, ticktext: tickvals.map(String) };
  }
  const named = times.map(calendarOf);
  const counts = { seconds: named.map((x) => x.seconds), months: named.map((x) => x.months) };
  const [unit, size, part] = TICK_SPANS.find(([x, size]) => choose(counts[x], size).length <= room);
  const positions = choose(counts[unit], size);
  const hasTwoZones = new Set(named.map(({ zone }) => zone)).size > 1;
  const lines = at(named, positions).map((one) => {
    if (part === "year" || report.named_by === "year") return [one.year];
    if (report.named_by !== "day") return [one[report.named_by], one.year];
    if (part === "clock" && one.clock)
      return [one.clock, hasTwoZones ? `${one.day}, ${one.zone}` : one.day];
    return [part === "month" ? one.month : one.day, one.year];
  });
  // The second line is written where it changes.
  const text = ([first, second], i) =>
    second === lines[i - 1]?.[1] ? String(first) : `${first}<br>${second}`;
  return { tickvals: at(times, positions), ticktext: lines.map(text) };
}
