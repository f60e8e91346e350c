// A client of the Agent Host Protocol. It connects when it is first needed, and again after a loss.

import { secret } from "./api.js";
import { CallError, SIGNED_OUT, UNREACHABLE, hasCode, unreachable } from "./errors.js";
import { aborted, sleep } from "./time.js";

/** @import { Change, Handshake } from "../types.js" */
/** @import { Uri } from "./uri.js" */

/** How long a watch waits before it tries a lost connection again. */
const RETRY_MS = 1000;

/** One WebSocket, with the calls and the watches that end with it. */
class Connection {
  /** @type {Map<number, PromiseWithResolvers<any>>} */
  #calls = new Map();
  #lastId = 0;
  #socket;
  #onDoubt;

  /**
   * The listener of each watch, by its channel.
   * @type {Map<string, (changes: Change[]) => void>}
   */
  watches = new Map();

  /** @param {() => void} onDoubt It is called when the session may have ended. */
  constructor(onDoubt) {
    this.#onDoubt = onDoubt;
    const url = new URL("api/socket", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url, ["alcove-console", secret()]);
    this.#socket.onmessage = (event) => this.#receive(JSON.parse(event.data));

    this.closed = new Promise((resolve) => (this.#socket.onclose = resolve)).then(() => {
      for (const call of this.#calls.values()) {
        call.reject(unreachable());
      }
      onDoubt();
    });
    this.handshake = this.#initialize();
  }

  /** @returns {Promise<Handshake>} */
  async #initialize() {
    const opened = new Promise((resolve) => (this.#socket.onopen = resolve));
    await Promise.race([opened, this.closed]);
    // `randomUUID` is missing from a page that came over plain HTTP from another machine.
    const clientId = `console-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
    return this.call("initialize", { protocolVersions: ["1.0.0"], clientId });
  }

  get isClosed() {
    return this.#socket.readyState > WebSocket.OPEN;
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  call(method, params) {
    if (this.isClosed) {
      return Promise.reject(unreachable());
    }
    this.#lastId += 1;
    const call = Promise.withResolvers();
    this.#calls.set(this.#lastId, call);
    this.send({ id: this.#lastId, method, params: { channel: "ahp-root://", ...params } });
    return call.promise;
  }

  /** @param {object} message */
  send(message) {
    if (!this.isClosed) {
      this.#socket.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
    }
  }

  close() {
    this.#socket.close();
  }

  /** @param {any} message */
  #receive({ id, method, params, result, error }) {
    if (method === "auth/required" || error?.code === SIGNED_OUT) {
      this.#onDoubt();
    }
    if (method === "action") {
      this.watches.get(params.channel)?.(params.action.changes.items);
    } else if (!method) {
      const call = this.#calls.get(id);
      this.#calls.delete(id);
      if (error) {
        call?.reject(new CallError(error.code, error.message));
      } else {
        call?.resolve(result);
      }
    }
  }
}

export class Socket {
  /** @type {Connection | undefined} */
  #connection;
  #isEnded = false;
  #onDoubt;

  /** @param {() => void} onDoubt It is called when the session may have ended. */
  constructor(onDoubt) {
    this.#onDoubt = onDoubt;
  }

  async #connect() {
    // What one person began must not go on under the session of the next.
    if (this.#isEnded) {
      throw new CallError(SIGNED_OUT, "This browser was signed out.");
    }
    if (!this.#connection || this.#connection.isClosed) {
      this.#connection = new Connection(this.#onDoubt);
    }
    const connection = this.#connection;
    await connection.handshake;
    return connection;
  }

  async handshake() {
    return (await this.#connect()).handshake;
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<any>}
   */
  async call(method, params = {}) {
    return (await this.#connect()).call(method, params);
  }

  /**
   * Watches a resource and its children until `signal` is aborted. Returns whether that is
   * possible. After a lost connection it reports the resource itself as updated, which in the
   * protocol means "look again".
   *
   * @param {Uri} uri
   * @param {AbortSignal} signal
   * @param {(changes: Change[]) => void} listener
   */
  async watch(uri, signal, listener) {
    const subscribe = async () => {
      const connection = await this.#connect();
      const { channel } = await connection.call("createResourceWatch", { uri });
      connection.watches.set(channel, listener);
      await connection.call("subscribe", { channel });

      Promise.race([connection.closed, aborted(signal)]).then(() => {
        connection.watches.delete(channel);
        connection.send({ method: "unsubscribe", params: { channel } });
        renew();
      });
    };

    const renew = async () => {
      await sleep(RETRY_MS);
      if (signal.aborted) {
        return;
      }
      try {
        await subscribe();
      } catch (error) {
        if (hasCode(error, UNREACHABLE)) {
          renew();
          return;
        }
      }
      listener([{ uri: String(uri), type: "updated" }]);
    };

    try {
      await subscribe();
      return true;
    } catch {
      return false;
    }
  }

  end() {
    this.#isEnded = true;
    this.#connection?.close();
  }
}
