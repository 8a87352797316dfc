# Reads and writes one folder, and sees nothing else of yours.
server "files" {
  command = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", env("NOTES", "${env("HOME")}/notes")]
  sandbox {
    write = [env("NOTES", "${env("HOME")}/notes")]
  }
}

role "all" {
  allow "files__*" {}
}
user "me" {
  admin = true
  roles = ["all"]
}
