// One of a model's decision cycles, in full.

import { badge, byId, element, moment, money, number, prose, show, table } from "./dom.js";

const TONES = { done: "good", filled: "good", closed: "good", failed: "bad", rejected: "warn", unconfirmed: "warn" };

export const state = (name) => badge(name, TONES[name]);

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
  byId("cycle-body").scrollTop = 0;
}
