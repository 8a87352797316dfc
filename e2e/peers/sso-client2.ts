// The official TypeScript SDK 2.x signs in, calls a tool and prints the result.
import { rejects } from "node:assert/strict";
import {
  Client,
  type OAuthDiscoveryState,
  type StoredOAuthClientInformation,
  type StoredOAuthTokens,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { Application, endpoint, tool } from "./sso-browser.ts";

const authProvider = new Application<StoredOAuthClientInformation, StoredOAuthTokens, OAuthDiscoveryState>();
const newClient = () => new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const newTransport = () => new StreamableHTTPClientTransport(new URL(endpoint), { authProvider });

const refused = newTransport();
await rejects(newClient().connect(refused), UnauthorizedError);
await refused.finishAuth(authProvider.callback);

const client = newClient();
await client.connect(newTransport());
console.log(JSON.stringify(await client.callTool({ name: tool, arguments: {} })));
await client.close();
