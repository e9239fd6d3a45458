package secrets

import (
	"slices"
	"strings"
)

// meaning is what a name says of its value.
type meaning int

const (
	// harmless is any other name, such as secretName, publicKey or disablePassword.
	harmless meaning = iota
	// doubtful is a name such as key, whose value is a secret only if it looks random.
	doubtful
	// likely is a name such as token or secret, whose value may also be the name of one.
	likely
	// certain is a name such as adminPassword or apiKey.
	certain
)

var (
	// switchWords start the name of a setting about a secret, as in requirePassword.
	switchWords = strings.Fields(`allow ask change disable disabled enable expire force generate has is lock max min no
		prompt require reset rotate show skip store update use`)
	// encodingWords may follow the name of a secret, as in passwordBase64.
	encodingWords = strings.Fields("b base encoded hash plain plaintext string text value")
	// publicWords come before a key or token that opens nothing.
	publicWords = strings.Fields(`authorized cache cancellation continuation gpg host idempotency instrumentation next
		page partition pgp pub public row ssh`)
	// secretKeyWords come before a key that opens something.
	secretKeyWords = strings.Fields(`access account activation api auth license linking private registration sas secret
		shared workspace`)
	// ownSecretWords come before a secret that is given itself. Any other is often the name of one in a vault.
	ownSecretWords = strings.Fields("api app client consumer jwt principal session shared signing webhook")
	// passWords come before a "pass" that is short for password.
	passWords = strings.Fields("admin db key mysql root smtp ssh store user")
)

func meaningOf(name string) meaning {
	if !hasHint(strings.ToLower(name), nameHints) {
		return harmless
	}
	words := wordsOf(name)
	for len(words) > 1 && slices.Contains(encodingWords, words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	if len(words) > 1 && slices.Contains(switchWords, words[0]) {
		return harmless
	}
	// The words are joined again, since a name such as PGPASSWORD or apikey does not show where they end.
	joined := strings.Join(words, "")
	before := func(end string, options []string) bool {
		return slices.ContainsFunc(options, func(word string) bool { return strings.HasSuffix(joined, word+end) })
	}
	switch {
	case joined == "nopasswd": // a rule of sudo's
		return harmless
	case before("", []string{"password", "passwd", "passphrase", "pwd"}), before("pass", passWords):
		return certain
	case before("key", publicWords), before("token", publicWords), strings.HasSuffix(joined, "publickeytoken"):
		return harmless
	case before("secret", ownSecretWords), before("key", secretKeyWords):
		return certain
	case joined == "token", strings.HasSuffix(joined, "secret"):
		return likely
	case strings.HasSuffix(joined, "token"):
		return certain
	case strings.HasSuffix(joined, "key"):
		return doubtful
	}
	return harmless
}

// wordsOf splits DB_PASSWORD, db-password and dbPassword2 alike, into lower-case words without digits.
func wordsOf(name string) []string {
	var spaced strings.Builder
	for i := range len(name) {
		c := name[i]
		if isUpper(c) && i > 0 && isLower(name[i-1]) {
			spaced.WriteByte(' ')
		}
		if !isUpper(c) && !isLower(c) {
			c = ' '
		}
		spaced.WriteByte(c)
	}
	return strings.Fields(strings.ToLower(spaced.String()))
}

// nameHints are parts of every name that is not harmless.
var nameHints = []string{"pass", "pwd", "secret", "token", "key"}

func hasHint(lowerCase string, hints []string) bool {
	return slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(lowerCase, hint) })
}
