package redact

import (
	"regexp"
	"strings"
	"testing"
)

var everything = Rules{Kinds: All}

// Keys are put together here so that secret scanners do not take them for real ones.
const (
	random   = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF"
	token    = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJ" + "zdWIiOiIxMjM0NSJ9." + random
	pemOpen  = "-----BEGIN RSA " + "PRIVATE KEY-----"
	pemClose = "-----END RSA " + "PRIVATE KEY-----"
	pemLine  = "MIIE" + random + random
)

// marked is text with «kind|finding» around what must be masked.
var marked = []string{
	"write to «email|ana.lópez+x@mail.example.co.uk».", "<«email|o'brien@example.ie»>", "mailto:«email|a@b.co»",
	"邮箱«email|13812345678@163.com»谢谢", "«email|ａｎａ＠ｅｘａｍｐｌｅ．ｃｏｍ»", "'«email|ana@example.com»':hunter2",
	"https://x.example/?to=«email|ana%40example.com»&n=1", `line\n«email|ana\u0040example.com»\n`, "see...«email|ana@example.com»",

	"«card|4111111111111111»", "paid with «card|4111 1111 1111 1111» 12/27", "«card|3782-822463-10005»", "«card|5555555555554444»,x",
	"卡号«card|6212345678901234569»已冻结", "«card|４１１１　１１１１　１１１１　１１１１»", "my card is «card|4222222222222»",
	"«card|4111111111111111» «card|4012888888881881»", "2024-01-15 «card|4111 1111 1111 1111» 123",

	"«iban|DE89370400440532013000»", "to «iban|GB29 NWBK 6016 1331 9268 19» now", "账户«iban|fr14-2004-1010-0505-0001-3m02-606»。",
	"«ssn|078-05-1120»", "SSN: «ssn|078051120»", "social security number «ssn|078 05 1120»",
	"身份证«cn_id|11010519491231002X»号", "«cn_id|110105 19491231 002x»", "身份证号：«cn_id|110105491231002»",

	"from «ip|203.0.113.7»:443", "«ip|10.0.0.1»-«ip|10.0.0.9»", "地址«ip|192.168.1.20»。", "«ip|1.2.3.4»", "ssh root@«ip|10.1.2.3»", "build failed on «ip|52.1.2.3»",
	"[«ip|2001:db8::8a2e:370:7334»]:80", "«ip|fe80::1»%eth0", "source:«ip|2001:db8::1».", "::ffff:«ip|198.51.100.4»",
	"«ip|2001:0db8:0000:0000:0000:ff00:0042:8329»", "http://«ip|8.8.8.8»/x", "«ip|64:ff9b::c000:221»",

	"«phone|+14155552671»", "«phone|+44 (0)20 7946 0958»", "«phone|(415) 555-2671 ext. 12»", "«phone|1-800-555-0199»",
	"«phone|415.555.2671»", "«phone|+1 555 0100»", "«phone|020 7946 0958»", "«phone|06 12 34 56 78»", "«phone|(+49) 30 901820»", "«phone|(11) 91234-5678»",
	"请打«phone|13812345678»找我", "«phone|+86 138-1234-5678»", "«phone|１３８１２３４５６７８»", "«phone|0755-86013388转123»",
	"电话：«phone|62345678»", "Tel: «phone|555 0199», «phone|555 0198»", "call me at «phone|4155552671»", "«phone|555 0199» (mobile)",
	"«phone|13812345678»/«phone|13912345678»", "«phone|13812345678» «phone|13912345678»",

	"key «secret|sk-" + "proj-" + random + "».", "«secret|sk-" + "ant-api03-" + random + "»", "密钥是«secret|ghp" + "_" + random + "abcd»请保密",
	"«secret|glpat" + "-" + random + "»", "«secret|AKIA" + "IOSFODNN7EXAMPLE»", "«secret|AIza" + random + "xyz»",
	"aws_secret_access_key = «secret|" + random + "ab/cd+ef»", "«secret|xoxb" + "-123456789012-" + random + "»",
	"«secret|sk_live" + "_" + random + "»", "«secret|npm" + "_" + random + "abcd»", "«secret|hf" + "_" + random + "ab»",
	"«secret|pypi" + "-" + random + random + "»", "«secret|gh" + "_abcde23456_abcdefghijklmnopqrstuvwxyz»", "jwt=«secret|" + token + "».",
	"a «secret|" + pemOpen + "\n" + pemLine + "\nAB==\n" + pemClose + "» b", "«secret|" + pemOpen + "\n" + pemLine + "\nAB3d»",
	"«secret|" + pemOpen + "\nProc-Type: 4,ENCRYPTED\n\n" + pemLine + "»\n(the rest is missing)",
	"postgres://app:«secret|p@ss%2Fw0rd»@db.example.com:5432/x", "redis://:«secret|hunter2»@cache", `https:\/\/u:«secret|pw»@h\/`,
	"Authorization: Bearer «secret|abcdefghij»", "Bearer «secret|" + random + "».", "Authorization: Basic «secret|dXNlcjpwYXNz»",
	`got {"password": "«secret|a \"b\" c\\»", "n": 1}`, `got {\"apiKey\":\"«secret|a\\\"b»\"}`, "{'client_secret': '«secret|abc»'}",
	"GET /x?access_token=«secret|abc123»&y=1", "DB_PASSWORD=«secret|hunter2»\nDB_USER=app",
}

var mark = regexp.MustCompile(`(?s)«(\w+)\|(.*?)»`)

func unmark(s string) (text, masked string) {
	return mark.ReplaceAllString(s, "$2"), mark.ReplaceAllString(s, "[REDACTED:$1]")
}

func TestKindsAreMasked(t *testing.T) {
	for _, m := range marked {
		text, want := unmark(m)
		if got := everything.Text(text); got != want {
			t.Errorf("Text(%q)\n got %q\nwant %q", text, got, want)
		}
		if got := everything.Text(want); got != want {
			t.Errorf("masking %q again gave %q", want, got)
		}
		kind, _ := ParseKind(mark.FindStringSubmatch(m)[1])
		if got := (Rules{Kinds: kind}).Text(text); got != want {
			t.Errorf("one kind alone made %q of %q", got, text)
		}
		if got := (Rules{Kinds: All &^ kind}).Text(text); strings.Contains(got, kind.mask()) {
			t.Errorf("a kind that is off masked %q", got)
		}
	}
}

var ordinary = []string{
	"2024-01-15T10:30:00.123456789+08:00", "2024-01-15 10:30:00", "15.01.2024 10:30", "01-02-2024 1030", "20240115103000",
	"1705314600", "1705314600123", "1705314600123458", "1705314600123456786", "called at 1705314600", "phone call on 2024-01-15",
	"550e8400-e29b-41d4-a716-446655440000", "41111111-1111-1111-1111-111111111111", "da39a3ee5e6b4b0d3255bfef95601890afd80709",
	"v1.2.3.4", "version 10.0.1.2", "1.2.3.4.5", "Chrome/120.0.0.0", "pkg==1.2.3.4", "Section 4.2.1.10", "1.3.6.1.4.1.311", "10.0.19041.1",
	"0.4111111111111111", "4111111111111111.5", "+37.7749295", "1,234,567,890", "x+14155552671", "+2147483647", "175928847299117063",
	"pkg@1.2.3", "@scope/pkg@1.2.3-beta.rc", "git@github.com:x/y", "ssh://git@github.com/x/y", "icon@2x.png", "@app.route('/')", "a @ b.T",
	"a::b", "std::vector", "dead::beef", "x[2000::2]", "00:1a:2b:3c:4d:5e", "127.0.0.1", "0.0.0.0", "255.255.255.0", "::1", "256.1.1.1",
	"4111111111111112", "DE89370400440532013001", "000-12-3456", "666-12-3456", "123-00-4567", "110105194912310021", "078051120",
	"order 13812345678", "订单号13812345678", "/actions/runs/13812345678", "978-0-306-40615-7", "0-306-40615-2", "02134-1234", "in office 2009-2017",
	"sk-folding-cube-animation-2", "task-" + random, "npm_config_registry_of_the_company_mirror", "Bearer authentication", "Bearer YOUR_TOKEN",
	"Authorization: Bearer ${TOKEN}", `const label = "` + pemOpen + `"`, "http://host:8080/a@b", "postgres://app:${PASSWORD}@db",
	"password = input()", "login(password=password)", `x = {"password": ""}`, `{"next_page_token":"` + random + `","token":"ETH"}`,
	"0e 06 03 55 04 03  |", "4e00 5700 6000 6900 7200 7b00", "0069 0307 0303", "RFC 5280, 4.2.1.12", "// 2.1.1.1", "m.Path@m.Version", "15000000000",
	"[REDACTED:phone] 1234567", "",
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	for _, text := range ordinary {
		if got := everything.Text(text); got != text {
			t.Errorf("Text(%q) = %q", text, got)
		}
	}
}

func mustPattern(t testing.TB, name, expr string) *Pattern {
	t.Helper()
	p, err := NewPattern(name, expr)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPatterns(t *testing.T) {
	for _, tc := range []struct{ expr, text, want string }{
		{`EMP-\d+`, "EMP-1 and EMP-22", "[REDACTED:own] and [REDACTED:own]"},
		{`工号：(\d+)`, "工号：42号", "工号：[REDACTED:own]号"},
		{`a(b)?c`, "ac abc", "ac a[REDACTED:own]c"},
		{`^\d+$`, `{"a":"12","b":"1x"}`, `{"a":"[REDACTED:own]","b":"1x"}`},
		{`[A-Z]{4,}`, "ABCD ana@example.com", "[REDACTED:own] [REDACTED:email]"},
		{`com and \w+`, "ana@example.com and more", "[REDACTED:email]"},
		{`hunter2`, "[REDACTED:hunter2]", "[REDACTED:[REDACTED:own]]"},
	} {
		r := Rules{Kinds: Email, Patterns: []*Pattern{mustPattern(t, "own", tc.expr)}}
		if got := r.Text(tc.text); got != tc.want || r.Text(got) != got {
			t.Errorf("%s made %q of %q, then %q", tc.expr, got, tc.text, r.Text(got))
		}
	}
	for _, bad := range [][2]string{{"a", ""}, {"a", "x*"}, {"a", `\b`}, {"a", "x|"}, {"a", "(x{0,2})+"}, {"a", "("}, {"", "x"}, {"A", "x"}, {"1a", "x"}, {"a-b", "x"}} {
		if _, err := NewPattern(bad[0], bad[1]); err == nil {
			t.Errorf("NewPattern(%q, %q) was accepted", bad[0], bad[1])
		}
	}
}
