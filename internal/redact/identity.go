package redact

import "time"

// ssn returns the end of the US Social Security number that the run starts with, or 0.
func ssn(t []byte, r *run, context *lazyCues) int {
	n := 1
	if r.count >= 3 && r.shape(3) == 0x324 {
		n = 3
	}
	number, end := r.number(n), r.groups[n-1].end
	if len(number) != 9 || r.area || !endsAt(t, end) {
		return 0
	}
	if area := decimal(number[:3]); area == 0 || area == 666 || area >= 900 || decimal(number[3:5]) == 0 || decimal(number[5:]) == 0 {
		return 0
	}
	if n == 3 && r.separatedBy(n) == '-' || context.get()&cueSSN != 0 {
		return end
	}
	return 0
}

// cnID returns the end of the Chinese resident identity number (GB 11643) that
// the run starts with, or 0.
func cnID(t []byte, r *run, context *lazyCues) int {
	for n := 1; n <= min(r.count, 5) && r.groups[n-1].separator != '.'; n++ {
		number, end := r.number(n), r.groups[n-1].end
		if len(number) < 15 || !isProvince(decimal(number[:2])) {
			continue
		}
		// The first generation has no century and no check digit.
		if len(number) == 15 && endsAt(t, end) && isBirthday(1900+decimal(number[6:8]), number[8:12]) && context.get()&cueCNID != 0 {
			return end
		}
		check := number[len(number)-1]
		if len(number) == 17 && toLower(at(t, end)) == 'x' {
			check, end = 'X', end+1
		} else if len(number) != 18 {
			continue
		}
		if endsAt(t, end) && check == cnCheck(number[:17]) && isBirthday(decimal(number[6:10]), number[10:14]) {
			return end
		}
	}
	return 0
}

// cnCheck computes the check character of ISO 7064 MOD 11-2.
func cnCheck(digits []byte) byte {
	sum := 0
	for _, d := range digits {
		sum = (sum + int(d-'0')) * 2 % 11
	}
	return "10X98765432"[sum]
}

func isProvince(code int) bool {
	// The first digit is a region, and each has this many provinces. Only the
	// southwest counts from 0.
	provinces := [10]int{1: 5, 2: 3, 3: 7, 4: 6, 5: 4, 6: 5, 7: 1, 8: 3}
	return code == 50 || code%10 > 0 && code%10 <= provinces[code/10]
}

func isBirthday(year int, monthAndDay []byte) bool {
	month, day := time.Month(decimal(monthAndDay[:2])), decimal(monthAndDay[2:])
	if year < 1900 || year > 2099 || month < 1 || month > 12 {
		return false
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day() == day
}
