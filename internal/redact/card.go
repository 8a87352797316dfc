package redact

// card returns the end of the payment card number that the run starts with, or 0.
func card(t []byte, r *run, context *lazyCues) int {
	// The longest reading goes first. A shorter one leaves an expiry date or a code after it.
	for n := min(r.count, 5); n > 0; n-- {
		number, end := r.number(n), r.groups[n-1].end
		if len(number) < 12 {
			break
		}
		if len(number) > 19 || !endsAt(t, end) || !luhn(number) {
			continue
		}
		usual := n == 1
		if n > 1 {
			if separator := r.separatedBy(n); separator != ' ' && separator != '-' && (separator != '.' || r.shape(n) != 0x4444) {
				continue
			}
			switch r.shape(n) {
			case 0x4444, 0x465, 0x464, 0x44443, 0x4443, 0x4442, 0x44441, 0x4333, 0x445, 0x6d:
				usual = !r.inTable(t, n, 2)
			}
		}
		switch issued := issuance(number); {
		case usual && (issued == common || issued == rare && n > 1):
			return end
		case usual && issued == likeAnID && (n > 1 || context.get()&cueOther == 0 && at(t, r.start-1) != '-'):
			return end
		case issued != never && context.get()&cueCard != 0:
			return end
		}
	}
	return 0
}

// issue is how well a prefix and a length point to a card.
type issue uint8

const (
	never       issue = iota
	conceivable       // with a word such as "card" before it
	rare              // or when grouped as cards are
	likeAnID          // unless it is called something else
	common
)

func issuance(number []byte) issue {
	prefix, length := decimal(number[:4]), len(number)
	in := func(low, high int) bool { return prefix >= low && prefix <= high }
	switch {
	case length == 16 && (in(4000, 4999) || in(5100, 5599) || // Visa, Mastercard
		prefix == 6011 || in(6440, 6599) || in(6200, 6299) || in(3528, 3589)), // Discover, UnionPay, JCB
		length == 15 && (in(3400, 3499) || in(3700, 3799)): // American Express
		return common
	case length == 16 && (in(2200, 2204) || in(2221, 2720)), // Mir, Mastercard
		length == 19 && in(6200, 6299),                                       // UnionPay
		length == 14 && (in(3000, 3059) || in(3600, 3699) || in(3800, 3999)): // Diners Club
		return likeAnID
	case in(4000, 4999) && (length == 13 || length == 19), // Visa
		length >= 16 && (in(5000, 5099) || in(5600, 6999) || in(3000, 3999) || in(8100, 8299) || prefix == 9792): // Maestro, RuPay, Troy
		return rare
	case in(1000, 2099) && length != 15, prefix == 0: // Unix times and compact dates
		return never
	}
	return conceivable
}

func luhn(number []byte) bool {
	sum := 0
	for i, c := range number {
		d := int(c - '0')
		if (len(number)-i)%2 == 0 {
			d = d*2 - d/5*9
		}
		sum += d
	}
	return sum%10 == 0
}
