// Preloaded into a process under test. It may then connect only to the ports of 127.0.0.1 in ALLOWED_PORTS, so that a
// credential cannot fall back to the metadata address or to Entra ID. Each attempt is added to the file CONNECTIONS.
import { appendFileSync } from "node:fs";
import { Socket } from "node:net";

const allowed = process.env.ALLOWED_PORTS!.split(",").map((port) => `127.0.0.1:${port}`);

// http, https and fetch all connect through this method, before any name is looked up.
Socket.prototype.connect = new Proxy(Reflect.get(Socket.prototype, "connect"), {
  apply(connect, socket, args) {
    const [{ host, port }] = args.flat();
    const target = `${host}:${port}`;
    const isAllowed = allowed.includes(target);
    appendFileSync(process.env.CONNECTIONS!, `${isAllowed ? "allowed" : "refused"} ${target}\n`);
    if (!isAllowed) throw new Error(`This test may not connect to ${target}`);
    return Reflect.apply(connect, socket, args);
  },
});
