// What has happened: equity, trades, events, alerts and a model's decisions.

import { Chart } from "./chart.js";
import { badge, byId, element, gain, moment, money, number, prose, show, table } from "./dom.js";

const TONES = { done: "good", filled: "good", closed: "good", failed: "bad", rejected: "warn", unconfirmed: "warn" };

const chart = new Chart(byId("equity"));

const runnerName = (runner) => runner?.replace(/:\w+\//, " ") || null;
const state = (name) => badge(name, TONES[name]);

export function showEquity(points) {
  const [time, balance, equity] = [0, 1, 2].map((column) => points.map((point) => point[column]));
  const series = [
    { label: "Balance", color: "--muted", time, values: balance },
    { label: "Equity", color: "--accent", time, values: equity },
  ];
  chart.setData({ step: 60_000, panes: [{ series }] });
}

const LOGS = {
  Trades: ({ trades = [] }) =>
    table(trades, {
      "Closed (UTC)": ({ trade }) => moment(trade.exit_time),
      Net: ({ trade }) => gain(trade.net_pnl),
      Runner: ({ runner }) => runnerName(runner),
      "Size (USD)": ({ trade }) => `${trade.side} ${money(trade.size_usd)}`,
      Entry: ({ trade }) => number(trade.entry_price),
      Exit: ({ trade }) => number(trade.exit_price),
      Reason: ({ trade }) => trade.exit_reason,
    }, "No closed trades yet."),
  Events: ({ events = [] }) =>
    table(events, {
      "Time (UTC)": (event) => moment(event.time),
      Runner: (event) => runnerName(event.runner),
      Event: (event) => event.type,
      Detail: (event) => prose(event.detail),
    }, "No events yet."),
  Alerts: ({ alerts }) =>
    table(alerts, {
      "Time (UTC)": (alert) => moment(alert.time),
      Kind: (alert) => badge(alert.kind, "warn"),
      Runner: (alert) => runnerName(alert.runner),
      Message: (alert) => element("span", prose(alert.message), alert.command && element("code.prose.muted", alert.command)),
    }, "No alerts since the bot started."),
  Decisions: ({ cycles = [] }) =>
    table(cycles, {
      Cycle: (cycle) => element("button", { "data-cycle": cycle.number }, `#${cycle.number}`),
      "Time (UTC)": (cycle) => moment(cycle.time),
      State: (cycle) => state(cycle.state),
      Decisions: (cycle) => prose(cycle.error || cycle.decisions.map((d) => `${d.action} ${d.symbol}: ${d.result}${d.why && ` (${d.why})`}`).join("\n")),
      Tokens: (cycle) => number(cycle.input_tokens + cycle.output_tokens),
    }, "The model has not been asked yet."),
};

export function showLog(chosen, { bot, alerts }, history) {
  const names = Object.keys(LOGS).filter((name) => name !== "Decisions" || bot.has_model);
  const tab = (name) =>
    element(
      "button",
      { "data-log": name, "aria-pressed": name === chosen },
      `${name} `,
      name === "Alerts" && alerts.length > 0 && badge(alerts.length, "warn"),
    );
  show(byId("tabs"), ...names.map(tab));
  const problem = history.problem && chosen !== "Alerts" && element("p.note.bad", history.problem);
  show(byId("log"), problem || LOGS[chosen]({ ...history, alerts }));
}

export function openCycle(cycle) {
  const texts = {
    Error: cycle.error,
    Notes: cycle.notes.join("\n"),
    Reasoning: cycle.reasoning,
    Thinking: cycle.thinking,
    Reply: cycle.reply,
    "User prompt": cycle.user_prompt,
    "System prompt": cycle.system_prompt,
  };
  const cost = `${number(cycle.input_tokens)} tokens in, ${number(cycle.output_tokens)} out, ${cycle.seconds.toFixed(1)} s`;
  show(byId("cycle-title"), `Cycle ${cycle.number} `, state(cycle.state));
  show(
    byId("cycle-body"),
    element("p.note.muted", `${moment(cycle.time)} UTC · ${cycle.model} · ${cost}`),
    table(cycle.decisions, {
      Decision: (decision) => `${decision.action} ${decision.symbol}`,
      Result: (decision) => state(decision.result),
      "Size (USD)": (decision) => money(decision.size_usd),
      Stop: (decision) => number(decision.stop_loss),
      "Take profit": (decision) => number(decision.take_profit),
      Detail: (decision) => prose([decision.detail, decision.reasoning].filter(Boolean).join("\n")),
    }, "No decisions."),
    ...Object.entries(texts).flatMap(([title, text]) => (text ? [element("h3", title), element("pre.prose", text)] : [])),
  );
  byId("cycle").showModal();
}
