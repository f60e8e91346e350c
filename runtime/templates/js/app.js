// Notes, kept in this provider's own Home. A refusal by the Home goes on to the client.

import * as files from "alcove:provider/files@0.1.0";

/** @type {files.Place} */
const HOME = { owner: "provider" };

/** @param {import("alcove:provider/types@0.1.0").Uri} uri */
function pathOf(uri) {
  if (uri.query !== undefined) throw { tag: "invalid", val: "write ? as %3F in a name" };
  return [uri.authority, ...uri.path].filter(Boolean).join("/");
}

/** @type {typeof import("alcove:provider/reader@0.1.0")} */
export const reader = {
  read: (_caller, uri) => ({ data: files.read(HOME, pathOf(uri)).data }),
};

/** @type {typeof import("alcove:provider/lister@0.1.0")} */
export const lister = {
  list: (_caller, uri) =>
    files.list(HOME, pathOf(uri), false).map(({ path, kind }) => ({ name: path.slice(path.lastIndexOf("/") + 1), kind })),
};

/** @type {typeof import("alcove:provider/resolver@0.1.0")} */
export const resolver = {
  resolve(_caller, uri) {
    const { kind, size, modifiedMs, version } = files.stat(HOME, pathOf(uri));
    return { kind, size: kind === "file" ? size : undefined, modifiedMs, etag: version };
  },
};

/** @type {typeof import("alcove:provider/writer@0.1.0")} */
export const writer = {
  write(_caller, uri, data, _contentType, condition) {
    files.write(HOME, pathOf(uri), data, condition);
  },
};
