package redact

import (
	"slices"
	"strings"
)

// format is a secret that a prefix of three bytes or more announces.
type format struct {
	prefix string
	body   class // what follows the prefix
	least  int   // bytes of body
	most   int   // or 0 for no limit
	// find, if set, takes the place of the three fields above. It is given the
	// start of the prefix, and returns how far it has dealt with.
	find func(s *scanner, t []byte, start int) int
}

var formats = func() (all []format) {
	keys := func(prefixes string, body class, least, most int) {
		for prefix := range strings.FieldsSeq(prefixes) {
			all = append(all, format{prefix: prefix, body: body, least: least, most: most})
		}
	}
	keys("sk-", base64URL, 20, 0)                                                // OpenAI, Anthropic, DeepSeek, OpenRouter
	keys("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", alnum|underscore, 20, 0)        // GitHub
	keys("glpat- gldt- glrt- glptt- glcbt- gloas- glagent-", base64URL, 20, 0)   // GitLab
	keys("AKIA ASIA ABIA ACCA", upper|digit, 16, 16)                             // AWS
	keys("AIza", base64URL, 30, 0)                                               // Google
	keys("ya29. GOCSPX-", base64URL, 20, 0)                                      // Google OAuth
	keys("xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", base64URL, 10, 0)    // Slack
	keys("sk_live_ sk_test_ rk_live_ rk_test_", alnum, 16, 0)                    // Stripe
	keys("whsec_", base64Std|equals, 24, 0)                                      // webhook signing
	keys("npm_ hf_ gsk_ r8_ xai- pplx- ntn_ lin_api_", alnum, 30, 0)             // npm, Hugging Face, Groq, Replicate, xAI, Perplexity, Notion, Linear
	keys("pypi-", base64URL, 50, 0)                                              // PyPI
	keys("SG.", base64URL|dot, 60, 0)                                            // SendGrid
	keys("shpat_ shpca_ shppa_ shpss_ dop_v1_ doo_v1_ dapi sbp_", hex, 32, 0)    // Shopify, DigitalOcean, Databricks, Supabase
	keys("hvs. hvb. dckr_pat_ tskey- tvly- nvapi- sb_secret_", base64URL, 24, 0) // Vault, Docker, Tailscale, Tavily, NVIDIA, Supabase
	keys("glsa_ ATATT", base64URL|equals, 40, 0)                                 // Grafana, Atlassian
	keys("LTAI", alnum, 12, 26)                                                  // Alibaba Cloud
	keys("AKID", alnum, 32, 32)                                                  // Tencent Cloud
	keys("AGE-SECRET-KEY-1", upper|digit, 58, 58)                                // age

	special := func(find func(*scanner, []byte, int) int, prefixes ...string) {
		for _, prefix := range prefixes {
			all = append(all, format{prefix: prefix, find: find})
		}
	}
	special((*scanner).gatehouseKey, "gh_")
	special((*scanner).jwt, "eyJ")
	special((*scanner).privateKey, "BEGIN ")
	special((*scanner).authorization, "Bearer ", "bearer ", "BEARER ", "Basic ")
	special((*scanner).awsSecret, "secret", "Secret", "SECRET", "awsSecret")
	special((*scanner).slackWebhook, "hooks.slack.com/services/")
	slices.SortFunc(all, func(a, b format) int { return strings.Compare(a.prefix, b.prefix) })
	return all
}()

var formatsByInitial = func() (table [256][]format) {
	for _, f := range formats {
		table[f.prefix[0]] = append(table[f.prefix[0]], f)
	}
	return table
}()

// prefixed examines a word that starts like one of the formats.
func (s *scanner) prefixed(t []byte, start int) (done int) {
	candidates := formatsByInitial[t[start]]
	for i := range candidates {
		f := &candidates[i]
		if t[start+2] != f.prefix[2] || !hasAt(t, start, f.prefix) {
			continue
		}
		if f.find != nil {
			return f.find(s, t, start)
		}
		body := start + len(f.prefix)
		// A bounded look comes first, so that refusing costs little.
		sample := t[body:skip(t[:min(len(t), body+96)], body, f.body)]
		if len(sample) < f.least || f.most > 0 && (len(sample) > f.most || is(t, body+len(sample), alnum)) ||
			f.body&(dash|underscore) != 0 && readsAsWords(sample) {
			continue
		}
		end := skip(t, body, f.body)
		for f.body&dash != 0 && at(t, end) == '.' && skip(t, end+1, f.body) > end+1 && !readsAsWords(t[end+1:skip(t, end+1, f.body)]) {
			end = skip(t, end+1, f.body) // a further segment, as GitLab and Google have
		}
		end = skipBack(t, end, dot)
		s.add(Secret, start, end)
		return end
	}
	return start + 1
}

// readsAsWords tells an identifier such as "sk-folding-cube-2" from random text.
func readsAsWords(t []byte) bool {
	for i := 0; i < len(t); i++ {
		end := skip(t, i, alnum)
		c := classesIn(t[i:end])
		mixed := c&letter == letter || c&digit != 0
		if end-i >= 20 || end-i >= 9 && mixed || end-i >= 5 && c&alnum == alnum {
			return false
		}
		i = end
	}
	return true
}

// gatehouseKey reads a key as package auth issues it.
func (s *scanner) gatehouseKey(t []byte, start int) int {
	const idLength, secretLength = 10, 26
	id := start + len("gh_")
	secret := skip(t, id, lower|digit) + 1
	if end := skip(t, secret, lower|digit); secret-id == idLength+1 && at(t, secret-1) == '_' && end-secret >= secretLength {
		s.add(Secret, start, end)
		return end
	}
	return id
}

// jwt reads a signed or encrypted token, which may lack its end.
func (s *scanner) jwt(t []byte, start int) int {
	header := skip(t, start, base64URL)
	if header-start < len("eyJhbGciOiJ9") || at(t, header) != '.' {
		return header
	}
	end, segments := header, 1
	for segments < 5 && at(t, end) == '.' {
		next := skip(t, end+1, base64URL)
		// Only the second segment may be empty, and only encrypted tokens pass three.
		if next == end+1 && (segments > 1 || at(t, next) != '.') || segments >= 3 && next-end < 16 {
			break
		}
		end, segments = next, segments+1
	}
	if hasAt(t, header, ".eyJ") || end-header > 20 {
		s.add(Secret, start, end)
	}
	return end
}

// awsSecret reads the 40 characters that follow a name such as aws_secret_access_key.
func (s *scanner) awsSecret(t []byte, start int) int {
	i := start
	for _, word := range [...]string{"aws", "secret", "access"} {
		if hasFoldAt(t, i, word) {
			if i += len(word); is(t, i, blank|dash|underscore) {
				i++
			}
		}
	}
	if !hasFoldAt(t, i, "key") {
		return start + 1
	}
	i += len("key")
	value := i
	for value-i < 40 && strings.IndexByte(" \t:=\"'\\>`", at(t, value)) >= 0 {
		value++
	}
	end := skip(t[:min(len(t), value+41)], value, base64Std)
	if value > i && end-value == 40 && classesIn(t[value:end])&letter == letter {
		s.add(Secret, value, end)
	}
	return i
}

func (s *scanner) slackWebhook(t []byte, start int) int {
	path := start + len("hooks.slack.com/services/")
	end := skip(t, path, alnum|slash)
	if end-path >= 40 {
		s.add(Secret, path, end)
	}
	return path
}
