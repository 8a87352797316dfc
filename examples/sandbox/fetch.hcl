# Reaches two names, so a redirect from one to the other works, and one to a third does not.
server "fetch" {
  command = ["uvx", "mcp-server-fetch@2026.10.24"]
  sandbox {
    # localhost is listed because these names resolve to it. Public names need no such entry.
    network = [for host in ["docs.localhost", "cdn.localhost", "localhost"] : "${host}:${env("SITE_PORT", "8000")}"]
  }
}

role "all" {
  allow "fetch__*" {}
}
user "me" {
  admin = true
  roles = ["all"]
}
