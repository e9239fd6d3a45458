package secrets

import (
	"regexp"
	"slices"
	"strings"
)

// credentialShape matches what is a credential wherever it stands.
var credentialShape = anyOf(
	`\beyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]`, // a signed JWT
	`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----\s*(Proc-Type:|Version:|[A-Za-z0-9+/]{16})`,
	`\b(gh[opsu]_[A-Za-z0-9]{30}|github_pat_\w{30}|glpat-[\w-]{20}|xox[abp]-\d{8})`, // GitHub, GitLab and Slack
)

var shapeHints = []string{"eyj", "private key", "ghp_", "gho_", "ghs_", "ghu_", "_pat_", "glpat-", "xox"}

func hasCredentialShape(text string) bool {
	return hasHint(strings.ToLower(text), shapeHints) && credentialShape.MatchString(text)
}

// The parts of the patterns below. An argument is a word of a command line, or a quoted string.
const (
	argument = `("[^"\n]*"|'[^'\n]*'|[^\s"';&|<>-][^\s"';&|<>]*)`
	word     = `([\w.-]+)`
)

// place is a spot in a text that may hold a secret.
type place struct {
	// hints are in lower case. The pattern is tried only on lines with one of them, and on the lines after those.
	hints []string
	// pattern captures the value last. If it captures a name before that, the name has to say that it is a secret.
	pattern *regexp.Regexp
}

func at(pattern string, hints ...string) place { return place{hints, regexp.MustCompile(pattern)} }

var places = []place{
	// A SAS or a storage key, also within another URL.
	at(`(?i)(?:\b|%26|%3F)(?:sig|accountkey)(?:=|%3D)([^&;\s"'=][^&;\s"']*)`, "sig=", "sig%3d", "accountkey"),
	at(`://[^\s/:@"']*:([^\s/@"']+)@`, "://"),
	at(`(?i)\bauthorization["']?\s*[:=]\s*["']?(?:bearer|basic|token) +([^\s"']+)`, "authorization"),
	at(`\.azurewebsites\.net/[^\s"']*[?&]code=([^&\s"']+)`, "code="),

	// NAME=VALUE, as in a connection string, a query or a shell. A call, or an argument of one, is no value.
	at(word+`=("[^"\n]*"|'[^'\n]*'|[^\s"';&|<>=,()\[]+(?:[\s"';&|<>=]|$)|[^\s"';&|<>=,()\[]*\d[^\s"';&|<>,()\[]*[,)])`, nameHints...),
	// With spaces it may be a program, so a value without quotes has to have a digit and end its line.
	at(`(?m)`+word+`["'\]]* += +("[^"\n]*"|'[^'\n]*'|[^\s"'()\[]*\d[^\s"'()\[]*\r?$)`, nameHints...),
	// NAME: VALUE, as in YAML, a header or JSON within a script. A sentence after the colon is no value.
	at(`(?m)(?:^[ \t-]*|["']|[{,] *)`+word+`(?:["']: *|: +)("[^"\n]*"|'[^'\n]*'|[^\s"']+(?:["']|[ \t\r]*$| +#))`, nameHints...),
	at(`(?:^|\s)--?`+word+` +`+argument, nameHints...),
	at(`<(?:\w+:)?`+word+`(?: [^<>]*[^/])?>\s*(?:<Value>|<!\[CDATA\[)?([^<>]+?)(?:\]\]>)?</`, nameHints...),
	// A name and a value side by side, in XML or YAML.
	at(`(?i)\b(?:key|name)["']?(?:=|: *)["']?([\w.:-]+)["']?,?\s+["']?value["']?(?:=|: *)`+argument, nameHints...),

	// Programs that take a password without calling it one.
	at(`\b(?:az login|docker login|podman login|sshpass)\b[^\n|;&]*? -p *`+argument, "login", "sshpass"),
	at(`\b(?:mysql|mysqladmin|mysqldump|mariadb)\b[^\n|;&]*? -p`+argument, "mysql", "mariadb"),
	at(`\b(?:sqlcmd|bcp)\b[^\n|;&]*? -P *`+argument, "sqlcmd", "bcp"),
	at(`\bcurl\b[^\n|;&]*? (?:-u|--user) *["']?[^\s:"']*:([^\s"']+)`, "curl"),
	at(`\becho +["']?[\w.$-]+:([^\s"']+)["']? *\| *(?:sudo +)?chpasswd`, "chpasswd"),
	at(`(?i)\bnet(?:\.exe)? user +[^\s/]+ +("[^"\n]*"|[^\s"/&|;>][^\s"&|;]*)`, " user "),
	at(`(?i)ConvertTo-SecureString(?: +-\w+)* +("[^"\n]*"|'[^'\n]*')`, "convertto-securestring"),
	at(`(?i)("[^"\n]*"|'[^'\n]*') *\| *ConvertTo-SecureString`, "convertto-securestring"),
}

// unescape undoes the escapes of JSON and XML in a text that is neither as a whole, such as a script.
var unescape = strings.NewReplacer(`\"`, `"`, `\n`, "\n", `\u0026`, "&", `\u003d`, "=", "&quot;", `"`, "&amp;", "&",
	"&lt;", "<", "&gt;", ">")

// inPlainText looks for a secret in a script, a command line or a file of settings.
func inPlainText(text string) bool {
	text = unescape.Replace(text)
	if hasCredentialShape(text) {
		return true
	}
	lowerCase := strings.ToLower(text)
	return slices.ContainsFunc(places, func(p place) bool {
		return hasHint(lowerCase, p.hints) && p.holdsSecret(linesAround(text, lowerCase, p.hints))
	})
}

func (p place) holdsSecret(text string) bool {
	for {
		match := p.pattern.FindStringSubmatchIndex(text)
		if match == nil {
			return false
		}
		valueStart, valueEnd := match[len(match)-2], match[len(match)-1]
		value := strings.Trim(text[valueStart:valueEnd], "\"' \t\r\n;&|,)#")
		hasName := p.pattern.NumSubexp() == 2
		if hasName && isSecretValue(text[match[2]:match[3]], value) {
			return true
		}
		if !hasName && isLiteral(value) {
			return true
		}
		// The value may hold a pair of its own, as a connection string in quotes does.
		text = text[max(valueStart, 1):]
	}
}

// linesAround returns the lines that have a hint, each with the line after it. Patterns are slow, and most lines have none.
func linesAround(text, lowerCase string, hints []string) string {
	var kept strings.Builder
	afterHint := false
	for line := range strings.Lines(text) {
		var lowerLine string
		lowerLine, lowerCase, _ = strings.Cut(lowerCase, "\n")
		hinted := hasHint(lowerLine, hints)
		if hinted || afterHint {
			kept.WriteString(line)
		}
		afterHint = hinted
	}
	return kept.String()
}
