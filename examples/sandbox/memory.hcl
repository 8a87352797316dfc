# Needs no grant: each user's graph is kept in that user's private home.
server "memory" {
  command = ["npx", "-y", "@modelcontextprotocol/server-memory@2026.8.31"]
  env     = { MEMORY_FILE_PATH = "/sandbox/home/memory.jsonl" }
}

role "all" {
  allow "memory__*" {}
}
user "me" {
  admin = true
  roles = ["all"]
}
