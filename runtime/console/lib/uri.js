// A resource's URI. The browser's own `URL` will not do: it treats `file:` apart from the rest, and
// refuses an authority such as `user:ana`.

import { CallError, INVALID } from "./errors.js";

const PARTS = /^([a-z][a-z0-9+.-]*):(?:\/\/([^/?]*))?([^?]*)(?:\?(.*))?$/is;

export class Uri {
  /**
   * The parts stay percent-encoded, since a name need not be UTF-8.
   *
   * @param {string} scheme
   * @param {string} authority
   * @param {string[]} segments
   * @param {string} query
   */
  constructor(scheme, authority = "", segments = [], query = "") {
    this.scheme = scheme;
    this.authority = authority;
    this.segments = segments;
    this.query = query;
  }

  /**
   * Parses a URI, or an absolute path as one of `file:`. In a path, nothing is escaped.
   *
   * @param {string} text
   */
  static parse(text) {
    if (text.startsWith("/")) {
      return new Uri("file").join(text.split("/").map(encode).join("/"));
    }
    const parts = PARTS.exec(text);
    if (!parts) {
      throw new CallError(INVALID, `${text} is no URI. One looks like home:///notes.`);
    }
    const [, scheme, authority, path, query] = parts;
    return new Uri(scheme.toLowerCase(), authority, [], query).join(path);
  }

  /**
   * Returns the URI of a record, whose id is the authority.
   *
   * @param {string} scheme
   * @param {string} id
   */
  static ofRecord(scheme, id) {
    return new Uri(scheme, encode(id));
  }

  /**
   * Follows a percent-encoded path from here. It cannot lead above the top.
   *
   * @param {string} path
   */
  join(path) {
    const segments = path.startsWith("/") ? [] : [...this.segments];
    for (const segment of path.split("/")) {
      if (decode(segment) === "..") {
        segments.pop();
      } else if (segment && decode(segment) !== ".") {
        segments.push(segment);
      }
    }
    return new Uri(this.scheme, this.authority, segments, this.query);
  }

  /** @param {string} name */
  child(name) {
    if (["", ".", ".."].includes(name) || name.includes("/")) {
      throw new CallError(INVALID, "A name cannot be empty, . or .., or hold a slash.");
    }
    return new Uri(this.scheme, this.authority, [...this.segments, encode(name)]);
  }

  /** @param {string} query */
  withQuery(query) {
    return new Uri(this.scheme, this.authority, this.segments, query);
  }

  /** The folder that holds this one. The top of a scheme or of an authority is its own. */
  get parent() {
    return new Uri(this.scheme, this.authority, this.segments.slice(0, -1));
  }

  get isTop() {
    return this.segments.length === 0;
  }

  /** The decoded names that lead here from the scheme's root, with any authority first. */
  get names() {
    return [this.authority, ...this.segments].filter(Boolean).map(decode);
  }

  /** The last name, or the whole URI for a top. */
  get name() {
    return this.isTop ? this.label : decode(this.segments[this.segments.length - 1]);
  }

  /** The URI as a person would read it, with nothing escaped. */
  get label() {
    return decode(String(this.withQuery("")));
  }

  /**
   * Whether `other` is this resource or lies below it.
   *
   * @param {Uri} other
   */
  contains(other) {
    const names = other.names;
    return this.scheme === other.scheme && this.names.every((name, at) => name === names[at]);
  }

  /**
   * Returns the way down from `top` as a person would read it, or the name if this is `top`.
   *
   * @param {Uri} top
   */
  pathFrom(top) {
    return this.names.slice(top.names.length).join("/") || this.name;
  }

  toString() {
    const path = this.isTop && this.authority ? "" : `/${this.segments.join("/")}`;
    return `${this.scheme}://${this.authority}${path}${this.query && `?${this.query}`}`;
  }

  toJSON() {
    return this.toString();
  }
}

/** @param {string} name */
function encode(name) {
  return encodeURIComponent(name).replaceAll("%3A", ":");
}

/**
 * Text that does not decode to UTF-8 is shown as it is.
 *
 * @param {string} text
 */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
