// The list of runners. It is sorted when the page opens and when asked, so that no row moves under a finger.

import { badge, byId, element, gain, number, pair, show } from "./dom.js";

const MOST_RUNNERS = 100;

let places = new Map();

// What needs a person comes first, then what holds money.
const urgency = (runner) => [runner.uncovered, runner.feed_fault, runner.quantity, runner.entries, true].findIndex(Boolean);
const byUrgency = (runners) => runners.toSorted((a, b) => urgency(a) - urgency(b));

export const firstRunner = (runners) => byUrgency(runners)[0]?.runner;
export const sortAgain = () => (places = new Map());

export function showRunners({ runners, summary, connected }, selected) {
  for (const { runner } of byUrgency(runners)) if (!places.has(runner)) places.set(runner, places.size);
  const plain = (text) => text.trim().toUpperCase().replaceAll("/", "");
  const found = runners
    .filter(({ runner }) => plain(runner).includes(plain(byId("filter").value)))
    .sort((a, b) => places.get(a.runner) - places.get(b.runner));
  const hidden = found.length - MOST_RUNNERS;
  byId("sort").classList.toggle("due", found.some((runner, index) => index && urgency(runner) < urgency(found[index - 1])));
  show(
    byId("runners"),
    ...found.slice(0, MOST_RUNNERS).map((runner) => runnerButton(runner, runner.runner === selected, summary.outage)),
    hidden > 0 && element("p.note.muted", `${number(hidden)} more. Use the filter to find them.`),
    !found.length && element("p.note.muted", connected ? "No runners." : "Unknown until the bot has started."),
  );
}

function runnerButton(runner, selected, outage) {
  const { quantity, entries, held_entries: held } = runner;
  const unknown = runner.unknown || outage;
  const position = quantity ? `${quantity > 0 ? "long" : "short"} ${number(Math.abs(quantity))}` : runner.unknown ? "unknown" : "flat";
  return element(
    "button.runner",
    { "data-runner": runner.runner, "aria-pressed": selected },
    element("span", element("b", pair(runner.symbol)), " ", element("small", runner.direction)),
    quantity ? gain(runner.pnl) : element("span.muted", number(runner.price)),
    element("small", position, entries > 0 && ` · ${entries} waiting`, held > 0 && ` · ${held} held`),
    element(
      "span.row",
      Boolean(runner.feed_fault) && badge("stale", "bad"),
      Boolean(runner.finishing) && badge("finishing", "warn"),
      runner.halt ? badge("halted", "warn") : Boolean(runner.blocked) && badge("blocked", "warn"),
      runner.uncovered ? badge("no stop", "bad") : quantity !== 0 && (unknown ? badge("last seen", "warn") : badge("covered", "good")),
    ),
  );
}
