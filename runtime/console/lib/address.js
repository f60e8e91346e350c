// The addresses of screens, such as `#/browse?uri=home:///notes`. All of one lies after the `#`, so
// no file's name reaches a proxy's log.

/** @typedef {Record<string, string | number | object | false | null | undefined>} Params */

/**
 * Returns a screen's address. A parameter that is empty is left out.
 *
 * @param {string} screen
 * @param {Params} params
 */
export function address(screen, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value) {
      query.set(name, String(value));
    }
  }
  // These two need no escape in a query, and a URI is hard to read with them escaped.
  const readable = String(query).replaceAll("%3A", ":").replaceAll("%2F", "/");
  return `#/${screen}${readable && `?${readable}`}`;
}

export function currentAddress() {
  const [screen, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { screen, params: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string} screen
 * @param {Params} params
 */
export function go(screen, params) {
  location.hash = address(screen, params);
}

/**
 * Notes a screen's state in the address, for a bookmark or a reload. It draws nothing.
 *
 * @param {Params} changed
 */
export function remember(changed) {
  const { screen, params } = currentAddress();
  history.replaceState(null, "", address(screen, { ...Object.fromEntries(params), ...changed }));
}
