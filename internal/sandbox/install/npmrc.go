package install

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

const defaultNPMRegistry = "https://registry.npmjs.org/"

// npmSettings returns those of the user's npm settings that say where packages
// come from. As in npm, the environment beats the user's file, which beats the
// global one. No project's .npmrc is read.
func (o Options) npmSettings(prefix string) (map[string]string, error) {
	fromEnv := map[string]string{}
	variables := os.Environ()
	for name, value := range o.Env {
		variables = append(variables, name+"="+value)
	}
	for _, variable := range variables {
		const lead = "npm_config_"
		name, value, _ := strings.Cut(variable, "=")
		if len(name) <= len(lead) || !strings.EqualFold(name[:len(lead)], lead) || value == "" {
			continue
		}
		if name = name[len(lead):]; !strings.HasPrefix(name, "//") {
			name = strings.ToLower(name[:1] + strings.ReplaceAll(name[1:], "_", "-"))
		}
		fromEnv[name] = value
	}
	home, _ := os.UserHomeDir()
	settings := map[string]string{"registry": defaultNPMRegistry}
	for _, path := range []string{
		cmp.Or(fromEnv["globalconfig"], filepath.Join(cmp.Or(fromEnv["prefix"], prefix), "etc", "npmrc")),
		cmp.Or(fromEnv["userconfig"], filepath.Join(home, ".npmrc")),
	} {
		text, err := readSettings(path)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(line, "=")
			name, value = o.expand(strings.TrimSpace(name)), o.expand(iniValue(value))
			if name == "ca[]" {
				name, value = "ca", settings["ca"]+value
			}
			settings[name] = value
		}
	}
	maps.Copy(settings, fromEnv)
	maps.DeleteFunc(settings, func(name, _ string) bool { return !npmSetting.MatchString(name) })
	return settings, nil
}

var (
	npmSetting  = regexp.MustCompile(`^((@[\w.~-]+:)?registry|//\S+:(_authToken|_auth|_password|username)|ca|cafile|before|min-release-age)$`)
	npmVariable = regexp.MustCompile(`\$\{([^${}?]+)\??\}`)
)

func (o Options) expand(text string) string {
	return npmVariable.ReplaceAllStringFunc(text, func(reference string) string {
		return o.getenv(npmVariable.FindStringSubmatch(reference)[1])
	})
}

// iniValue takes the quotes or else the comment off a value.
func iniValue(text string) string {
	text = strings.TrimSpace(text)
	var unquoted string
	if json.Unmarshal([]byte(text), &unquoted) == nil {
		return unquoted
	}
	if len(text) > 1 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1]
	}
	if i := strings.IndexAny(text, ";#"); i >= 0 {
		text = text[:i]
	}
	return strings.TrimSpace(text)
}
