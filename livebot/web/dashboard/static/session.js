// The token, and the requests that carry it.

import { byId, show } from "./dom.js";

const READ_TIMEOUT_MS = 8000;
const FRAGMENT = "#token=";

let otherSpelling = null;

export class Refused extends Error {}

export const isSignedIn = () => Boolean(sessionStorage.token);
export const reasonFor = (error) => (error instanceof Refused ? error.message : "The bot does not answer.");

export function read(path, query = {}, timeout = READ_TIMEOUT_MS) {
  return request(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(timeout) });
}

// It waits for as long as the bot does, unless given a `timeout`.
export function post(path, body, timeout) {
  return request(path, { method: "POST", body: JSON.stringify(body), signal: timeout && AbortSignal.timeout(timeout) });
}

async function request(path, options) {
  // A header cannot carry other characters, and no token has them.
  const headers = { Authorization: `Bearer ${(sessionStorage.token ?? "").replace(/[^ -~]/g, "?")}` };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.status === 401 && otherSpelling) {
    signIn(otherSpelling);
    return request(path, options);
  }
  if (response.status === 401) askForToken("That is not this bot's token.");
  if (!response.ok) throw new Refused(await response.text());
  return response.json();
}

export function signIn(token) {
  sessionStorage.token = token.trim();
  otherSpelling = null;
}

// Reloading leaves nothing of the bot in the page.
export function signOut() {
  sessionStorage.removeItem("token");
  location.reload();
}

export function askForToken(problem) {
  sessionStorage.removeItem("token");
  show(byId("login-problem"), problem);
  byId("login").hidden = false;
  document.querySelector("main").hidden = byId("offline").hidden = true;
  document.title = "livebot";
}

// "%41" in an address may be three of the token's characters or an escape, so both are tried.
export function takeTokenFromAddress() {
  if (!location.hash.startsWith(FRAGMENT)) return;
  const written = location.hash.slice(FRAGMENT.length);
  signIn(written.replace(/%(20|22|3C|3E|60)/g, decodeURIComponent)); // what a browser escapes by itself
  otherSpelling = written.replace(/%[0-7][0-9a-f]/gi, decodeURIComponent);
  history.replaceState(null, "", location.pathname);
}
