// What an application gives either TypeScript SDK for signing in: somewhere to keep things, and a browser.

/** The MCP endpoint, and the tool to call there. */
export const [endpoint = "", tool = ""] = process.argv.slice(2);

// Nothing listens here: the browser stops when it is sent to it.
const redirectUrl = "http://127.0.0.1/callback";

/** Follows redirects, with cookies, and returns the query that the issuer sends back to the application. */
async function browse(start: URL): Promise<URLSearchParams> {
  const cookies = new Map<string, string>();
  let url = start;
  while (!url.href.startsWith(redirectUrl)) {
    const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.replace(/=.*/, ""), cookie.replace(/;.*/, ""));
    }
    const [location, page] = [response.headers.get("location"), await response.text()];
    if (!location) throw new Error(`${url} answered ${response.status}: ${page}`);
    url = new URL(location, url);
  }
  if (url.searchParams.has("error")) throw new Error(`the issuer refused: ${url.search}`);
  return url.searchParams;
}

/** An OAuthClientProvider that starts out knowing nothing of the issuer. */
export class Application<Registration, Tokens, Discovery> {
  readonly redirectUrl = redirectUrl;
  readonly clientMetadata = { client_name: "test", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" };
  callback = new URLSearchParams();
  #registration?: Registration;
  #tokens?: Tokens;
  #discovery?: Discovery;
  #verifier = "";

  clientInformation = () => this.#registration;
  tokens = () => this.#tokens;
  discoveryState = () => this.#discovery;
  codeVerifier = () => this.#verifier;

  saveClientInformation(registration: Registration) {
    this.#registration = registration;
  }
  saveTokens(tokens: Tokens) {
    this.#tokens = tokens;
  }
  saveDiscoveryState(discovery: Discovery) {
    this.#discovery = discovery;
  }
  saveCodeVerifier(verifier: string) {
    this.#verifier = verifier;
  }
  async redirectToAuthorization(url: URL) {
    this.callback = await browse(url);
  }
}
