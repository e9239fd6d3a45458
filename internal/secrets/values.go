package secrets

import (
	"regexp"
	"slices"
	"strings"
)

const (
	shortestPassword = 4
	shortestToken    = 8
	shortestKey      = 20
)

// isSecretValue judges a value by the name that it stands under.
func isSecretValue(name, value string) bool {
	value = strings.TrimSpace(value)
	switch meaningOf(name) {
	case certain:
		return isLiteral(value)
	case likely:
		return isLiteral(value) && len(value) >= shortestToken && !plainWords.MatchString(value)
	case doubtful:
		return isLiteral(value) && looksRandom(value) && !pgpFingerprint.MatchString(value)
	default:
		return false
	}
}

// settingWords are values that choose a behaviour or name a type.
var settingWords = strings.Fields(`always auto compat default disable disabled empty enable enabled false files generated
	managed never none null optional placeholder prompt random redacted required securestring string system true
	undefined unset`)

// reference matches a value that says where the secret is, or that a template has yet to fill.
var reference = anyOf(
	`\$[{(]|\{\{|\{%|#\{|`+"`",                           // an expression of a shell or a template
	`^\$(?i:env:|using:|script:)?[A-Za-z_]\w*([./].*)?$`, // $NAME
	`^\$[\d@*]$`, // a script's argument
	`^(%\w+%|__\w+__|@\w+@|<.*>|\[.*\]|\{.*\})$`, // a placeholder, or an expression of an ARM template
	`^(?i:PrivateSettingsRef:|@Microsoft\.KeyVault\(|(env|file|keyvault|secretref|vault):)`,
	`^[A-Za-z][\w+.-]*://`, // a URL; a secret within it is found by its shape
	`^(?i:/subscriptions/)`,
	`^(~|\.\.?|\$\w+)/|^([A-Za-z]:|\.|\\|%\w+%)\\`, // a path
	`^[\w./-]+\.(?i:asc|conf|crt|env|gpg|json|key|pem|pfx|pub|txt|ya?ml)$`,
	`^(ssh-(rsa|ed25519|dss)|ecdsa-sha2-\S+) |^-----BEGIN [A-Z ]*(PUBLIC|CERTIFICATE)`,
	`^([*xX.#-]+|\d{1,3}[a-z]+)$`, // a mask, or a period such as 90d
)

var (
	absolutePath = regexp.MustCompile(`^/[\w.@/ -]*$`)
	// plainWords matches a name such as db-password-2, DbPassword or Confidential.
	plainWords     = regexp.MustCompile(`^([A-Za-z]?[a-z]+|[A-Z]+)([A-Z][a-z]{2,}|[ _./-]+([A-Za-z]?[a-z]+|[A-Z]+|v?\d{1,4}))*\d?$`)
	pgpFingerprint = regexp.MustCompile(`^[0-9A-F]{40}$`)
	base64Key      = regexp.MustCompile(`^[A-Za-z0-9+/]+={0,2}$`)
)

func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

// isLiteral reports whether a value could be a secret itself.
func isLiteral(value string) bool {
	if len(value) < shortestPassword || slices.Contains(settingWords, strings.ToLower(value)) {
		return false
	}
	// One key in 64 starts with a slash, too.
	isPath := absolutePath.MatchString(value) && !looksRandom(value)
	return !isPath && !reference.MatchString(value)
}

// looksRandom reports whether a value is in base64 or hex, and has letters and digits mixed as no name or path has.
func looksRandom(value string) bool {
	if len(value) < shortestKey || !base64Key.MatchString(value) {
		return false
	}
	changes := 0
	for i := 1; i < len(value); i++ {
		previous, c := value[i-1], value[i]
		if isDigit(previous) != isDigit(c) || (isLower(previous) && isUpper(c)) {
			changes++
		}
	}
	return changes*4 >= len(value)
}
