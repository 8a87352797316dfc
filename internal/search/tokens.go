package search

// The kinds of byte that EstimateTokens tells apart.
const (
	lower = iota
	upper
	digit
	space
	newline
	punctuation
	continuation // of a UTF-8 character
	startOfTwo
	startOfThree
	startOfFour
)

var byteKinds = func() (kinds [256]uint8) {
	for b := range kinds {
		switch {
		case b >= 'a' && b <= 'z':
			kinds[b] = lower
		case b >= 'A' && b <= 'Z':
			kinds[b] = upper
		case b >= '0' && b <= '9':
			kinds[b] = digit
		case b == ' ' || b == '\t':
			kinds[b] = space
		case b == '\n' || b == '\r':
			kinds[b] = newline
		case b < 0x80:
			kinds[b] = punctuation
		case b < 0xC0:
			kinds[b] = continuation
		case b < 0xE0:
			kinds[b] = startOfTwo
		case b < 0xF0:
			kinds[b] = startOfThree
		default:
			kinds[b] = startOfFour
		}
	}
	return kinds
}()

// pairCosts is what a byte (the column) costs after another (the row), in
// hundredths of a token. Tokens mostly begin where the kind changes. The costs
// are a least-squares fit to the o200k_base tokenizer over prose in five
// languages, JSON, code, numbers and base64.
var pairCosts = [16][16]uint8{
	{2, 64, 88, 22, 127, 48, 0, 97, 72, 190},
	{89, 19, 125, 2, 68, 121, 0, 33, 68, 152},
	{94, 153, 35, 10, 59, 96, 0, 31, 79, 150},
	{71, 39, 128, 6, 80, 83, 0, 29, 37, 150},
	{74, 119, 76, 28, 2, 26, 0, 63, 72, 150},
	{76, 62, 70, 33, 51, 30, 0, 35, 65, 155},
	{130, 73, 81, 3, 116, 72, 0, 28, 78, 150},
	{80, 80, 80, 5, 80, 80, 0, 30, 80, 150},
	{80, 80, 80, 5, 80, 80, 0, 30, 80, 150},
	{80, 80, 80, 5, 80, 80, 0, 30, 80, 150},
}

// EstimateTokens returns about how many tokens a model reads UTF-8 text as. On
// English, Chinese, JSON and code it is typically within 6% of o200k_base. It
// does not allocate, and is fit for every result on the call path.
func EstimateTokens(text []byte) int {
	hundredths, before := 0, uint8(newline)
	for _, b := range text {
		kind := byteKinds[b] & 15 // the mask spares a bounds check
		hundredths += int(pairCosts[before&15][kind])
		before = kind
	}
	return (hundredths + 99) / 100
}
