// The daemon's routes under `api/`, and the secret of this browser's session.

import { CallError, FAILED, unreachable } from "./errors.js";

/** @import { Session } from "../types.js" */
/** @import { Uri } from "./uri.js" */

/** Several daemons may share an origin behind a proxy, so each keeps its secret under its path. */
export const SECRET_KEY = `alcove session ${location.pathname}`;

/** Returns the session's secret, which is empty if this browser has none. */
export function secret() {
  return localStorage.getItem(SECRET_KEY) ?? "";
}

/**
 * Sends a request as whoever is signed in. Any answer but a success is thrown as a `CallError`.
 *
 * @param {string} route
 * @param {RequestInit & { headers?: Record<string, string> }} options
 */
export async function request(route, options = {}) {
  const headers = { Authorization: `Bearer ${secret()}`, ...options.headers };
  const response = await fetch(`api/${route}`, { ...options, headers }).catch(() => {
    throw unreachable();
  });
  if (!response.ok) {
    throw refusal(response.status, await response.text());
  }
  return response;
}

/**
 * Returns the error that an answer holds. One from a proxy has only its status.
 *
 * @param {number} status
 * @param {string} body
 */
export function refusal(status, body) {
  try {
    const { error } = JSON.parse(body);
    return new CallError(error.code, error.message);
  } catch {
    return new CallError(FAILED, `The server answered ${status}.`);
  }
}

/**
 * Trades a token or a link for a session, and ends the one that this browser had before.
 *
 * @param {{ token: string } | { link: string }} proof
 */
export async function signIn(proof) {
  const response = await request("session", { method: "POST", body: JSON.stringify(proof) });
  const answer = await response.json();
  if (secret()) {
    await abandonSession();
  }
  localStorage.setItem(SECRET_KEY, answer.secret);
}

/** Ends the session. The browser forgets its secret even if the daemon cannot be told. */
export async function signOut() {
  const ending = request("session", { method: "DELETE", keepalive: true });
  localStorage.removeItem(SECRET_KEY);
  await ending;
}

/**
 * Ends a session that may be over already. One that was refused, as while the users file is
 * damaged, could otherwise come back to a browser that looks signed out.
 */
export async function abandonSession() {
  await signOut().catch(() => {});
}

/**
 * Returns the operations that the person may try in order to change a resource. This only spares
 * them the buttons that cannot work: the daemon may still refuse.
 *
 * @param {Uri} uri
 * @returns {Promise<string[]>}
 */
export async function changesAt(uri) {
  return (await request(`changes?${new URLSearchParams({ uri: String(uri) })}`)).json();
}

/** @returns {Promise<Session>} */
export async function currentSession() {
  return (await request("session")).json();
}
