// A real OIDC issuer on a free loopback port. It prints its URL. Whoever comes to it is Li, who agrees to everything.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

const accountId = "li";
const scope = "tools";
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(url, {
  jwks: { keys: [key] },
  cookies: { keys: ["only-for-this-test"] },
  scopes: ["openid", "offline_access", scope],
  pkce: { required: () => true },
  findAccount: () => ({ accountId, claims: () => ({ sub: accountId }) }),
  extraTokenClaims: () => ({ groups: ["helpdesk"], region: "eu" }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    // There is no default resource: a client that names none gets an opaque token, which the gateway refuses.
    resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope, accessTokenFormat: "jwt" }) },
  },
});

async function agree(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  grant.addResourceScope(String(params.resource), String(params.scope));
  const consent = { grantId: await grant.save() };
  await provider.interactionFinished(request, response, { login: { accountId }, consent });
}

const serve = provider.callback();
server.on("request", (request, response) =>
  (request.url?.startsWith("/interaction/") ? agree : serve)(request, response),
);
console.log(`issuer ${url}`);
