// Waits for a program, and runs it with input, call and ToolError defined.
// call.go describes the frames. The block keeps these names from the program.
{
  const fs = require("node:fs");
  const { createRequire } = require("node:module");
  const { tmpdir } = require("node:os");
  const { pathToFileURL } = require("node:url");
  const { inspect } = require("node:util");
  const { compileFunction } = require("node:vm");

  const replies = 3;
  const queries = 4;

  /** A call failed. The tool's result, if it gave one, is in result. */
  class ToolError extends Error {
    /** @param {string} message @param {unknown} [result] */
    constructor(message, result) {
      super(message);
      Object.defineProperty(this, "result", { value: result });
    }
  }
  ToolError.prototype.name = "ToolError";

  /**
   * Reads or writes all of bytes. Under gVisor, even a blocking descriptor may
   * say to try again, and Node has no way to wait for one without yielding.
   * @param {(fd: number, bytes: Buffer, offset: number, size: number, position: null) => number} move
   * @param {number} fd @param {Buffer} bytes
   */
  const transfer = (move, fd, bytes) => {
    for (let done = 0, pause = 0.05; done < bytes.length; ) {
      try {
        const count = move(fd, bytes, done, bytes.length - done, null);
        if (count === 0) throw new ToolError("the gateway has stopped listening");
        done += count;
        pause = 0.05;
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
        pause = Math.min(2 * pause, 20);
      }
    }
    return bytes;
  };

  /** @param {number} size */
  const read = (size) => transfer(fs.readSync, replies, Buffer.allocUnsafe(size)).toString();

  const readFrame = () => {
    let line = "";
    while (!line.endsWith("\n")) line += read(1);
    return line.split(" ").map((size) => read(Number(size)));
  };

  // An integer too large for a double passes through JSON.parse and
  // JSON.stringify as a string that starts with this mark.
  const mark = `bigint${Math.random().toString(36).slice(2)}:`;

  /** @param {string} text @returns {unknown} */
  const decode = (text) => {
    if (!/\d{16}/.test(text)) return JSON.parse(text || "null");
    let quoted = false;
    const marked = text.replace(/\\.|"|-?\d[\d.eE+-]{15,}/g, (token) => {
      if (token === '"') quoted = !quoted;
      return !quoted && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token;
    });
    return JSON.parse(marked, (_, v) =>
      typeof v === "string" && v.startsWith(mark) ? BigInt(v.slice(mark.length)) : v,
    );
  };

  /** @param {unknown} value */
  const encode = (value) =>
    JSON.stringify(value, function (key, v) {
      return typeof this[key] === "bigint" ? mark + this[key] : v;
    }).replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");

  // Without this the program's own JSON.stringify would throw on such an
  // integer. Before Node 21 it comes out as a string.
  Object.defineProperty(BigInt.prototype, "toJSON", {
    configurable: true,
    writable: true,
    value() {
      return (Reflect.get(JSON, "rawJSON") ?? String)(String(this));
    },
  });

  /**
   * Calls a tool and returns its MCP result, or throws a ToolError. It blocks,
   * so it works with and without await.
   * @param {string} name @param {Record<string, unknown> | null} [args]
   */
  const call = (name, args) => {
    /** @param {Error} error */
    const fromCaller = (error) => {
      Error.captureStackTrace(error, call);
      return error;
    };
    if (typeof name !== "string" || typeof (args ?? {}) !== "object") {
      throw fromCaller(new TypeError("call takes a tool's name and an object of arguments"));
    }
    const json = encode(args ?? {});
    transfer(
      fs.writeSync,
      queries,
      Buffer.from(`${Buffer.byteLength(name)} ${Buffer.byteLength(json)}\n${name}${json}`),
    );
    const [result, failure] = readFrame();
    if (failure) throw fromCaller(new ToolError(failure, decode(result)));
    return decode(result);
  };

  /**
   * A program is CommonJS unless it has import, export or a top-level await.
   * @param {string} source
   */
  const isModule = (source) => {
    try {
      compileFunction(source);
    } catch {
      return true;
    }
    return /\bawait\s*[([`]/.test(source); // which CommonJS would take for a variable
  };

  // The program is a real file, so that Node itself resolves its imports.
  const dir = fs.realpathSync(fs.mkdtempSync(`${tmpdir()}/run-`));
  process.on("exit", () => fs.rmSync(dir, { recursive: true, force: true }));
  const packages = process.argv[1];
  if (packages) fs.symlinkSync(`${packages}/node_modules`, `${dir}/node_modules`);

  /** @param {unknown} error */
  const report = (error) => {
    if (process.listenerCount("uncaughtException") > 1) return; // the program has its own
    const text = typeof error === "string" ? error : inspect(error);
    if (error instanceof SyntaxError && !text.includes(dir)) {
      // Only Node's own report says where a module's syntax error is.
      process.off("uncaughtException", report);
      Reflect.set(error, "stack", String(error));
      Promise.reject(error);
      return;
    }
    const own = /\n\s+at .*(node:internal|node:diagnostics_channel|node:vm|\[eval\]).*?( \{)?$/gm;
    console.error(
      text
        .replace(own, "$2")
        .replaceAll(`${pathToFileURL(dir)}/`, "")
        .replaceAll(`${dir}/`, ""),
    );
    process.exit(1);
  };
  process.on("uncaughtException", report);
  // Node sets up its console on first use, which is better done while waiting.
  void [process.stdout, process.stderr];

  const [source, input] = readFrame();
  const file = `${dir}/main.${isModule(source) ? "mjs" : "cjs"}`;
  fs.writeFileSync(file, source);
  process.argv.splice(1, Infinity, file);
  Object.assign(globalThis, { input: decode(input), call, ToolError, require: createRequire(file) });
  // As the main module, so that `require.main === module` holds, and a
  // top-level await that never settles is a failure.
  setImmediate(() => Reflect.get(require("node:module"), "runMain")(file));
}
