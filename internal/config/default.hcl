# Added to any config that names no admin, and to none at all.
user "admin" {
  admin = true
  roles = ["gatehouse-admin"]
}

role "gatehouse-admin" {
  allow "gateway_status" {}
}
