// Notes, kept in this provider's own Home, and a web server's files below web/.
// A refusal by the Home goes on to the client.

import * as files from "alcove:provider/files@0.1.0";
import * as host from "alcove:provider/host@0.1.0";

/** @type {files.Place} */
const HOME = { owner: "provider" };
const WEB = "web/";

/** @param {import("alcove:provider/types@0.1.0").Uri} uri */
function pathOf(uri) {
  if (uri.query !== undefined) throw { tag: "invalid", val: "write ? as %3F in a name" };
  return [uri.authority, ...uri.path].filter(Boolean).join("/");
}

/**
 * Gets a file of the server at config.url. The host adds any credential.
 * @param {string} path
 */
async function download(path) {
  const server = JSON.parse(host.config()).url;
  if (server === undefined) throw { tag: "not-found", val: "the plugin has no config.url" };

  const url = [server.replace(/\/$/, ""), ...path.split("/").map(encodeURIComponent)].join("/");
  let response, data;
  try {
    response = await globalThis.fetch(url);
    data = new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    throw { tag: "other", val: `the server was not reached, or is not granted (allow.http): ${error}` };
  }
  if (response.status === 404) throw { tag: "not-found", val: `the server has no ${path}` };
  if (!response.ok) throw { tag: "other", val: `the server answered ${response.status}` };
  return data;
}

// An operation may be async. The call ends once its promise has settled.
export const reader = {
  /**
   * @param {import("alcove:provider/types@0.1.0").Caller} _caller
   * @param {import("alcove:provider/types@0.1.0").Uri} uri
   * @returns {Promise<import("alcove:provider/reader@0.1.0").Content>}
   */
  async read(_caller, uri) {
    const path = pathOf(uri);
    if (path.startsWith(WEB)) return { data: await download(path.slice(WEB.length)) };
    return { data: files.read(HOME, path).data };
  },
};

/** @type {typeof import("alcove:provider/lister@0.1.0")} */
export const lister = {
  list: (_caller, uri) =>
    files.list(HOME, pathOf(uri), false).map(({ path, kind }) => ({ name: path.slice(path.lastIndexOf("/") + 1), kind })),
};

/** @type {typeof import("alcove:provider/resolver@0.1.0")} */
export const resolver = {
  resolve(_caller, uri) {
    const path = pathOf(uri);
    if (`${path}/` === WEB) return { kind: "directory" };
    if (path.startsWith(WEB)) return { kind: "file" };
    const { kind, size, modifiedMs, version } = files.stat(HOME, path);
    return { kind, size: kind === "file" ? size : undefined, modifiedMs, etag: version };
  },
};

/** @type {typeof import("alcove:provider/writer@0.1.0")} */
export const writer = {
  write(_caller, uri, data, _contentType, condition) {
    const path = pathOf(uri);
    if (path.startsWith(WEB)) throw { tag: "denied", val: "the server's files cannot be written" };
    files.write(HOME, path, data, condition);
  },
};
