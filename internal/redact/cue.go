package redact

import "bytes"

// cue is a set of things that the words before a number say about it.
type cue uint16

const (
	cuePhone    cue = 1 << iota
	cueCall         // enough for digits that are grouped
	cueLine         // says which of a person's phones
	cueCard         // a payment card
	cueSSN          // a Social Security number
	cueCNID         // a Chinese identity number
	cueAddress      // a network address
	cueVersion      // a release, or a section of a document
	cueOther        // something else entirely, such as an id or an amount
	cueAt           // "at" or "on"
	cueFiller       // adds nothing to the word before, as in "order number"
	cueAdjacent     // no word but fillers lies between the cue and the number

	// nearestOnly are the cues that count only from the nearest word that is no filler.
	nearestOnly = cueOther | cueAt | cueAddress | cueVersion | cueLine
)

func cuesOfWord(word []byte) cue {
	var buffer [12]byte
	if len(word) > len(buffer) {
		return 0
	}
	for i, c := range word {
		buffer[i] = c | 0x20
	}
	switch string(buffer[:len(word)]) {
	case "phone", "phones", "telephone", "tel", "mobile", "mobiles", "mob", "cell", "cellphone", "fax", "landline", "hotline", "msisdn",
		"whatsapp", "phonenumber", "mobilephone", "telefon", "telefono", "telefone", "telefoon", "celular":
		return cuePhone
	case "call", "called", "calling", "dial", "ring", "reach", "reached", "contact", "sms", "voicemail":
		return cueCall
	case "office", "home", "work", "desk", "direct":
		return cueLine
	case "card", "cards", "cc", "ccn", "pan", "visa", "mastercard", "amex", "maestro", "unionpay", "jcb", "diners", "credit", "debit",
		"creditcard", "cardnumber", "cardno", "bankcard":
		return cueCard
	case "ssn", "ssns", "social":
		return cueSSN
	case "idcard", "sfz":
		return cueCNID
	case "ip", "ips", "addr", "address", "host", "server", "dns", "from", "gateway", "client":
		return cueAddress
	case "version", "versions", "ver", "v", "release", "build", "firmware", "section", "sections", "sec", "clause", "chapter", "rfc", "oid":
		return cueVersion
	case "id", "ids", "uid", "order", "invoice", "tracking", "serial", "sku", "isbn", "ticket", "ref", "timestamp", "ts", "time", "date",
		"created", "updated", "size", "bytes", "count", "total", "amount", "price", "balance", "seed", "nonce", "offset", "imei", "ms", "ns":
		return cueOther
	case "at", "on":
		return cueAt
	case "number", "numbers", "num", "no", "nr", "is", "was", "value", "primary", "e":
		return cueFiller
	}
	return 0
}

// cuesOfPair is cuesOfWord for two Chinese characters.
func cuesOfPair(pair []byte) cue {
	switch string(pair) {
	case "电话", "電話", "手机", "手機", "座机", "传真", "傳真", "热线", "熱線", "致电", "拨打", "来电", "固话":
		return cuePhone
	case "联系", "聯繫", "聯絡", "客服", "号码", "號碼":
		return cueCall
	case "卡号", "卡號", "用卡", "行卡", "记卡", "蓄卡":
		return cueCard
	case "份证", "份證", "证号", "证件":
		return cueCNID
	case "版本":
		return cueVersion
	case "订单", "訂單", "单号", "單號", "编号", "編號", "流水", "金额", "时间":
		return cueOther
	}
	return 0
}

// lazyCues puts off reading the context, which most numbers never need.
type lazyCues struct {
	s     *scanner
	t     []byte
	at    int
	cues  cue
	known bool
}

func (l *lazyCues) get() cue {
	if !l.known {
		l.cues, l.known = l.s.cuesBefore(l.t, l.at), true
	}
	return l.cues
}

// cuesBefore reads the words before t[i] and, if they run out, the member's name.
func (s *scanner) cuesBefore(t []byte, i int) cue {
	if s.phoneEnd > 0 && s.phoneEnd <= i && i-s.phoneEnd <= 6 {
		switch string(bytes.Trim(t[s.phoneEnd:i], ` "'`)) {
		case ",", "/", ";", "or", "、", "或":
			return cueCall | cueAt // the next of a list
		}
	}
	cues, exhausted := readCues(t, i)
	if exhausted && cues&^cueFiller == 0 {
		return s.cuesOfLabel()
	} else if exhausted {
		cues |= s.cuesOfLabel() &^ (nearestOnly | cueAdjacent)
	}
	return cues
}

func (s *scanner) cuesOfLabel() cue {
	cues := s.cuesOfName(s.label.name)
	if cues&^cueAdjacent == cueFiller || cues&cueLine != 0 && cues&cuePhone == 0 { // "phone": {"number": …, "home": …}
		cues |= s.cuesOfName(s.label.parent)
	}
	if cues&cueAt != 0 { // "phone_verified_at"
		return cueOther
	}
	return cues
}

func (s *scanner) cuesOfName(name []byte) cue {
	if name = name[max(0, len(name)-nameTail):]; bytes.IndexByte(name, '\\') >= 0 {
		name = s.decode(name, nextNested)
		s.held--
	}
	cues, _ := readCues(name, skipBack(name, len(name), digit)) // "phone2"
	return cues
}

// readCues reads a few words backwards from i, as far as another number, a
// mask or the end of a sentence, and reports whether it reached the start of t.
func readCues(t []byte, i int) (cues cue, exhausted bool) {
	const mostWords, mostBytes = 5, 48
	limit, words := max(0, i-mostBytes), 0
	note := func(c cue) {
		switch {
		case words == 0 && c&cueLine != 0:
			c |= cueCall
		case words == 0 && c&(cuePhone|cueCard) != 0:
			c |= cueAdjacent
		case words > 0:
			c &^= nearestOnly | cueFiller
		}
		if cues |= c; c != cueFiller {
			words++
		}
	}
	for i > limit && words < mostWords {
		switch c := t[i-1]; {
		case classes[c]&letter != 0:
			// A capital starts a word, as in phoneNumber and userID.
			start := skipBack(t[limit:], i-limit, lower) + limit
			if start == i {
				start = skipBack(t[limit:], i-limit, upper) + limit
			} else if is(t, start-1, upper) {
				start--
			}
			if hasAt(t, start-len(maskOpening), maskOpening) {
				return cues, false
			}
			note(cuesOfWord(t[start:i]))
			i = start
		case classes[c]&digit != 0, c == '.' && is(t, i, space) && is(t, i+1, upper) && words > 0, hasAt(t, i-3, "。"):
			return cues, false
		case c >= 0x80 && at(t, i-3) >= 0xE4:
			if found := cuesOfPair(t[max(0, i-6):i]); found != 0 {
				note(found)
			}
			i -= 3
		case hasAt(t, i-2, "§"):
			return cues | cueVersion, false
		default:
			i--
		}
	}
	return cues, i <= 0
}
