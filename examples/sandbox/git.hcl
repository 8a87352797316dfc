# Runs once for each project that a client is opened in, and sees only that project.
workspaces = [env("PROJECTS", "~/code")]

server "git" {
  command = ["uvx", "mcp-server-git@2026.10.19"]
  dir     = workspace
  sandbox {
    write = [workspace]
  }
}

role "all" {
  allow "git__*" {}
}
user "me" {
  admin = true
  roles = ["all"]
}
