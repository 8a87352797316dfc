// Preloaded into server-everything, which would listen on every interface and on a fixed port.
import { type AddressInfo, Server } from "node:net";

const listen: (this: Server, port: number, host: string, ready: () => void) => Server = Server.prototype.listen;
Server.prototype.listen = function (this: Server): Server {
  return listen.call(this, 0, "127.0.0.1", () => console.log((this.address() as AddressInfo).port));
};
