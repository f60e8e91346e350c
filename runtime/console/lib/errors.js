// The one type of error that a call fails with, over HTTP or over the socket.

export const SIGNED_OUT = -32007;
export const NOT_FOUND = -32008;
export const DENIED = -32009;
export const EXISTS = -32010;
export const CONFLICT = -32011;
export const UNSUPPORTED = -32601;
export const INVALID = -32602;
export const FAILED = -32603;

/** The protocol has no code for this, since the daemon gave no answer. */
export const UNREACHABLE = 0;

export class CallError extends Error {
  /**
   * @param {number} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export function nameTaken() {
  return new CallError(EXISTS, "Something of that name already exists.");
}

export function unreachable() {
  return new CallError(UNREACHABLE, "The daemon cannot be reached.");
}

/**
 * @param {unknown} error
 * @param {...number} codes
 */
export function hasCode(error, ...codes) {
  return error instanceof CallError && codes.includes(error.code);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Waits for `call`, and gives `undefined` if it fails with one of `codes`.
 *
 * @template T
 * @param {Promise<T>} call
 * @param {...number} codes
 * @returns {Promise<T | undefined>}
 */
export async function unless(call, ...codes) {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, ...codes)) {
      return undefined;
    }
    throw error;
  }
}
