# Reaches one port of this machine, with a driver that knows nothing of proxies.
server "db" {
  command = ["npx", "-y", "@bytebase/dbhub@2.1.0", "--transport", "stdio"]
  env     = { DSN = "postgres://app:${secret("db")}@localhost:${env("PGPORT", "5432")}/postgres?sslmode=disable" }
  sandbox {
    network = ["localhost:${env("PGPORT", "5432")}"]
  }
}

role "all" {
  allow "db__*" {}
}
user "me" {
  admin = true
  roles = ["all"]
}
