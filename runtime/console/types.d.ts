// What the daemon answers with, and what the screens share. Only the type checker reads this file.

import type { Socket } from "./lib/socket.js";

/** What an element can be given as its content. A string is always text, and never markup. */
export type Child = Node | string | false | null | undefined | Child[];

/** Who is signed in. */
export interface Session {
  /** It is `operator`, or such as `user:ana`. */
  person: string;
  token: { id: string; name: string } | null;
}

/** The parts of the handshake's result that the console uses. */
export interface Handshake {
  defaultDirectory?: string;
  _meta: {
    "alcove.isOperator"?: boolean;
    "alcove.history"?: { keptForMs: number | null };
  };
}

/** What every screen is drawn from. */
export interface Context {
  session: Session;
  socket: Socket;
  handshake: Handshake;
  /** The schemes that this person may use, by name. */
  schemes: Map<string, Scheme>;
  /** The query of the screen's address. */
  params: URLSearchParams;
  /** It is aborted when the person leaves the screen. */
  signal: AbortSignal;
  /** Draws the screen again, from fresh answers. */
  redraw: () => void;
  /** Goes to another screen, unless the person has left this one, as during a slow save. */
  go: (screen: string, params: import("./lib/address.js").Params) => void;
}

export interface Scheme {
  name: string;
  operations: string[];
  isRecords: boolean;
  title?: string;
  description?: string;
  manifest?: Schema;
  provider?: Provider;
  secret?: { origins: string[]; isSet: boolean } | null;
}

/** The fields that may be absent are those which not everybody is shown. */
export interface Provider {
  digest: string;
  permissions: Permission[];
  memory?: { used: number; limit: number };
  source?: string;
  traps?: Incident[];
  denials?: Incident[];
}

export interface Permission {
  name: string;
  isAsked: boolean;
  isGranted: boolean;
  remedy?: Remedy | null;
}

export interface Incident {
  message: string;
  remedy: Remedy | null;
  count: number;
  lastMs: number;
}

export interface Remedy {
  table: string;
  line: string;
}

/** The keywords of JSON Schema that decide how a field is drawn. */
export interface Schema {
  $ref?: string;
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  format?: string;
  maxLength?: number;
  readOnly?: boolean;
  items?: Schema;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
}

export interface Entry {
  name: string;
  type: string;
  size?: number;
  modifiedMs?: number;
  link?: boolean;
}

export interface Metadata {
  type: string;
  size?: number;
  mtime?: string;
  etag?: string;
}

export interface Change {
  uri: string;
  type: string;
}

export interface Place {
  uri: string;
}

export interface Version {
  uri: string;
  size: number | null;
  version?: string;
  written: Stamp | null;
  ended?: Stamp & { how: string };
}

export interface Stamp {
  time: string | null;
  by: string | null;
  token: string | null;
}

export interface SearchBatch {
  search: string;
  results: SearchResult[];
  problems: { resource: string; message: string }[];
  end?: { status: string; reason?: string };
}

export interface SearchResult {
  kind: string;
  resource: string;
  text?: string;
  isCut?: boolean;
  range?: Record<"start" | "end", { line: number; character: number }>;
}

export type MarkdownStep =
  | { step: "open"; tag: keyof HTMLElementTagNameMap }
  | { step: "leaf"; tag: keyof HTMLElementTagNameMap; text: string }
  | { step: "numbered"; start: number }
  | { step: "link" | "image"; url: string }
  | { step: "text"; text: string }
  | { step: "close" };

export interface Token {
  id: string;
  name: string;
  maker: string;
  read: string[];
  write: string[];
  hide: string[];
  expiresMs: number | null;
}

export interface Person {
  id: string;
  roles?: string[];
  memberships?: string[];
  primary?: string | null;
}

export interface Team {
  id: string;
  title?: string | null;
  folders?: Record<string, Folders>;
}

export interface Folders {
  reads?: string[];
  writes?: string[];
}

export interface Traffic {
  day: string;
  scheme: string;
  calls: number;
  bytes: number;
}
