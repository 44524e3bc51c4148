// Serves the reference "everything" server over HTTP+SSE, and names its URL on standard error.
// By itself it would listen on every interface, at a fixed port.

import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.error(`http://127.0.0.1:${this.address().port}/sse`));
};
await import("@modelcontextprotocol/server-everything/dist/transports/sse.js");
