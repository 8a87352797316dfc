# Browses the public web and one local site. The rest of this machine and its network are out of reach.
server "browser" {
  command = [
    "npx", "-y", "@playwright/mcp@0.0.88", "--headless", "--isolated", "--executable-path", env("CHROMIUM", "/usr/bin/chromium"),
    "--no-sandbox", # Chromium's own needs namespaces, which Gatehouse's does not give out
  ]
  sandbox {
    network = [env("WEB", "public"), "localhost:${env("SITE_PORT", "8000")}"]
  }
}

role "all" {
  allow "browser__*" {}
}
user "me" {
  admin = true
  roles = ["all"]
}
