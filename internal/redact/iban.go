package redact

import "strings"

// ibanLengths holds the length of an IBAN in each country of the ISO 13616 registry.
var ibanLengths = func() (table [26][26]uint8) {
	for length, countries := range map[uint8]string{
		15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
		22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
		25: "LY PT ST", 26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
		29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
	} {
		for country := range strings.FieldsSeq(countries) {
			table[country[0]-'A'][country[1]-'A'] = length
		}
	}
	return table
}()

// iban examines two letters and a digit at the start of a word.
func (s *scanner) iban(t []byte, start int) int {
	length := int(ibanLengths[toLower(t[start])-'a'][toLower(t[start+1])-'a'])
	if length == 0 || !is(t, start+3, digit) {
		return start + 1
	}
	end, remainder := start+4, 0
	for range length - 4 {
		if separator, width := separatorAt(t, end); separator == ' ' || separator == '-' {
			end += width
		}
		if !is(t, end, alnum) {
			return start + 1
		}
		remainder = mod97(remainder, t[end])
		end++
	}
	for _, c := range t[start : start+4] {
		remainder = mod97(remainder, c)
	}
	// Mixed case is base64, and lower-case hexadecimal is part of a hash or an id.
	found := t[start:end]
	if remainder != 1 || is(t, end, alnum) || classesIn(found)&letter == letter && classesIn(found)&blank == 0 && classesIn(found[2:])&letter == letter ||
		is(t, start, lower) && skip(found, 0, hex|dash) == len(found) && classesIn(found[2:])&letter != 0 {
		return start + 1
	}
	s.add(IBAN, start, end)
	return end
}

// mod97 appends a character to a number, where A to Z stand for 10 to 35.
func mod97(remainder int, c byte) int {
	if c <= '9' {
		return (remainder*10 + int(c-'0')) % 97
	}
	return (remainder*100 + int(toLower(c)-'a') + 10) % 97
}
