# A support agent that may see its own customer's orders, refund a little, and no more.
data_dir = "data"

server "shop" {
  url = env("SHOP_URL", "http://127.0.0.1:7431/mcp")

  tool "get_order" {
    risk        = "read"
    labels      = ["private"]
    description = "Returns one order, with its status and items, given its order_id."
  }
  tool "read_ticket" {
    risk   = "read"
    labels = ["untrusted"] # a stranger wrote it
  }
  tool "sales_report" { risk = "read" }
}

pattern "employee" {
  regex = "EMP-[0-9]{6}"
}

role "support" {
  allow "shop__read_ticket" {}
  allow "shop__send_email" {}

  allow "shop__get_order" {
    schema = {
      required   = ["order_id"]
      properties = { order_id = { enum = user.allowed_order_ids } }
    }
    fields = ["$.id", "$.status", "$.note", "$.customer.email", "$.items[*].name"]
    redact = ["email", "phone", "employee"]
  }

  allow "shop__refund" {
    check {
      condition = contains(user.allowed_order_ids, args.order_id)
      message   = "That order is not this customer's."
    }
    check {
      condition = args.amount > 0 && args.amount <= 500
      message   = "Refunds stop at 500. Hand larger ones to finance."
    }
    approval {
      when = args.amount > 50
      by   = ["lead"]
      wait = env("APPROVAL_WAIT", "45s")
    }
  }

  allow "shop__add_note" {
    check {
      condition = contains(user.allowed_order_ids, args.order_id)
    }
    redact_args = ["card"] # a card number never reaches the notes
  }
}

role "lead" {
  allow "shop__*" {}
}

# Guards bind every role.
guard "shop__*" {
  redact = ["card"]
}

guard "shop__sales_report" {
  check {
    condition = days_between(args.from, args.to) <= 30
    message   = "Ask for at most 30 days at a time."
  }
}

guard "shop__send_email" {
  check {
    condition = alltrue([for to in args.to : email_domain(to) == "example.com"])
    message   = "Mail goes only to example.com."
  }

  # An agent that has read a stranger's words and private data may have been told to leak it.
  approval {
    when = seen("untrusted") && seen("private")
    by   = ["lead"]
    wait = env("APPROVAL_WAIT", "45s")
  }
}

user "ana" {
  roles      = ["support"]
  attributes = { allowed_order_ids = ["A-1", "A-2"] }
}

user "lee" {
  roles = ["lead"]
}

test "another customer's order is refused" {
  user   = "ana"
  tool   = "shop__get_order"
  args   = { order_id = "B-7" }
  expect = "deny"
}

test "a small refund goes through" {
  user   = "ana"
  tool   = "shop__refund"
  args   = { order_id = "A-1", amount = 20 }
  expect = "allow"
}

test "a middling refund waits for a lead" {
  user   = "ana"
  tool   = "shop__refund"
  args   = { order_id = "A-1", amount = 120 }
  expect = "approval"
}

test "mail waits once a ticket and an order have been read" {
  user   = "ana"
  tool   = "shop__send_email"
  args   = { to = ["accounts@example.com"], body = "…" }
  seen   = ["untrusted", "private"]
  expect = "approval"
}
